"""Each fast layer against the same layer in float64 on Paddle's own kernels."""

import contextlib
import copy
from unittest import mock

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paddle import nn
from paddle.nn.initializer import KaimingNormal

from ppseg_repro.backend import kernels
from ppseg_repro.backend.cpu import tensors
from ppseg_repro.backend.cpu.layers import FORWARDS
from ppseg_repro.backend.cpu.simd import LANES
from ppseg_repro.models import CBAM, DropBlock
from ppseg_repro.models.blocks.volumes import Units
from ppseg_repro.models.layers import Add, ConvUnit, Crop, Resize, max_pool

pytestmark = pytest.mark.skipif(not kernels.available(), reason="this Paddle has no oneDNN")
sides = st.integers(1, 19)
channel_counts = st.sampled_from([1, 3, 16, 24, 32, 48])


def results(layer, arrays, dtype, extra, as_view):
    """The output, every gradient and the state after one pass."""
    inputs = [paddle.to_tensor(array.astype(dtype), stop_gradient=False) for array in arrays]
    maps = [tensors.view(tensors.storage_of(x), x.shape[1]) if as_view else x for x in inputs]
    paddle.seed(0)
    y = layer(*maps, *extra)
    weights = np.random.default_rng(0).standard_normal(y.shape).astype(dtype)
    # Squared, so that rounding across a ReLU's corner cannot change a gradient.
    (y * y * paddle.to_tensor(weights)).sum().backward()
    found = {f"input {i}": x.grad for i, x in enumerate(inputs)} | {"output": y}
    found |= {f"{name} gradient": p.grad for name, p in layer.named_parameters() if p.trainable}
    with paddle.no_grad():
        layer.eval()
        found |= layer.state_dict() | {"inference": layer(*maps, *extra)}
    return {name: value.numpy() for name, value in found.items() if value is not None}


def fell_back(layer, *_):
    pytest.fail(f"{type(layer).__name__} ran on Paddle's own kernels.")


def check(layer, *shapes, extra=(), as_view=True, tolerance=2e-5, fast=True):
    generator = np.random.default_rng(1)
    for parameter in layer.parameters():
        # Biases, scales and gates start at values that would hide faults.
        if parameter.ndim < 4 and parameter.trainable:
            parameter.set_value(generator.uniform(-0.4, 0.4, parameter.shape).astype("float32"))
    exact = copy.deepcopy(layer)
    exact.to(dtype="float64")
    kernels.accelerate(layer)
    arrays = [generator.standard_normal(shape, np.float32) for shape in shapes]
    expected = results(exact, arrays, "float64", extra, as_view=False)
    with contextlib.ExitStack() as stack:
        for kind in FORWARDS.keys() & {type(layer)} if fast else ():
            stack.enter_context(mock.patch.object(kind, "forward", fell_back))
        found = results(layer, arrays, "float32", extra, as_view)
    assert found.keys() == expected.keys()
    largest = max(abs(value).max() for name, value in expected.items())
    for name, value in expected.items():
        # Before a batch norm, the bias's gradient is a large sum that cancels to zero.
        scale = largest if "bias" in name else abs(value).max()
        np.testing.assert_allclose(found[name], value, 0, tolerance * scale + 1e-7, err_msg=name)


def unit(*arguments, **options):
    paddle.seed(0)
    return ConvUnit(*arguments, KaimingNormal(), **options)


@settings(max_examples=30)
@given(
    st.lists(channel_counts, min_size=1, max_size=3),
    channel_counts,
    st.tuples(st.integers(1, 2), sides, sides),
    st.sampled_from([1, 1, 2, 8]),
    st.integers(1, 3),
)
def test_units_of_any_shape(inputs, outputs, size, dilation, threads):
    kernels.set_threads(threads)
    shapes = [(size[0], channels, *size[1:]) for channels in inputs]
    check(unit(sum(inputs), outputs, dilation=dilation), *shapes)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("inputs", "outputs", "size"),
    [(16, 32, (61, 50)), (144, 128, (9, 10)), (128, 144, (58, 57))],
    ids=["resident filters", "wide, one block", "wide, several blocks"],
)
def test_every_way_of_blocking(inputs, outputs, size, threads):
    kernels.set_threads(threads)
    check(unit(inputs, outputs), (1, inputs, *size))


