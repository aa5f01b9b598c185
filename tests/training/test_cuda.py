"""The parts of the CUDA path that have CPU kernels, and the whole of it where there is a card."""

import contextlib

import numpy as np
import paddle
import pytest

from ppseg_repro import load_model
from ppseg_repro.backend.device import Device, select_device
from ppseg_repro.backend.loss_scaling import LossScaler
from ppseg_repro.io.scans import read_scan
from ppseg_repro.models import SDUNet
from ppseg_repro.models.base import logits_of
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.training.loop import TrainOptions, train
from ppseg_repro.weights.files import read_state

HAS_CARD = paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() > 0
pytestmark = pytest.mark.filterwarnings("ignore:.*amp only support")


def scaled_gradient(scaler, factor):
    weight = paddle.create_parameter([2], "float32")
    scaler.scale((weight * paddle.to_tensor([3.0, factor])).sum()).backward()
    scaler.unscale([weight.grad])
    return weight.grad.tolist(), scaler.state["scale"].item()


def test_the_scaler_unscales_zeroes_an_overflow_and_grows_again():
    scaler = LossScaler(1024)
    assert scaled_gradient(scaler, 2.0) == ([3, 2], 1024)
    assert scaled_gradient(scaler, 1e37) == ([0, 0], 512)
    scaler.state["good_steps"].set_value(np.array([998], np.int32))
    assert scaled_gradient(scaler, 2.0) == ([3, 2], 512)
    assert scaled_gradient(scaler, 2.0) == ([3, 2], 1024)


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_loss_scaling_changes_nothing_in_float32_and_is_resumed(shop, level):
    """Paddle's autocast is idle on the CPU, so this runs the scaler inside the real loop."""
    shop.train("plain")
    device, folder = Device(amp_level=level), shop.folder
    train(Recipe("tiny.yml"), device, TrainOptions(folder / "scaled"))
    assert shop.tensors("plain/iter_6").items() <= shop.tensors("scaled/iter_6").items()
    train(Recipe("tiny.yml"), device, TrainOptions(folder / "again", folder / "scaled/iter_2"))
    assert read_state("again/iter_6/loss_scale.pdopt")["good_steps"] == 6


def test_o2_keeps_weights_and_gradients_in_float32_and_validates_without_autocast(
    shop, monkeypatch
):
    """Unscaled in float16, small gradients would be zero."""
    casting, seen = [], []

    @contextlib.contextmanager
    def auto_cast(enable=True, **_):
        casting.append(enable)
        yield
        casting.pop()

    def decorate(model, optimizer, _):
        model.to(dtype="float16")
        return model, optimizer

    def forward(self, x, own=SDUNet.forward):
        seen.append((self.training, any(casting), self.head.weight.dtype == paddle.float32))
        return own(self, x)

    monkeypatch.setattr(paddle.amp, "auto_cast", auto_cast)
    monkeypatch.setattr(paddle.amp, "decorate", decorate)
    monkeypatch.setattr(SDUNet, "forward", forward)
    train(Recipe("tiny.yml"), Device(amp_level="O2"), TrainOptions(shop.folder / "run"))
    assert set(seen) == {(True, True, True), (False, False, True)}


def test_a_certain_float16_probability_has_finite_logits():
    logits = logits_of(paddle.to_tensor([0.0, 1.0]).astype("float16")).numpy()
    assert logits.tolist() == pytest.approx([np.log(1e-12), 0])


