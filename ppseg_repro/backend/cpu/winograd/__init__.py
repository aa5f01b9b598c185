"""3x3 convolution by Winograd's F(4x4, 3x3): 36 multiplications for a tile instead of 144.

A tile's result is A'[(G w G') * (B' x B)]A, summed over input channels, so each of the 36 points
is one matrix product. Tiles go through transform, product and inverse in blocks that stay in
the cache, for one panel of output channels at a time.

The input's gradient is the same convolution of the output's gradient with mirrored filters. The
filters' gradient is G'[(B' dy B) * (A x A')]G, so one pass gives both and transforms dy once.

A 3x3x3 convolution is that of each slice, with the slices before and after as further channels.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppseg_repro.backend.cpu import runtime
from ppseg_repro.backend.cpu.activation import identity
from ppseg_repro.backend.cpu.winograd.layout import channel_groups, plan, tile_corners
from ppseg_repro.backend.cpu.winograd.products import convolve


def _run(
    inputs: Sequence[np.ndarray],
    outputs: Sequence[np.ndarray],
    partners: Sequence[np.ndarray],
    filters: np.ndarray,
    affine: np.ndarray,
    floor: float,
    dilation: int,
    backward: bool,
) -> np.ndarray:
    is_volume = filters.ndim == 5
    volumes, *slices, height, width, _ = inputs[0].shape
    shifts = [0]
    if is_volume:
        shifts = [tap * (-dilation if backward else dilation) for tap in (-1, 0, 1)]
        filters = _by_slice(filters, backward)
    depth, reads, writes = math.prod(slices), *filters.shape[:2][:: 1 if backward else -1]
    shape = volumes, depth, height, width, reads
    job, spacing, floats = plan(shape, writes, dilation, backward, runtime.threads())
    parts = job.tile_parts * job.panel_parts
    gradients = runtime.empty(job.tile_parts if partners else 0, *filters.shape)
    tables = (
        tile_corners(volumes * depth, height, width, dilation),
        channel_groups(inputs, shifts),
        channel_groups(outputs),
        channel_groups(partners),
    )
    scratch = runtime.scratch(parts * floats).reshape(parts, floats)
    convolve(job, spacing, *tables, filters, gradients, affine, floor, scratch)
    if is_volume and partners:
        return gradients.reshape(len(gradients), 3, -1, *filters.shape[1:]).transpose(
            0, 2, 3, 1, 4, 5
        )
    return gradients


def _by_slice(filters: np.ndarray, backward: bool) -> np.ndarray:
    """K x C x 3 x 3 x 3 filters as K x 3C x 3 x 3, or for the way back as 3K x C x 3 x 3."""
    outputs, inputs = filters.shape[:2]
    if backward:
        return np.ascontiguousarray(np.moveaxis(filters, 2, 0)).reshape(-1, inputs, 3, 3)
    return np.ascontiguousarray(np.moveaxis(filters, 2, 1)).reshape(outputs, -1, 3, 3)


class Winograd(NamedTuple):
    """Convolves joined N x H x W x C maps with K x C x 3 x 3 filters, or volumes likewise."""

    dilation: int

    def forward(
        self, sources: Sequence[np.ndarray], filters: np.ndarray, affine: np.ndarray, floor: float
    ) -> np.ndarray:
        """max(affine[0] * convolution + affine[1], floor)."""
        output = runtime.empty(*sources[0].shape[:-1], len(filters))
        _run(sources, [output], [], filters, affine, floor, self.dilation, False)
        return output

    def backward(
        self, sources: Sequence[np.ndarray], filters: np.ndarray, dy: np.ndarray, to_sources: bool
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """The gradients of the sources (if wanted) and of the filters."""
        outputs = [runtime.empty(*source.shape) for source in sources] if to_sources else []
        affine = identity(filters.shape[1])
        shares = _run([dy], outputs, sources, filters, affine, -np.inf, self.dilation, True)
        for share in shares[1:]:
            shares[0] += share
        return outputs, shares[0]
