"""Runs a model over a large image in overlapping tiles, blended so that no seam shows."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError

Floats = NDArray[np.float32]

WHOLE_PIXELS = 1_200_000
"""Images up to this size run whole."""
TILE = 1024
MAX_SCORES = 400_000_000
"""The most classes times pixels, which take 1.6 GB."""
_VOLUME_TILE = 112
"""With 128, a scan of 512×512×300 can take more than 4 GB."""
_MARGINS = {2: 64, 3: 8}
"""A tile's outer pixels lack context and get no weight. Tiles fade over twice as many."""


def run_tiled(run: Callable[[Floats], Floats], image: Floats, tile: int = TILE) -> Floats:
    """Apply `run`, which maps N×channels×H×W to N×classes×H×W, to images or volumes of any size.

    A photo's `tile` is a multiple of 32, from 384 up.
    """
    size = image.shape[2:]
    tile = tile if len(size) == 2 else _VOLUME_TILE
    if math.prod(size) <= WHOLE_PIXELS / TILE**2 * tile ** len(size):
        return run(image)
    blended = None
    for spans in itertools.product(*(_spans(side, tile, _MARGINS[len(size)]) for side in size)):
        box, weights = zip(*spans, strict=True)
        scores = run(image[(..., *box)])
        if blended is None:
            blended = empty_scores(len(scores) * scores.shape[1], *size)
            blended = blended.reshape(*scores.shape[:2], *size)
        blended[(..., *box)] += scores * reduce(np.multiply.outer, weights)
    assert blended is not None
    return np.clip(blended, 0, 1, out=blended)


def empty_scores(classes: int, *size: int) -> Floats:
    """Zeros, classes×H×W or classes×D×H×W."""
    if classes * math.prod(size) > MAX_SCORES:
        fix = (
            "Shrink the photo." if len(size) == 2 else "Crop the scan, or train at a wider spacing."
        )
        raise UserError(
            f"{'×'.join(map(str, size[::-1]))} pixels in {classes} classes are past the limit of "
            f"{MAX_SCORES // 10**6} million probabilities. {fix}"
        )
    return np.zeros((classes, *size), np.float32)


def _spans(length: int, tile: int, margin: int) -> Iterator[tuple[slice, Floats]]:
    """Tiles along one axis, with weights that sum to 1 at every pixel.

    Starts are multiples of 32 (of 16 in a volume), so pooling sees the whole image's grid.
    """
    overlap = 4 * margin
    rise = np.clip((np.arange(overlap, dtype=np.float32) - margin + 0.5) / (2 * margin), 0, 1)
    for start in range(0, max(length - overlap, 1), tile - overlap):
        stop = min(start + tile, length)
        weights = np.ones(stop - start, np.float32)
        if start > 0:
            weights[:overlap] *= rise
        if stop < length:
            weights[-overlap:] *= 1 - rise
        yield slice(start, stop), weights