@pytest.mark.parametrize("channels", [16, 40])
@pytest.mark.parametrize("regulariser", [None, DropBlock])
@pytest.mark.parametrize("norm", ["none", "training", "frozen"])
def test_batch_norm_and_dropblock(norm, regulariser, channels):
    layer = unit(19, channels, batch_norm=norm != "none", regulariser=regulariser)
    if norm == "frozen":
        layer.norm._use_global_stats = True
    check(layer, (2, 3, 13, 10), (2, 16, 13, 10))


def test_batch_norm_of_maps_far_from_zero():
    layer = unit(16, 16, batch_norm=True)
    centre = np.zeros((16, 16, 3, 3), np.float32)
    centre[:, :, 1, 1] = np.eye(16)
    layer.conv.weight.set_value(centre)
    kernels.accelerate(layer)
    x = 1000 + np.random.default_rng(0).standard_normal((2, 16, 40, 40), np.float32)
    layer(paddle.to_tensor(x))
    np.testing.assert_allclose(layer.norm._variance.numpy(), 0.9 + 0.1 * x.var((0, 2, 3)), 1e-3)


def test_dropout_drops_its_share_and_follows_the_seed():
    layer = unit(16, 24, regulariser=lambda: nn.Dropout(0.25))
    layer.conv.weight.set_value(paddle.zeros_like(layer.conv.weight))
    layer.conv.bias.set_value(paddle.ones([24]))
    kernels.accelerate(layer)

    def draw(seed):
        paddle.seed(seed)
        return layer(paddle.ones([2, 16, 32, 32]))

    y = draw(0)
    y.sum().backward()
    np.testing.assert_allclose(np.unique(y.numpy()), [0, 4 / 3])
    np.testing.assert_allclose((y.numpy() == 0).mean((0, 2, 3)), 0.25, atol=0.04)
    np.testing.assert_allclose(layer.conv.bias.grad.numpy(), y.numpy().sum((0, 2, 3)), 1e-4)
    assert np.array_equal(draw(0).numpy(), y.numpy())
    assert not np.array_equal(draw(1).numpy(), y.numpy())


CONVOLUTIONS = {
    "lateral": lambda: nn.Conv2D(32, 24, 1),
    "head": lambda: nn.Conv2D(24, 3, 1),
    "3x3 head": lambda: nn.Conv2D(32, 1, 3, padding=1),
    "planar": lambda: nn.Conv2D(2, 1, 7, padding=3, bias_attr=False),
    "fusion": lambda: nn.Conv2D(6, 2, 1),
    "strided": lambda: nn.Conv2D(3, 20, 7, stride=2, padding=3),
    "oblong": lambda: nn.Conv2D(16, 16, (1, 3), (2, 1), [0, 2], dilation=(1, 2)),
    "grouped": lambda: nn.Conv2D(16, 16, 3, padding=1, groups=4),
    "same": lambda: nn.Conv2D(16, 16, 3, padding="SAME"),
    "2x2 transposed": lambda: nn.Conv2DTranspose(32, 16, 2, 2),
    "3x3 transposed": lambda: nn.Conv2DTranspose(24, 40, 3, 2, 1, output_padding=1),
    "4x4 transposed": lambda: nn.Conv2DTranspose(5, 5, 4, 2, 1),
}
STOCK = ("grouped", "same")


@pytest.mark.parametrize("as_view", [False, True])
@pytest.mark.parametrize("size", [(1, 1), (2, 7), (13, 10)])
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.declines] * (name in STOCK)) for name in CONVOLUTIONS],
)
def test_convolutions(name, size, as_view):
    paddle.seed(0)
    layer = CONVOLUTIONS[name]()
    check(layer, (2, layer._in_channels, *size), as_view=as_view, fast=name not in STOCK)


