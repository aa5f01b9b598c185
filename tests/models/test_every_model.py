"""One set of tests for every model that this package registers."""

import numpy as np
import paddle
import pytest
from paddleseg.cvlibs import manager

from ppseg_repro.backend.internals import reusable_names
from ppseg_repro.errors import UserError
from ppseg_repro.losses import SoftBCELoss
from ppseg_repro.models import VGG16, DINOv2
from ppseg_repro.models.encoders import dinov2
from ppseg_repro.weights.state import load_weights, save_safetensors

MODELS = {
    name: model
    for name, model in manager.MODELS.components_dict.items()
    if model.__module__.startswith("ppseg_repro")
}
PAPER_PARAMETERS = {
    "ClassicalEdges": 0,
    "HED": 14_716_171,
    "HEDCBAM": 14_716_171 + 78_352,
    "NestedUNet": 9_042_276,
    "PlainVNet": 65_175_281,
    "SalientU2Net": 44_009_869,
    "SalientU2NetP": 1_131_181,
    "SDUNet": 535_793,
}
NARROW = {
    "HED": lambda: {"backbone": VGG16(widths=[8] * 5)},
    "HEDCBAM": lambda: {"backbone": VGG16(widths=[8] * 5), "reduction": 1},
    "PyramidNet": lambda: {"widths": [8]},
    "NestedUNet": lambda: {"widths": [8] * 5},
    "SDUNet": lambda: {"widths": [8] * 4},
    "PlainVNet": lambda: {"widths": [4] * 3, "kernel_size": 3, "in_channels": 3},
    "V2Net": lambda: {"widths": [4] * 3, "in_channels": 3},
}
ENCODERS = {
    "DINOv2": lambda: DINOv2("least", cell=8, pretrained=None),
    "MobileNetV2": manager.BACKBONES["MobileNetV2_x0_25"],
}
PAIRS = [
    f"{name}+{encoder}" for name in ("HED", "NestedUNet", "PyramidNet") for encoder in ENCODERS
]
TRAINABLE = [name for name in MODELS if PAPER_PARAMETERS.get(name) != 0] + PAIRS
U_NETS = [name for name in TRAINABLE if not name.startswith("HED")]


@pytest.fixture(autouse=True)
def least_transformer(monkeypatch):
    monkeypatch.setitem(dinov2.SIZES, "least", dinov2.Size(64, 4))


def narrow(name, **settings):
    """The same graph with few channels, so that the tests are quick."""
    name, _, encoder = name.partition("+")
    model = MODELS[name]
    if encoder:
        with reusable_names():
            settings["backbone"] = ENCODERS[encoder]()
    elif name == "PyramidNet":
        settings["backbone"] = VGG16(settings.get("in_channels", 3), widths=[8] * 5)
    if hasattr(model, "ENCODER"):
        encoder = [s._replace(in_channels=8, mid_channels=4, out_channels=8) for s in model.ENCODER]
        decoder = [
            s._replace(in_channels=16, mid_channels=4, out_channels=8) for s in model.DECODER
        ]
        model = type(name, (model,), {"ENCODER": encoder, "DECODER": decoder})
    return model(**NARROW.get(name, dict)() | settings)


def learned(model):
    statistics = ("_mean", "_variance")
    return {name: p for name, p in model.named_parameters() if not name.endswith(statistics)}


def squares(size, num_classes=2):
    label = np.zeros((2, size, size), np.int64)
    label[0, 2:9, 3:12], label[1, 7:15, 5:11] = 1, num_classes - 1
    noise = np.random.default_rng(0).normal(0, 0.1, (2, 3, size, size))
    return paddle.to_tensor(label[:, None] - 0.5 + noise, "float32"), paddle.to_tensor(label)


def fitted(model, images):
    """For a network of volumes, three slices of each image."""
    return paddle.stack([images] * 3, axis=images.ndim - 2) if model.axes == 3 else images


def run(model, images):
    return model(fitted(model, images))


def total_loss(model, images, label):
    outputs, label = run(model, images), fitted(model, label)
    losses = {"types": [SoftBCELoss()] * len(outputs), "coef": [1] * len(outputs)}
    return sum(model.loss_computation(outputs, losses, {"label": label}))


@pytest.mark.parametrize("name", PAPER_PARAMETERS)
def test_has_the_papers_parameter_count(name):
    with paddle.LazyGuard():
        model = MODELS[name]()
    assert sum(np.prod(p.shape) for p in learned(model).values()) == PAPER_PARAMETERS[name]


