"""3x3 convolution by Winograd's F(4x4, 3x3): 36 multiplications for a tile instead of 144.

A tile's result is A'[(G w G') * (B' x B)]A, summed over input channels, so each of the 36 points
is one matrix product. Tiles go through transform, product and inverse in blocks that stay in
the cache, for one panel of output channels at a time.

The input's gradient is the same convolution of the output's gradient with mirrored filters. The
filters' gradient is G'[(B' dy B) * (A x A')]G, so one pass gives both and transforms dy once.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import prange

from ppseg_repro.backend.cpu import runtime
from ppseg_repro.backend.cpu.activation import identity
from ppseg_repro.backend.cpu.simd import (
    BLOCK_COLUMNS,
    BLOCK_ROWS,
    LANES,
    Address,
    Vector,
    address,
    fma,
    gather,
    inline,
    kernel,
    load,
    matrix_product,
    maximum,
    prefetch,
    routine,
    scatter,
    splat,
    store,
)

POINTS = 36
# Interpolating at 0, ±P, ±Q and infinity rounds less than at the textbook's 0, ±1, ±2.
P, Q = 0.625, 1.5
PP, QQ = P * P, Q * Q
G0, GP, GQ = 1 / (PP * QQ), 1 / (2 * PP * (PP - QQ)), 1 / (2 * QQ * (QQ - PP))
# Up to this many filters stay transformed in the cache while small blocks of tiles pass by. More
# are transformed a panel at a time, anew for each block, and then blocks are large.
_RESIDENT_FILTERS = 128 * 128
_TILES_PER_FILTER_TRANSFORM = 208
Vectors = tuple[Vector, ...]


class Job(NamedTuple):
    """One pass. Backward, the inputs are the output's gradient and the outputs the input's."""

    height: int
    width: int
    dilation: int
    inputs: int  # channels
    outputs: int
    panel: int  # output channels that are computed together
    block: int  # tiles that are transformed together
    row: int  # floats from one transformed tile to the next
    resident: int  # whether all transformed filters are kept from block to block
    tile_parts: int  # threads divide either the tiles or the panels
    panel_parts: int
    backward: int


# One-dimensional transforms.


@inline
def _plus_minus(even: Vector, factor: float, odd: Vector) -> Vectors:
    return fma(factor, odd, even), fma(-factor, odd, even)


@inline
def _times_bt(d: Vectors) -> Vectors:
    at_p = _plus_minus(fma(-QQ, d[2], d[4]), P, fma(-QQ, d[1], d[3]))
    at_q = _plus_minus(fma(-PP, d[2], d[4]), Q, fma(-PP, d[1], d[3]))
    first = fma(PP * QQ, d[0], fma(-PP - QQ, d[2], d[4]))
    last = fma(PP * QQ, d[1], fma(-PP - QQ, d[3], d[5]))
    return first, at_p[0], at_p[1], at_q[0], at_q[1], last


@inline
def _times_at(m: Vectors) -> Vectors:
    even_p, odd_p, even_q, odd_q = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    last = fma(Q * QQ, odd_q, fma(P * PP, odd_p, m[5]))
    return m[0] + even_p + even_q, fma(P, odd_p, Q * odd_q), fma(PP, even_p, QQ * even_q), last


@inline
def _times_a(x: Vectors) -> Vectors:
    at_p = _plus_minus(fma(PP, x[2], x[0]), P, fma(PP, x[3], x[1]))
    at_q = _plus_minus(fma(QQ, x[2], x[0]), Q, fma(QQ, x[3], x[1]))
    return x[0], at_p[0], at_p[1], at_q[0], at_q[1], x[3]


@inline
def _times_g(w: Vectors) -> Vectors:
    at_p = _plus_minus(GP * fma(PP, w[2], w[0]), GP * P, w[1])
    at_q = _plus_minus(GQ * fma(QQ, w[2], w[0]), GQ * Q, w[1])
    return G0 * w[0], at_p[0], at_p[1], at_q[0], at_q[1], w[2]


@inline
def _times_gt(u: Vectors) -> Vectors:
    even_p, even_q = GP * (u[1] + u[2]), GQ * (u[3] + u[4])
    middle = fma(GP * P, u[1] - u[2], GQ * Q * (u[3] - u[4]))
    return fma(G0, u[0], even_p + even_q), middle, fma(QQ, even_q, fma(PP, even_p, u[5]))


# Two-dimensional transforms: rows into the 6x6 vectors at `work`, then columns out of them.


@inline
def _load6(source: Address, step: int) -> Vectors:
    return (
        load(source),
        load(source + step),
        load(source + 2 * step),
        load(source + 3 * step),
        load(source + 4 * step),
        load(source + 5 * step),
    )


@inline
def _store_all(target: Address, step: int, values: Vectors) -> None:
    for i in range(len(values)):
        store(target + i * step, values[i])


@inline
def _work_column(work: Address, column: int) -> Vectors:
    return _load6(work + column * LANES, 6 * LANES)


@inline
def _pixel(job: Job, line: Address, stride: int, x: int) -> Vector:
    return load(line + x * stride) if 0 <= x < job.width else splat(0)


@inline
def _four_pixels(job: Job, line: Address, stride: int, x: int) -> Vectors:
    step = job.dilation
    return (
        _pixel(job, line, stride, x),
        _pixel(job, line, stride, x + step),
        _pixel(job, line, stride, x + 2 * step),
        _pixel(job, line, stride, x + 3 * step),
    )


@routine
def _transform_inputs(
    job: Job, groups: np.ndarray, tiles: np.ndarray, target: Address, point: int, work: Address
) -> None:
    """B' x B of each tile with its border, as [point][tile][channel]."""
    step = job.dilation
    for tile in range(len(tiles)):
        image, top, left = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2]
        for group in range(len(groups)):
            first, stride = address(groups[group, 0]), groups[group, 1]
            for i in range(6):
                y = top + (i - 1) * step
                if 0 <= y < job.height:
                    line = first + (image * job.height + y) * job.width * stride
                    before = _pixel(job, line, stride, left - step)
                    after = _pixel(job, line, stride, left + 4 * step)
                    a, b, c, d = _four_pixels(job, line, stride, left)
                    _store_all(work + i * 6 * LANES, LANES, _times_bt((before, a, b, c, d, after)))
                else:
                    _clear_work_row(work, i)
            out = target + tile * job.row + group * LANES
            for j in range(6):
                _store_all(out + j * point, 6 * point, _times_bt(_work_column(work, j)))


