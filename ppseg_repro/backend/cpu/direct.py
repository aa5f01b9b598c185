"""Any convolution or transposed convolution, through oneDNN."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ppseg_repro.backend.cpu import activation, onednn, runtime
from ppseg_repro.backend.cpu.onednn import (
    GRADIENT_OF,
    RESULT,
    SOURCE,
    TRAINING,
    WEIGHTS,
    Handle,
    Layout,
    Primitive,
    Shape,
    describe,
    dims,
)
from ppseg_repro.backend.cpu.runtime import as_lines

_DIRECT = 1
_ARGUMENTS = {
    "forward": (SOURCE, WEIGHTS, RESULT),
    "backward_data": (GRADIENT_OF + SOURCE, WEIGHTS, GRADIENT_OF + RESULT),
    "backward_weights": (SOURCE, GRADIENT_OF + WEIGHTS, GRADIENT_OF + RESULT),
}


def _dense(shape: Shape, axes: Shape) -> Handle:
    """A contiguous array of `shape` whose `axes` are oneDNN's dimensions."""
    strides = tuple(4 * math.prod(shape[axis + 1 :]) for axis in axes)
    return Layout(tuple(shape[axis] for axis in axes), strides).handle()


class Geometry(NamedTuple):
    """A number for each axis of the maps."""

    stride: Shape
    dilation: Shape
    padding: Shape
    end_padding: Shape
    extra: Shape
    """A transposed convolution's output padding."""

    @classmethod
    def plain(cls, axes: int, padding: int = 0) -> "Geometry":
        """Without strides or gaps."""
        return cls(*((each,) * axes for each in (1, 1, padding, padding, 0)))


@lru_cache(maxsize=256)
def _prepare(
    direction: str, geometry: Geometry, shapes: tuple[Shape, ...], _threads: int
) -> tuple[Primitive, Primitive, int]:
    """The convolution, the reordering of its filters, and the floats that those then take."""
    axes = tuple(range(len(shapes[0])))
    source, result = (_dense(shape, (0, axes[-1], *axes[1:-1])) for shape in shapes[::2])
    filters = Layout(shapes[1], None).handle()
    gaps = dims([each - 1 for each in geometry.dilation])
    window = result, dims(geometry.stride), gaps, dims(geometry.padding), dims(geometry.end_padding)
    description = describe("convolution_forward", TRAINING, _DIRECT, source, filters, None, *window)
    if direction != "forward":
        no_bias = [None] * (direction == "backward_weights")
        arguments = _DIRECT, source, filters, *no_bias, *window, description
        description = describe(f"convolution_{direction}", *arguments)
    convolution = Primitive(description, _ARGUMENTS[direction])
    plain, packed = _dense(shapes[1], axes), convolution.layouts[1]
    ends = (packed, plain) if direction == "backward_weights" else (plain, packed)
    return convolution, onednn.reordering(*ends), onednn.bytes_of(packed) // 4


def _run(
    direction: str, geometry: Geometry, source: np.ndarray, filters: np.ndarray, result: np.ndarray
) -> None:
    """Computes the result, the source or the filters from the other two."""
    shapes = source.shape, filters.shape, result.shape
    convolution, reorder, floats = _prepare(direction, geometry, shapes, runtime.threads())
    packed = runtime.scratch(floats)
    if direction != "backward_weights":
        reorder(filters, packed)
    convolution(source, packed, result)
    if direction == "backward_weights":
        reorder(packed, filters)


class Direct(NamedTuple):
    """Has the methods of `Winograd`.

    A transposed convolution, with C x K filters, is a convolution's gradient for its input.
    """

    geometry: Geometry
    transposed: bool

    def output_size(self, size: Sequence[int], window: Sequence[int]) -> list[int]:
        sides = []
        for side, taps, stride, dilation, padding, end_padding, extra in zip(
            size, window, *self.geometry, strict=True
        ):
            overhang = dilation * (taps - 1) + 1 - padding - end_padding
            grown, shrunk = (side - 1) * stride + overhang + extra, (side - overhang) // stride + 1
            sides.append(grown if self.transposed else shrunk)
        return sides

    def forward(
        self, sources: Sequence[np.ndarray], filters: np.ndarray, affine: np.ndarray, floor: float
    ) -> np.ndarray:
        x = _joined(sources)
        size = self.output_size(x.shape[1:-1], filters.shape[2:])
        y = runtime.empty(len(x), *size, filters.shape[self.transposed])
        if self.transposed:
            _run("backward_data", self.geometry, y, filters, x)
        else:
            _run("forward", self.geometry, x, filters, y)
        if floor > -np.inf or not np.array_equal(affine, activation.identity(y.shape[-1])):
            activation.activate(as_lines(y), affine, activation.KEEP_ALL, floor, as_lines(y))
        return y

    def backward(
        self, sources: Sequence[np.ndarray], filters: np.ndarray, dy: np.ndarray, to_sources: bool
    ) -> tuple[list[np.ndarray], np.ndarray]:
        x = _joined(sources)
        dx, dfilters = runtime.empty(*x.shape), runtime.empty(*filters.shape)
        source, result = (dy, x) if self.transposed else (x, dy)
        _run("backward_weights", self.geometry, source, dfilters, result)
        if to_sources and self.transposed:
            _run("forward", self.geometry, dy, filters, dx)
        elif to_sources:
            _run("backward_data", self.geometry, dx, filters, dy)
        ends = np.cumsum([source.shape[-1] for source in sources[:-1]], dtype=int)
        return np.split(dx, ends, axis=-1) if to_sources else [], dfilters


def _joined(sources: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate(sources, axis=-1) if sources[1:] else sources[0]
