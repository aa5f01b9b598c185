"""Moves tiles of the maps into and out of the transformed domain."""

import numpy as np

from ppseg_repro.backend.cpu.simd import (
    LANES,
    Address,
    Vector,
    address,
    fma,
    inline,
    load,
    maximum,
    prefetch,
    routine,
    splat,
    store,
)
from ppseg_repro.backend.cpu.winograd.layout import POINTS, Job
from ppseg_repro.backend.cpu.winograd.lines import (
    Vectors,
    input_line,
    load_line,
    output_line,
    partner_line,
    store_line,
    work_column,
)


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
def transform_inputs(
    job: Job, groups: np.ndarray, tiles: np.ndarray, target: Address, point: int, work: Address
) -> None:
    """B' x B of each tile with its border, as [point][tile][channel]."""
    step = job.dilation
    for tile in range(len(tiles)):
        image, top, left = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2]
        place = image % job.depth if job.depth > 1 else 0
        for group in range(len(groups)):
            first, stride, shift = address(groups[group, 0]), groups[group, 1], groups[group, 2]
            rows = job.height if 0 <= place + shift < job.depth else 0
            for i in range(6):
                y = top + (i - 1) * step
                if 0 <= y < rows:
                    line = first + ((image + shift) * job.height + y) * job.width * stride
                    before = _pixel(job, line, stride, left - step)
                    after = _pixel(job, line, stride, left + 4 * step)
                    a, b, c, d = _four_pixels(job, line, stride, left)
                    store_line(work + i * 6 * LANES, LANES, input_line((before, a, b, c, d, after)))
                else:
                    _clear_work_row(work, i)
            out = target + tile * job.row + group * LANES
            for j in range(6):
                store_line(out + j * point, 6 * point, input_line(work_column(work, j)))


@inline
def _clear_work_row(work: Address, row: int) -> None:
    for j in range(6):
        store(work + (row * 6 + j) * LANES, 0)


@routine
def transform_partners(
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
                    row = partner_line(_four_pixels(job, line, stride, left))
                    store_line(work + i * 6 * LANES, LANES, row)
                else:
                    _clear_work_row(work, i)
            out = target + (tile * len(groups) + group) * LANES
            for j in range(6):
                store_line(out + j * point, 6 * point, partner_line(work_column(work, j)))


@routine
def write_outputs(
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
                column = output_line(load_line(products + j * point, 6 * point))
                store_line(work + j * LANES, 6 * LANES, column)
            scale, shift = load(affine + group * LANES), load(affine + job.outputs + group * LANES)
            for i in range(4):
                y = top + i * job.dilation
                if y < job.height:
                    line = first + (image * job.height + y) * job.width * stride
                    row = output_line(load_line(work + i * 6 * LANES, LANES))
                    for j in range(4):
                        x = left + j * job.dilation
                        if x < job.width:
                            store(line + x * stride, maximum(fma(row[j], scale, shift), floor))


@routine
def fetch_ahead(job: Job, groups: np.ndarray, tiles: np.ndarray, point: int, lower: int) -> None:
    """Requests one point's share of the tiles' pixels, so that memory works during the products."""
    for row in range(4 * len(tiles) * point // POINTS, 4 * len(tiles) * (point + 1) // POINTS):
        image, top, left = tiles[row // 4, 0], tiles[row // 4, 1], tiles[row // 4, 2]
        pixel = (image * job.height + top + (row % 4 + lower) * job.dilation) * job.width + left
        for group in range(len(groups)):
            first, stride = address(groups[group, 0]), groups[group, 1]
            start = pixel + groups[group, 2] * job.height * job.width
            for j in range(4):
                prefetch(first + (start + j * job.dilation) * stride)
