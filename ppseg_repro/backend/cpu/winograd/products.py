"""Takes blocks of tiles through transform, product and inverse, on all threads."""

import numpy as np
from numba import prange

from ppseg_repro.backend.cpu.simd import LANES, Address, address, kernel, matrix_product, routine
from ppseg_repro.backend.cpu.winograd.filters import transform_filters, write_filter_gradients
from ppseg_repro.backend.cpu.winograd.layout import POINTS, Job, Spacing
from ppseg_repro.backend.cpu.winograd.tiles import (
    fetch_ahead,
    transform_inputs,
    transform_partners,
    write_outputs,
)


@kernel
def convolve(
    job: Job,
    spacing: Spacing,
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
    """`inputs`, `outputs` and `partners` are `channel_groups`, and the last two may be empty.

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
            spacing,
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
    spacing: Spacing,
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
    """One thread's share. Its scratch memory holds `work`, then the transformed data."""
    tile_points = work + POINTS * LANES
    products = tile_points + POINTS * spacing.inputs
    panels = job.outputs // job.panel
    for start in range(0, len(tiles), job.block):
        block = tiles[start : start + job.block]
        following = tiles[start + job.block : start + 2 * job.block]
        # Whether the filters and their sums are there from the last block.
        carried = job.resident != 0 and start > 0
        transform_inputs(job, inputs, block, tile_points, spacing.inputs, work)
        for panel in range(panel_part, panels, job.panel_parts):
            first = panel * job.panel
            low, high = first // LANES, (first + job.panel) // LANES
            filter_points = products + POINTS * (
                spacing.products + job.resident * panel * spacing.filters
            )
            # Each panel prefetches its share of the following block's channels.
            coming = inputs[len(inputs) * panel // panels : len(inputs) * (panel + 1) // panels]
            if len(outputs):
                if not carried:
                    transform_filters(job, filters, first, filter_points, spacing.filters, work)
                shape = len(block), job.inputs, job.panel
                for point in range(POINTS):
                    fetch_ahead(job, outputs[low:high], block, point, 0)
                    fetch_ahead(job, partners[low:high], block, point, 0)
                    if not len(partners):
                        fetch_ahead(job, coming, following, point, 1)
                    left = tile_points + point * spacing.inputs
                    right = filter_points + point * spacing.filters
                    result = products + point * spacing.products
                    matrix_product(left, job.row, 1, right, result, shape, False)
                write_outputs(
                    job,
                    outputs[low:high],
                    block,
                    products,
                    spacing.products,
                    work,
                    affine + first,
                    floor,
                )
            if len(partners):
                gradient_sums = filter_points + job.resident * panels * POINTS * spacing.filters
                transform_partners(job, partners[low:high], block, products, spacing.products, work)
                shape = job.inputs, len(block), job.panel
                for point in range(POINTS):
                    fetch_ahead(job, coming, following, point, 1)
                    left = tile_points + point * spacing.inputs
                    right = products + point * spacing.products
                    result = gradient_sums + point * spacing.filters
                    matrix_product(left, 1, job.row, right, result, shape, carried)
                if not job.resident or start + job.block >= len(tiles):
                    add = not job.resident and start > 0
                    write_filter_gradients(
                        job, gradient, first, gradient_sums, spacing.filters, work, add
                    )