@inline
def _clear_work_row(work: Address, row: int) -> None:
    for j in range(6):
        store(work + (row * 6 + j) * LANES, 0)


@routine
def _transform_partners(
    job: Job, groups: np.ndarray, tiles: np.ndarray, target: Address, point: int, work: Address
) -> None:
    """A x A' of each tile of the forward pass's input, as [point][tile][channel of the panel]."""
    for tile in range(len(tiles)):
        image, top, left = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2]
        for group in range(len(groups)):
            first, stride = address(groups[group, 0]), groups[group, 1]
            for i in range(4):
                y = top + i * job.dilation
                if y < job.height:
                    line = first + (image * job.height + y) * job.width * stride
                    row = _times_a(_four_pixels(job, line, stride, left))
                    _store_all(work + i * 6 * LANES, LANES, row)
                else:
                    _clear_work_row(work, i)
            out = target + (tile * len(groups) + group) * LANES
            for j in range(6):
                _store_all(out + j * point, 6 * point, _times_a(_work_column(work, j)))


@routine
def _write_outputs(
    job: Job,
    groups: np.ndarray,
    tiles: np.ndarray,
    source: Address,
    point: int,
    work: Address,
    affine: Address,
    floor: float,
) -> None:
    """max(scale * A' m A + shift, floor) of each tile, as far as it lies inside the maps."""
    for tile in range(len(tiles)):
        image, top, left = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2]
        for group in range(len(groups)):
            first, stride = address(groups[group, 0]), groups[group, 1]
            products = source + (tile * len(groups) + group) * LANES
            for j in range(6):
                column = _times_at(_load6(products + j * point, 6 * point))
                _store_all(work + j * LANES, 6 * LANES, column)
            scale, shift = load(affine + group * LANES), load(affine + job.outputs + group * LANES)
            for i in range(4):
                y = top + i * job.dilation
                if y < job.height:
                    line = first + (image * job.height + y) * job.width * stride
                    row = _times_at(_load6(work + i * 6 * LANES, LANES))
                    for j in range(4):
                        x = left + j * job.dilation
                        if x < job.width:
                            store(line + x * stride, maximum(fma(row[j], scale, shift), floor))


@inline
def _filter_row(
    job: Job, filters: Address, channel: int, output: int, row: int
) -> tuple[Address, int, int]:
    """Where a filter's row starts, the step to its next tap, and that to the next output's."""
    if job.backward:
        return filters + (channel * job.outputs + output) * 9 + (8 - 3 * row), -1, 9
    return filters + (output * job.inputs + channel) * 9 + 3 * row, 1, 9 * job.inputs


