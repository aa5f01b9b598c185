"""Fast `forward` methods, and the rule that picks a kernel. Each returns None to decline."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from ppseg_repro.backend.cpu import (
    activation,
    attention,
    dropping,
    head,
    planar,
    resampling,
    runtime,
    tensors,
    transformer,
)
from ppseg_repro.backend.cpu.convolution import Convolution, Statistics
from ppseg_repro.backend.cpu.direct import Direct, Geometry
from ppseg_repro.backend.cpu.onednn import Shape
from ppseg_repro.backend.cpu.simd import LANES
from ppseg_repro.backend.cpu.tensors import array_of, is_view, run, storage_of, view
from ppseg_repro.backend.cpu.winograd import Winograd
from ppseg_repro.models.blocks.cbam import CBAM
from ppseg_repro.models.blocks.transformer import AdaptedLinear, Block, TokenMap
from ppseg_repro.models.blocks.volumes import VolumeUnit
from ppseg_repro.models.layers import Add, ConvUnit, Crop, Resize

NARROW = 8
"""Outputs of fewer channels, such as logits, are contiguous tensors for stock operators."""
_TRANSPOSED = nn.Conv2DTranspose, nn.Conv3DTranspose


def _method(conv: nn.Layer) -> Winograd | Direct | None:
    transposed, axes = isinstance(conv, _TRANSPOSED), len(conv._kernel_size)
    ends, extra = _by_axis(conv._padding, axes), _by_axis(conv.output_padding, axes)
    plain = (conv._groups, conv._padding_mode, conv._data_format[:2]) == (1, "zeros", "NC")
    if not (plain and ends and extra and conv.weight.dtype == paddle.float32):
        return None
    stride, dilation = tuple(conv._stride), tuple(conv._dilation)
    keeps_size = not transposed and set(stride) == {1} and len({*ends[0], *ends[1], *dilation}) == 1
    if keeps_size and set(conv._kernel_size) == {3}:
        return Winograd(dilation[0])
    return Direct(Geometry(stride, dilation, *ends, extra[0]), transposed)


def _by_axis(value: Any, axes: int) -> tuple[Shape, Shape] | None:
    """Paddle's forms of padding, as that at each axis's start and that at its end."""
    numbers = tuple(value) if isinstance(value, list | tuple) else (value,) * axes
    if not all(isinstance(each, int) for each in numbers):
        return None
    return {axes: (numbers, numbers), 2 * axes: (numbers[::2], numbers[1::2])}.get(len(numbers))


def _is_planar(conv: nn.Layer, method: Winograd | Direct) -> bool:
    radius = conv._kernel_size[0] // 2
    same = Direct(Geometry.plain(2, radius), False)
    square = conv._kernel_size == [2 * radius + 1] * 2
    return square and method in (same, Winograd(1)) and max(conv.weight.shape[:2]) < NARROW


def _parameters(conv: nn.Layer) -> tuple[Tensor, Tensor]:
    return conv.weight, paddle.zeros([conv._out_channels]) if conv.bias is None else conv.bias


def _output_pixels(conv: nn.Layer, method: Winograd | Direct, x: Tensor) -> int:
    """0 where the layer cannot take `x`."""
    size = x.shape[2:]
    if len(size) != len(conv._kernel_size):
        return 0
    size = method.output_size(size, conv._kernel_size) if isinstance(method, Direct) else size
    return math.prod(max(side, 0) for side in size)


def _conv(conv: nn.Layer, x: Tensor) -> Tensor | None:
    method = _method(conv)
    if not (method and x.shape[1] == conv._in_channels and _output_pixels(conv, method, x)):
        return None
    if _is_planar(conv, method):
        return run(planar.convolve, *_parameters(conv), x)[0]
    pointwise = method == Direct(Geometry.plain(x.ndim - 2), False) and set(conv._kernel_size) == {
        1
    }
    if pointwise and conv._out_channels < NARROW:
        return run(head.project, *_parameters(conv), storage_of(x))[0]
    call = Convolution(method, [x.shape[1]], -np.inf, not x.stop_gradient)
    (y,) = run(call.with_bias, *_parameters(conv), storage_of(x))
    # Among stock layers, which would each copy a view slowly, the layout stays as it came.
    channels = conv._out_channels
    return (view if is_view(x) and channels >= NARROW else tensors.planes)(y, channels)


def _conv_unit(unit: ConvUnit, *maps: Tensor) -> Tensor | None:
    conv, norm, method = unit.conv, unit.norm, _method(unit.conv)
    images, _, *size = maps[0].shape
    channels = [x.shape[1] for x in maps]
    fits = all(x.shape == [images, x.shape[1], *size] for x in maps)
    if not (fits and sum(channels) == conv._in_channels and method and unit.prelu is None):
        return None
    # Paddle skips the batch norm of a single pixel.
    pixels = images * _output_pixels(conv, method, maps[0])
    plain_norm = norm is None or (type(norm) in (nn.BatchNorm2D, nn.BatchNorm3D) and pixels > 1)
    if not (pixels and plain_norm and dropping.supported(unit.regulariser)):
        return None
    kept, gain = dropping.draw(unit.regulariser, [images, conv._out_channels, *size])
    sources = [storage_of(x) for x in maps]
    call = Convolution(method, channels, 0.0, tensors.needs_gradient(sources), kept, gain)
    if norm is None:
        return view(run(call.with_bias, *_parameters(conv), *sources)[0], conv._out_channels)
    running = array_of(norm._mean), array_of(norm._variance)
    frozen = not norm.training if norm._use_global_stats is None else norm._use_global_stats
    statistics = Statistics(*running, norm._momentum, norm._epsilon, not frozen)
    inputs = *_parameters(conv), norm.weight, norm.bias, *sources
    if frozen and not len(kept) and not tensors.needs_gradient(inputs):
        y = tensors.tensor_of(call.with_folded_norm(statistics, *map(array_of, inputs)))
    else:
        (y,) = run(partial(call.with_norm, statistics), *inputs)
    return view(y, conv._out_channels)


def _max_pool(pool: nn.MaxPool2D, x: Tensor) -> Tensor | None:
    settings = pool.ksize, pool.stride, pool.padding, pool.ceil_mode, pool.return_mask
    if not is_view(x) or settings != (2, 2, 0, True, False):
        return None
    return view(run(resampling.max_pool, storage_of(x))[0], x.shape[1])


def _resample(
    operation: Callable[..., tensors.Operation], _: nn.Layer, x: Tensor, size: Sequence[int]
) -> Tensor | None:
    if x.shape[2:] == list(size):
        return x
    if 1 in size:  # There Paddle takes the first pixel, and not the middle one.
        return None
    if is_view(x):
        return view(run(partial(operation, size, 1), storage_of(x))[0], x.shape[1])
    return run(partial(operation, size, 2), x)[0]


def _sum(a: np.ndarray, b: np.ndarray) -> tensors.Operation:
    total = runtime.empty(*a.shape)
    activation.add(a, b, total)
    return [total], lambda gradient: [gradient, runtime.copy(gradient)]


def _add(_: Add, a: Tensor, b: Tensor) -> Tensor | None:
    if a.shape != b.shape or not (is_view(a) or is_view(b)):
        return None
    return view(run(_sum, storage_of(a), storage_of(b))[0], a.shape[1])


def _cbam(cbam: CBAM, x: Tensor) -> Tensor | None:
    if x.shape[1] % LANES:
        return None
    maps, mean, peak = run(attention.pool_over_pixels, storage_of(x))
    gates = cbam.gain * cbam.channel_gate(mean, peak)
    maps, mean, peak = run(attention.pool_over_channels, maps, gates)
    pixel_gates = cbam.gain * cbam.spatial_gate(mean, peak)
    return view(run(partial(attention.scale, array_of(gates)), maps, pixel_gates)[0], x.shape[1])


_ON_PHOTOS = nn.MaxPool2D, Resize, CBAM
_ON_TOKENS: dict[type, Callable[..., Tensor | None]] = {
    Block: transformer.block,
    AdaptedLinear: transformer.linear,
    TokenMap: transformer.token_map,
}
FORWARDS: dict[type, Callable[..., Tensor | None]] = {
    nn.Conv2D: _conv,
    nn.Conv2DTranspose: _conv,
    nn.Conv3D: _conv,
    nn.Conv3DTranspose: _conv,
    nn.MaxPool2D: _max_pool,
    ConvUnit: _conv_unit,
    VolumeUnit: _conv_unit,
    Resize: partial(_resample, resampling.resize),
    Crop: partial(_resample, resampling.crop),
    Add: _add,
    CBAM: _cbam,
    **_ON_TOKENS,
}


def forward(layer: nn.Layer, *inputs: object, **options: object) -> Tensor:
    """The layer's fast forward pass, or its own for whatever the kernels do not cover."""
    maps = [each for each in inputs if isinstance(each, Tensor)]
    axes = (3,) if type(layer) in _ON_TOKENS else (4,) if type(layer) in _ON_PHOTOS else (4, 5)
    covered = not options and all(x.ndim in axes and _is_covered(x) for x in maps)
    extra = isinstance(layer, _TRANSPOSED) and len(inputs) > 1
    result = FORWARDS[type(layer)](layer, *inputs) if maps and covered and not extra else None
    return type(layer).forward(layer, *inputs, **options) if result is None else result


def _is_covered(x: Tensor) -> bool:
    return x.dtype == paddle.float32 and 0 not in x.shape and x.place.is_cpu_place()