@settings(max_examples=20)
@given(channel_counts, sides, sides)
def test_pooling_and_adding(channels, height, width):
    shape = (2, channels, height, width)
    check(max_pool(), shape)
    check(Add(), shape, shape)


@settings(max_examples=30)
@given(channel_counts, st.tuples(sides, sides), st.tuples(sides, sides), st.booleans())
def test_resizing_and_cropping(channels, before, after, as_view):
    after = list(after)
    check(Resize(), (2, channels, *before), extra=[after], as_view=as_view, fast=1 not in after)
    smaller = [min(pair) for pair in zip(before, after, strict=True)]
    check(Crop(), (2, channels, *before), extra=[smaller], as_view=as_view, fast=1 not in smaller)


@pytest.mark.parametrize("shape", [(2, 16, 9, 14), (1, 64, 21, 3), (2, 24, 5, 5)])
def test_cbam(shape):
    paddle.seed(0)
    check(CBAM(shape[1], identity_start=True), shape, fast=shape[1] % LANES == 0)


class Mixed(nn.Layer):
    """Uses a fast layer's output in other fast layers and in stock operators at once."""

    def __init__(self, channels):
        super().__init__()
        self.first, self.second = unit(3, channels), unit(channels, channels)
        self.third = unit(2 * channels, channels)

    def forward(self, x):
        a = self.first(x)
        b = self.second(a) * a.mean(1, keepdim=True) + paddle.concat([a[:, 1:], a[:, :1]], 1)
        return self.third(a, b) + nn.functional.avg_pool2d(a, 3, 1, 1) * a


@pytest.mark.parametrize("channels", [16, 20])
def test_stock_operators_accept_the_strided_outputs(channels):
    check(Mixed(channels), (2, 3, 7, 9), as_view=False)


def test_a_nan_survives_relu_and_pooling():
    layers = nn.Sequential(unit(3, 16), max_pool())
    kernels.accelerate(layers)
    x = np.ones((1, 3, 8, 8), np.float32)
    x[0, 0, 3, 3] = np.nan
    assert np.isnan(layers(paddle.to_tensor(x)).numpy()).any()


@pytest.mark.declines
@pytest.mark.parametrize("shapes", [[(1, 8, 4, 4)], [(1, 8, 4, 4), (1, 8, 5, 4)]])
def test_wrong_shapes_get_paddles_own_error(shapes):
    layer = unit(16, 16)
    kernels.accelerate(layer)
    with pytest.raises(ValueError, match="InvalidArgument"):
        layer(*map(paddle.ones, shapes))


@settings(max_examples=20)
@given(
    st.sampled_from(["same", "dilated", "down", "up"]),
    st.sampled_from([1, 16, 24]),
    st.sampled_from([4, 16, 32]),
    st.tuples(st.integers(1, 6), st.integers(3, 9), st.integers(3, 9)),
    st.booleans(),
    st.integers(1, 3),
)
def test_units_of_volumes(kind, inputs, outputs, size, batch_norm, threads):
    kernels.set_threads(threads)
    paddle.seed(0)
    units = Units(3, batch_norm, prelu=False)
    layer = (
        units.same(inputs, outputs, 2)
        if kind == "dilated"
        else getattr(units, kind)(inputs, outputs)
    )
    check(layer, (2, inputs, *size))


@pytest.mark.parametrize(("window", "outputs"), [(5, 16), (1, 3), (3, 144)])
def test_plain_convolutions_of_volumes(window, outputs):
    paddle.seed(0)
    check(nn.Conv3D(48, outputs, window, padding=window // 2), (2, 48, 3, 6, 5))


def test_volumes_are_added_and_cropped():
    check(Add(), (2, 8, 3, 4, 5), (2, 8, 3, 4, 5))
    check(Crop(), (2, 8, 4, 4, 6), extra=([3, 4, 5],))


def test_padding_on_one_side():
    paddle.seed(0)
    check(nn.Conv2D(16, 16, 3, padding=[0, 2, 1, 0]), (1, 16, 7, 6))
