"""3x3 convolution by Winograd's F(4x4, 3x3): 36 multiplications for a tile instead of 144.

A tile's result is A'[(G w G') * (B' x B)]A, summed over input channels, so each of the 36 points
is one matrix product. Tiles go through transform, product and inverse in blocks that stay in
the cache, for one panel of output channels at a time.

The input's gradient is the same convolution of the output's gradient with mirrored filters. The
filters' gradient is G'[(B' dy B) * (A x A')]G, so one pass gives both and transforms dy once.
"""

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
    size = inputs[0].shape[:3]
    depth, width = filters.shape[:2] if backward else filters.shape[1::-1]
    job, spacing, floats = plan((*size, depth), width, dilation, backward, runtime.threads())
    parts = job.tile_parts * job.panel_parts
    gradients = runtime.empty(job.tile_parts if partners else 0, *filters.shape)
    tables = (
        tile_corners(*size, dilation),
        channel_groups(inputs),
        channel_groups(outputs),
        channel_groups(partners),
    )
    scratch = runtime.scratch(parts * floats).reshape(parts, floats)
    convolve(job, spacing, *tables, filters, gradients, affine, floor, scratch)
    return gradients


class Winograd(NamedTuple):
    """Convolves joined N x H x W x C maps with K x C x 3 x 3 filters, keeping the maps' size."""

    dilation: int

    def forward(
        self, sources: Sequence[np.ndarray], filters: np.ndarray, affine: np.ndarray, floor: float
    ) -> np.ndarray:
        """max(affine[0] * convolution + affine[1], floor)."""
        output = runtime.empty(*sources[0].shape[:3], len(filters))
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
