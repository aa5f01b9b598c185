"""How a convolution is cut into tiles, blocks, panels and threads."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ppseg_repro.backend.cpu import runtime
from ppseg_repro.backend.cpu.simd import (
    AVX512,
    BLOCK_COLUMNS,
    BLOCK_ROWS,
    LANES,
)

POINTS = 36
# Up to this many filters stay transformed in the cache while small blocks of tiles pass by. More
# are transformed a panel at a time, anew for each block, and then blocks are large.
_RESIDENT_FILTERS = 128 * 128
_TILES_PER_FILTER_TRANSFORM = 208 if AVX512 else 96


class Job(NamedTuple):
    """One pass. Backward, the inputs are the output's gradient and the outputs the input's."""

    depth: int  # the images that are one volume's slices; 1 for photos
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


class Spacing(NamedTuple):
    """Floats from one of the 36 points to the next, in each kind of transformed data."""

    inputs: int
    filters: int
    products: int


@lru_cache(maxsize=64)
def tile_corners(images: int, height: int, width: int, dilation: int) -> np.ndarray:
    """(image, top, left) of each tile. A dilated tile takes every `dilation`th pixel."""
    tops, lefts = (np.flatnonzero(np.arange(n) // dilation % 4 == 0) for n in (height, width))
    grid = np.meshgrid(np.arange(images), tops, lefts, indexing="ij")
    return np.stack(grid, axis=-1).reshape(-1, 3).astype(np.int32)


@lru_cache(maxsize=512)
def plan(
    shape: tuple[int, ...], outputs: int, dilation: int, backward: bool, threads: int
) -> tuple[Job, Spacing, int]:
    """The job, its spacing, and a thread's scratch floats."""
    volumes, depth, height, width, inputs = shape
    images = volumes * depth
    tiles = len(tile_corners(images, height, width, dilation))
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
    spacing = Spacing((block * row) | LANES, (inputs * panel) | LANES, (block * panel) | LANES)
    kept = panels * (1 + backward) if resident else 1
    floats = POINTS * (LANES + spacing.inputs + kept * spacing.filters + spacing.products)
    sizes = depth, height, width, dilation, inputs, outputs, panel, block, row
    return Job(*sizes, int(resident), tile_parts, panel_parts, int(backward)), spacing, floats


def channel_groups(maps: Sequence[np.ndarray], shifts: Sequence[int] = (0,)) -> np.ndarray:
    """Address, pixel stride and shift of each LANES channels, which spares joining the maps.

    All maps are listed once for each shift: the number of slices by which they are read ahead.
    """
    table = []
    for shift in shifts:
        for array in maps:
            first, channels = runtime.pointer(array), array.shape[-1]
            table += [(first + 4 * lane, channels, shift) for lane in range(0, channels, LANES)]
    return np.array(table, np.int64).reshape(-1, 3)