@pytest.mark.parametrize("name", [*MODELS, *PAIRS])
def test_takes_any_size(name):
    model = narrow(name)
    for size in [(1, 1), (2, 7), (37, 19)]:
        for set_mode in (model.train, model.eval):
            set_mode()
            images = fitted(model, paddle.rand([2, 3, *size]))
            outputs = model(images)
            assert all(output.shape == [2, 2, *images.shape[2:]] for output in outputs)
            assert all(np.isfinite(output.numpy()).all() for output in outputs)
    assert len(outputs) == len(model.output_names)


@pytest.mark.parametrize("name", TRAINABLE)
def test_every_parameter_gets_a_gradient(name, disturb):
    # In eval mode, since training's batch norm cancels the gradient of the bias before it.
    model = disturb(narrow(name))
    total_loss(model, paddle.randn([2, 3, 35, 33]), squares(35)[1][:, :, :33]).backward()
    gradients = {key: parameter.grad for key, parameter in learned(model).items()}
    assert [key for key, grad in gradients.items() if grad is None] == []
    # A narrow layer's ReLUs can all be off.
    assert np.mean([grad.numpy().any() for grad in gradients.values()]) > 0.9


@pytest.mark.parametrize("name", TRAINABLE)
def test_overfits_one_batch(name):
    model, (images, label) = narrow(name), squares(16)
    optimizer = paddle.optimizer.Adam(0.02, parameters=model.parameters())
    if name == "HED+MobileNetV2":  # Its finest side has a stride of 4.
        images, label = (
            paddle.to_tensor(each.numpy().repeat(4, -1).repeat(4, -2)) for each in (images, label)
        )
    for _ in range(150):
        total_loss(model, images, label).backward()
        optimizer.step()
        optimizer.clear_grad()
        if (run(model, images)[0].argmax(axis=1) == fitted(model, label)).numpy().mean() > 0.99:
            return
    pytest.fail("the model did not learn its batch")


@pytest.mark.parametrize("name", TRAINABLE)
def test_saves_and_loads(name, disturb, tmp_path):
    saved, images = disturb(narrow(name)), paddle.rand([1, 3, 17, 20])
    paddle.save(saved.state_dict(), str(tmp_path / "model.pdparams"))
    save_safetensors(saved, tmp_path / "half.safetensors", {})
    exact, halved = narrow(name, pretrained=str(tmp_path)), narrow(name)
    load_weights(halved, tmp_path / "half.safetensors")
    exact.eval(), halved.eval()
    images = fitted(saved, images)
    expected = saved(images)[0].numpy()
    np.testing.assert_array_equal(exact(images)[0].numpy(), expected)
    np.testing.assert_allclose(halved(images)[0].numpy(), expected, atol=0.01 * abs(expected).max())


@pytest.mark.parametrize("name", MODELS)
def test_no_layer_has_the_name_of_a_method_of_newer_paddles(name):
    """The method would hide the layer."""
    parts = {part for path, _ in narrow(name).named_sublayers() for part in path.split(".")}
    assert not parts & {"double", "float", "half", "bfloat16"}


@pytest.mark.parametrize("name", U_NETS)
def test_u_nets_take_more_classes_and_other_channels(name):
    channels = 3 if name in PAIRS else 1
    model = narrow(name, num_classes=4, in_channels=channels)
    images, label = squares(16, num_classes=4)
    assert np.isfinite(float(total_loss(model, images[:, :channels], label)))
    model.eval()
    assert run(model, images[:, :channels])[0].shape == [2, 4, *fitted(model, label).shape[1:]]


@pytest.mark.parametrize("name", MODELS)
def test_refuses_a_class_count_it_cannot_serve(name):
    with pytest.raises(UserError, match="num_classes"):
        narrow(name, num_classes=1 if name in U_NETS else 3)


@pytest.mark.cuda
@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("name", TRAINABLE)
def test_trains_in_mixed_precision(name, level):
    paddle.set_device("gpu")
    model = paddle.amp.decorate(narrow(name), level=level)
    with paddle.amp.auto_cast(level=level):
        loss = total_loss(model, *squares(19))
    loss.backward()
    assert loss.dtype == paddle.float32
    assert all(np.isfinite(p.grad.numpy()).all() for p in learned(model).values())