@pytest.mark.parametrize(
    ("model", "loss", "outputs"),
    [
        ("{type: SDUNet, widths: [4, 8], batch_norm: true}", "SoftBCELoss, dice_weight: 1", 1),
        ("{type: NestedUNet, widths: [4, 4, 4]}", "WeightedCrossEntropyLoss", 2),
        (
            "{type: HEDCBAM, backbone: {type: VGG16, widths: [4, 4, 4, 4, 4]}}",
            "BalancedEdgeLoss",
            6,
        ),
        (
            "{type: PyramidNet, backbone: {type: DINOv2, size: tiny, pretrained: encoder}}",
            "SoftBCELoss",
            2,
        ),
    ],
)
@pytest.mark.parametrize("optimizer", ["Adam", "Muon"])
def test_steps_between_log_lines_exchange_nothing_with_the_host(
    shop, monkeypatch, model, loss, outputs, optimizer, tiny_encoder
):
    opts = [f"model={model}", f"loss={{types: [{{type: {loss}}}], coef: {[1] * outputs}}}"]
    opts += [f"optimizer.type={optimizer}", "optimizer.custom_cfg=None", "save_interval=99"]
    opts += ["optimizer.grad_clip_cfg={name: ClipGradByGlobalNorm, clip_norm: 1.0}"] * (
        "DINOv2" in model
    )
    assert_no_exchange(shop, monkeypatch, opts)


@pytest.mark.parametrize(
    ("model", "loss"), [("V2Net", "SoftBCELoss"), ("PlainVNet, kernel_size: 3", "SquaredDiceLoss")]
)
def test_nor_do_steps_on_volumes(clinic, monkeypatch, model, loss):
    opts = [f"model={{type: {model}, widths: [4, 4]}}", f"loss.types=[{{type: {loss}}}]"]
    assert_no_exchange(clinic, monkeypatch, [*opts, "save_interval=99"])


def assert_no_exchange(shop, monkeypatch, opts):
    reads = []

    def counting(method):
        return lambda *arguments, **options: reads.append(1) or method(*arguments, **options)

    for name in ("numpy", "item", "tolist", "__bool__", "__float__", "__int__", "set_value"):
        monkeypatch.setattr(paddle.Tensor, name, counting(getattr(paddle.Tensor, name)))

    monkeypatch.setattr(paddle, "to_tensor", counting(paddle.to_tensor))

    def reads_in(steps):
        reads.clear()
        recipe = Recipe("tiny.yml", [f"iters={steps}", *opts])
        options = TrainOptions(shop.folder / str(steps), log_iters=99, use_ema=True, num_workers=1)
        train(recipe, Device(amp_level="O1"), options)
        return len(reads)

    assert reads_in(2) == reads_in(5) > 0


@pytest.mark.skipif(HAS_CARD, reason="there is a CUDA card")
def test_asking_for_cuda_without_it_is_refused(shop):
    assert "0 CUDA cards" in shop.refusal("train", "--device", "gpu")
    assert "needs a CUDA card" in shop.refusal("train", "--precision", "fp16")


@pytest.mark.cuda
def test_cuda_is_the_default():
    assert select_device().is_gpu


@pytest.mark.cuda
@pytest.mark.parametrize("precision", [["--precision", "fp32"], [], ["--amp_level", "O2"]])
@pytest.mark.parametrize("optimizer", ["Adam", "Muon"])
def test_cuda_trains_resumes_and_agrees_with_the_cpu(shop, precision, optimizer):
    shop.configure(optimizer={"type": optimizer})
    flags = ["--device", "gpu", *precision, "--iters", 60, "--save_interval", 30]
    assert "Training on CUDA" in shop.train("run", *flags)
    shop.train("again", *flags, "--resume_model", "run/iter_30")
    assert {array.dtype.name for array in read_state("again/iter_60").values()} == {"float32"}
    assert shop.state("again/iter_60")["scores"]["f1"] > 0.8
    photo = np.random.default_rng(0).integers(0, 256, (24, 28, 3), np.uint8)
    maps = [load_model("again", device=name)(photo) for name in ("gpu", "cpu")]
    np.testing.assert_allclose(*maps, atol=1e-2)


@pytest.mark.cuda
@pytest.mark.parametrize("precision", [["--precision", "fp32"], []])
def test_cuda_trains_on_volumes_and_agrees_with_the_cpu(clinic, precision):
    clinic.train("run", "--device", "gpu", *precision, "--iters", 60, "--save_interval", 60)
    assert clinic.state("run/iter_60")["scores"]["image_mean_dice"] > 0.6
    scan = read_scan("task/imagesTr/scan0.nii.gz")
    np.testing.assert_allclose(
        *(load_model("run", device=d)(scan) for d in ("gpu", "cpu")), atol=1e-2
    )