@inline
def _fetch_filters(job: Job, filters: Address, channel: int, output: int) -> None:
    """Requests LANES consecutive filters that the loop over channels will soon reach."""
    if job.backward:
        first = (channel + 4) * job.outputs + output
    else:
        first = (output + channel % LANES) * job.inputs + (channel // LANES + 1) * LANES
    for line in range(9):
        prefetch(filters + (first * 9 + line * LANES))


@routine
def _transform_filters(
    job: Job, filters: Address, first_output: int, target: Address, point: int, work: Address
) -> None:
    """G w G' of one panel's filters, as [point][input channel][channel of the panel]."""
    for channel in range(job.inputs):
        for lane in range(0, job.panel, LANES):
            _fetch_filters(job, filters, channel, first_output + lane)
            for i in range(3):
                tap, step, stride = _filter_row(job, filters, channel, first_output + lane, i)
                row = (
                    gather(tap, stride),
                    gather(tap + step, stride),
                    gather(tap + 2 * step, stride),
                )
                _store_all(work + i * 6 * LANES, LANES, _times_g(row))
            out = target + channel * job.panel + lane
            for j in range(6):
                _store_all(out + j * point, 6 * point, _times_g(_work_column(work, j)))


@routine
def _write_filters(
    job: Job,
    filters: Address,
    first_output: int,
    source: Address,
    point: int,
    work: Address,
    add: bool,
) -> None:
    """G' u G of one panel's transformed gradients, into or onto `filters`."""
    for channel in range(job.inputs):
        for lane in range(0, job.panel, LANES):
            _fetch_filters(job, filters, channel, first_output + lane)
            sums = source + channel * job.panel + lane
            for j in range(6):
                _store_all(
                    work + j * LANES, 6 * LANES, _times_gt(_load6(sums + j * point, 6 * point))
                )
            for i in range(3):
                tap, step, stride = _filter_row(job, filters, channel, first_output + lane, i)
                row = _times_gt(_load6(work + i * 6 * LANES, LANES))
                for j in range(3):
                    earlier = gather(tap + j * step, stride) if add else splat(0)
                    scatter(tap + j * step, stride, earlier + row[j])


@routine
def _fetch_ahead(job: Job, groups: np.ndarray, tiles: np.ndarray, point: int, lower: int) -> None:
    """Requests one point's share of the tiles' pixels, so that memory works during the products."""
    for row in range(4 * len(tiles) * point // POINTS, 4 * len(tiles) * (point + 1) // POINTS):
        image, top, left = tiles[row // 4, 0], tiles[row // 4, 1], tiles[row // 4, 2]
        pixel = (image * job.height + top + (row % 4 + lower) * job.dilation) * job.width + left
        for group in range(len(groups)):
            first, stride = address(groups[group, 0]), groups[group, 1]
            for j in range(4):
                prefetch(first + (pixel + j * job.dilation) * stride)


@kernel
def _convolve(
    job: Job,
    steps: tuple[int, int, int],
    tiles: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
    partners: np.ndarray,
    filters: np.ndarray,
    gradients: np.ndarray,
    affine: np.ndarray,
    floor: float,
    scratch: np.ndarray,
) -> None:
    """`inputs`, `outputs` and `partners` are tables from `_groups`, and the last two may be empty.

    Partners are the forward pass's inputs. With them, each share of the tiles writes its own
    gradient of the filters into `gradients`.
    """
    for part in prange(len(scratch)):
        tile_part, panel_part = divmod(np.int64(part), job.panel_parts)
        start = len(tiles) * tile_part // job.tile_parts
        stop = len(tiles) * (tile_part + 1) // job.tile_parts
        gradient = address(gradients) + tile_part * filters.size
        _convolve_part(
            job,
            steps,
            tiles[start:stop],
            panel_part,
            inputs,
            outputs,
            partners,
            address(filters),
            gradient,
            address(affine),
            floor,
            address(scratch[part]),
        )


@routine
def _convolve_part(
    job: Job,
    steps: tuple[int, int, int],
    tiles: np.ndarray,
    panel_part: int,
    inputs: np.ndarray,
    outputs: np.ndarray,
    partners: np.ndarray,
    filters: Address,
    gradient: Address,
    affine: Address,
    floor: float,
    work: Address,
) -> None:
    """One thread's share. v, u and m are the transformed inputs, filters and products."""
    v_point, u_point, m_point = steps
    v = work + POINTS * LANES
    m = v + POINTS * v_point
    panels = job.outputs // job.panel
    for start in range(0, len(tiles), job.block):
        block = tiles[start : start + job.block]
        following = tiles[start + job.block : start + 2 * job.block]
        carried = job.resident != 0 and start > 0  # u and du are there from the last block.
        _transform_inputs(job, inputs, block, v, v_point, work)
        for panel in range(panel_part, panels, job.panel_parts):
            first = panel * job.panel
            low, high = first // LANES, (first + job.panel) // LANES
            u = m + POINTS * (m_point + job.resident * panel * u_point)
            # Each panel prefetches its share of the following block's channels.
            coming = inputs[len(inputs) * panel // panels : len(inputs) * (panel + 1) // panels]
            if len(outputs):
                if not carried:
                    _transform_filters(job, filters, first, u, u_point, work)
                shape = len(block), job.inputs, job.panel
                for p in range(POINTS):
                    _fetch_ahead(job, outputs[low:high], block, p, 0)
                    _fetch_ahead(job, partners[low:high], block, p, 0)
                    if not len(partners):
                        _fetch_ahead(job, coming, following, p, 1)
                    a, b, c = v + p * v_point, u + p * u_point, m + p * m_point
                    matrix_product(a, job.row, 1, b, c, shape, False)
                _write_outputs(
                    job, outputs[low:high], block, m, m_point, work, affine + first, floor
                )
            if len(partners):
                du = u + job.resident * panels * POINTS * u_point
                _transform_partners(job, partners[low:high], block, m, m_point, work)
                shape = job.inputs, len(block), job.panel
                for p in range(POINTS):
                    _fetch_ahead(job, coming, following, p, 1)
                    a, b, c = v + p * v_point, m + p * m_point, du + p * u_point
                    matrix_product(a, 1, job.row, b, c, shape, carried)
                if not job.resident or start + job.block >= len(tiles):
                    add = not job.resident and start > 0
                    _write_filters(job, gradient, first, du, u_point, work, add)


@lru_cache(maxsize=64)
def _tiles(images: int, height: int, width: int, dilation: int) -> np.ndarray:
    """(image, top, left) of each tile. A dilated tile takes every `dilation`th pixel."""
    tops, lefts = (np.flatnonzero(np.arange(n) // dilation % 4 == 0) for n in (height, width))
    grid = np.meshgrid(np.arange(images), tops, lefts, indexing="ij")
    return np.stack(grid, axis=-1).reshape(-1, 3).astype(np.int32)


@lru_cache(maxsize=512)
def _plan(
    shape: tuple[int, ...], outputs: int, dilation: int, backward: bool, threads: int
) -> tuple[Job, tuple[int, int, int], int]:
    """The job, the floats between two points of v, u and m, and a thread's scratch floats."""
    images, height, width, inputs = shape
    tiles = len(_tiles(images, height, width, dilation))
    panel = BLOCK_COLUMNS if outputs % BLOCK_COLUMNS == 0 else LANES
    panels = outputs // panel
    resident = inputs * outputs <= _RESIDENT_FILTERS
    # Every thread transforms whatever is not divided, so divide the larger of tiles and filters.
    panel_parts = min(threads, panels) if not resident and tiles < 2 * outputs else 1
    tile_parts = max(1, min(threads // panel_parts, tiles // BLOCK_ROWS))
    share = math.ceil(tiles / tile_parts)
    limit = max(24, 1536 // max(inputs, panel)) if resident else _TILES_PER_FILTER_TRANSFORM
    block = runtime.round_up(math.ceil(share / math.ceil(share / limit)), BLOCK_ROWS)  # Even sizes.
    # Odd numbers of cache lines between rows and between points avoid conflicts in the cache.
    row = inputs | LANES if inputs > 64 else inputs
    steps = (block * row) | LANES, (inputs * panel) | LANES, (block * panel) | LANES
    kept = panels * (1 + backward) if resident else 1
    floats = POINTS * (LANES + steps[0] + kept * steps[1] + steps[2])
    sizes = height, width, dilation, inputs, outputs, panel, block, row
    return Job(*sizes, int(resident), tile_parts, panel_parts, int(backward)), steps, floats


def _groups(maps: Sequence[np.ndarray]) -> np.ndarray:
    """Address and pixel stride of each LANES channels, which spares concatenating the maps."""
    table = []
    for array in maps:
        first, channels = runtime.pointer(array), array.shape[3]
        table += [(first + 4 * lane, channels) for lane in range(0, channels, LANES)]
    return np.array(table, np.int64).reshape(-1, 2)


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
    job, steps, floats = _plan((*size, depth), width, dilation, backward, runtime.threads())
    parts = job.tile_parts * job.panel_parts
    gradients = runtime.empty(job.tile_parts if partners else 0, *filters.shape)
    tables = _tiles(*size, dilation), _groups(inputs), _groups(outputs), _groups(partners)
    scratch = runtime.scratch(parts * floats).reshape(parts, floats)
    _convolve(job, steps, *tables, filters, gradients, affine, floor, scratch)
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
