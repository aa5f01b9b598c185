import sys

import numpy as np
import paddle
import pytest
from paddleseg.models import backbones
from safetensors.numpy import save_file

from ppseg_repro.backend.internals import reusable_names
from ppseg_repro.errors import UserError
from ppseg_repro.models import CBAM, HED, HEDCBAM, VGG16


def pass_through(model):
    """Make every convolution copy channel 0, so that side n is the input pooled n - 1 times."""
    for layer in [*model.backbone.sublayers(), *model.sides]:
        if isinstance(layer, paddle.nn.Conv2D):
            weight = np.zeros(layer.weight.shape, np.float32)
            weight[0, 0, weight.shape[2] // 2, weight.shape[3] // 2] = 1
            layer.weight.set_value(weight)
    return model


@pytest.mark.parametrize("size", [(128, 128), (129, 145), (143, 130), (321, 481)])
@pytest.mark.parametrize("network", [HED, HEDCBAM])
def test_every_side_output_lines_up_with_the_input(network, size):
    model = pass_through(network(VGG16(widths=[1] * 5)))
    model.eval()
    top, left = (16 * (side // 16) - 32 for side in size)  # Far from the origin, shifts add up.
    image = np.zeros((1, 3, *size), np.float32)
    image[..., top : top + 16, left : left + 16] = 1
    for logits in model(paddle.to_tensor(image)):
        response = logits.numpy()[0, 1].astype(np.float64)
        centre = [(axis * response).sum() / response.sum() for axis in np.indices(size)]
        np.testing.assert_allclose(centre, [top + 7.5, left + 7.5], atol=1e-3)


def test_decoder_output_moves_with_the_input(disturb):
    model = disturb(HED(VGG16(widths=[4] * 5), decoder_channels=4))
    image = paddle.rand([1, 3, 9, 401])
    whole, cut = model(image)[0].numpy(), model(image[..., 16:390])[0].numpy()
    np.testing.assert_allclose(cut[..., 160:200], whole[..., 176:216], atol=1e-5)


def test_starts_with_zero_sides_and_an_even_fusion():
    model = HED(VGG16(widths=[2] * 5))
    assert not any(parameter.numpy().any() for parameter in model.sides.parameters())
    np.testing.assert_allclose(model.fuse.weight.numpy().ravel(), [0.2] * 5)


def test_cbam_can_start_as_the_identity():
    features = paddle.rand([2, 32, 5, 6]) * 50
    np.testing.assert_array_equal(CBAM(32, identity_start=True)(features).numpy(), features.numpy())


def test_cbam_gates_channels_and_then_pixels(disturb):
    cbam, x = disturb(CBAM(32)), np.random.default_rng(0).random((2, 32, 6, 5), np.float32)

    def run(layer, array):
        return layer(paddle.to_tensor(array)).numpy()

    mlp, spatial = cbam.channel_gate.mlp, cbam.spatial_gate
    gate = run(mlp, x.mean((2, 3))) + run(mlp, x.max((2, 3)))
    gated = x / (1 + np.exp(-gate[..., None, None]))
    gate = run(spatial.norm, run(spatial.conv, np.stack([gated.max(1), gated.mean(1)], 1)))
    np.testing.assert_allclose(run(cbam, x), gated / (1 + np.exp(-gate)), rtol=1e-5)


def test_cbam_pools_alike_when_a_gradient_is_wanted(disturb):
    cbam, features = disturb(CBAM(32)), paddle.rand([2, 32, 6, 5])
    expected = cbam(features).numpy()
    features.stop_gradient = False
    np.testing.assert_array_equal(cbam(features).numpy(), expected)


def test_cbam_weights_bring_their_gain():
    trained, other, features = CBAM(8, identity_start=True), CBAM(8), paddle.rand([1, 8, 3, 3])
    other.set_state_dict(trained.state_dict())
    np.testing.assert_array_equal(other(features).numpy(), features.numpy())


def test_frozen_blocks_get_no_gradient(disturb):
    model = disturb(HED(VGG16(widths=[4] * 5, frozen_blocks=2)))
    model(paddle.rand([1, 3, 16, 16]))[0].sum().backward()
    frozen = {name.split(".")[1] for name, p in model.named_parameters() if p.grad is None}
    assert frozen == {"block1", "block2"}


def test_reads_torchvisions_layout(tmp_path):
    layout = "64 64 M 128 128 M 256 256 256 M 512 512 512 M 512 512 512"
    state, position, channels = {"head.fc.bias": np.zeros(1000, np.float16)}, 0, 3
    for width in layout.split():
        if width != "M":
            state[f"features.{position}.weight"] = np.zeros((int(width), channels, 3, 3), np.int8)
            state[f"features.{position}.bias"] = np.full(int(width), position, np.float32)
            channels = int(width)
        position += 1 if width == "M" else 2
    save_file(state, tmp_path / "vgg.safetensors")
    features = VGG16(pretrained=str(tmp_path / "vgg.safetensors"))(paddle.rand([1, 3, 2, 2]))
    assert [float(feature.mean()) for feature in features] == [2, 7, 14, 21, 28]


def test_a_failed_download_says_what_to_do(monkeypatch):
    class OfflineHub:
        def hf_hub_download(*arguments, **settings):
            raise ConnectionError

    monkeypatch.setitem(sys.modules, "huggingface_hub", OfflineHub)
    with paddle.LazyGuard(), pytest.raises(UserError, match="huggingface.co/timm.*`pretrained`"):
        VGG16(pretrained="imagenet")


def test_imagenet_weights_are_refused_for_other_widths():
    with pytest.raises(UserError, match="own widths"):
        VGG16(pretrained="imagenet", widths=[8] * 5)


class Halving(paddle.nn.Layer):
    """As PaddleSeg's backbones, it starts at stride 4, rounds down and states no strides."""

    feat_channels = [3, 3]

    def forward(self, x):
        return [paddle.nn.functional.avg_pool2d(x, stride) for stride in (4, 16)]


@pytest.mark.parametrize("decoder", [None, 4])
@pytest.mark.parametrize("size", [(32, 48), (45, 35), (3, 5)])
def test_any_backbone_gives_maps_of_the_input_size(size, decoder):
    with reusable_names():
        mobile = backbones.MobileNetV2_x0_25()
    for backbone in (Halving(), mobile):
        model = HEDCBAM(backbone, decoder_channels=decoder)
        model.eval()
        assert {tuple(each.shape) for each in model(paddle.ones([1, 3, *size]))} == {(1, 2, *size)}


def test_a_side_of_another_stride_lies_on_what_it_saw():
    model, image = HED(Halving()), np.zeros((1, 3, 45, 43), np.float32)
    model.sides[1].weight.set_value(paddle.ones([1, 3, 1, 1]))
    image[..., 16:32, 16:32] = 1
    side = model(paddle.to_tensor(image))[2][0, 1].numpy()
    assert np.argwhere(side == side.max()).mean(axis=0).tolist() == [23.5, 23.5]
