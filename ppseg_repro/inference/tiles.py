"""Runs a model over a large image in overlapping tiles, blended so that no seam shows."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError

Floats = NDArray[np.float32]

WHOLE_PIXELS = 1_200_000
"""Images up to this size run whole."""
TILE = 1024
MAX_SCORES = 400_000_000
"""The most classes times pixels, which take 1.6 GB."""
_MARGIN = 64
"""A tile's outer pixels lack context and get no weight."""
_RAMP = 128
"""The width over which one tile fades into the next."""


def run_tiled(run: Callable[[Floats], Floats], image: Floats, tile: int = TILE) -> Floats:
    """Apply `run`, which maps N×channels×H×W to N×classes×H×W, to images of any size.

    `tile` is a multiple of 32, from 384 up.
    """
    height, width = image.shape[2:]
    if height * width <= WHOLE_PIXELS * (tile / TILE) ** 2:
        return run(image)
    blended = None
    for rows, row_weights in _spans(height, tile):
        for columns, column_weights in _spans(width, tile):
            scores = run(image[..., rows, columns])
            if blended is None:
                blended = empty_scores(len(scores) * scores.shape[1], height, width)
                blended = blended.reshape(*scores.shape[:2], height, width)
            blended[..., rows, columns] += scores * np.outer(row_weights, column_weights)
    assert blended is not None
    return np.clip(blended, 0, 1, out=blended)


def empty_scores(classes: int, height: int, width: int) -> Floats:
    """Zeros, classes×H×W."""
    if classes * height * width > MAX_SCORES:
        raise UserError(
            f"{width}×{height} pixels in {classes} classes are past the limit of "
            f"{MAX_SCORES // 10**6} million probabilities. Shrink the photo."
        )
    return np.zeros((classes, height, width), np.float32)


def _spans(length: int, tile: int) -> Iterator[tuple[slice, Floats]]:
    """Tiles along one axis, with weights that sum to 1 at every pixel.

    Starts are multiples of 32 or more, so pooling sees the same grid as on the whole image.
    """
    overlap = 2 * _MARGIN + _RAMP
    rise = np.clip((np.arange(overlap, dtype=np.float32) - _MARGIN + 0.5) / _RAMP, 0, 1)
    for start in range(0, max(length - overlap, 1), tile - overlap):
        stop = min(start + tile, length)
        weights = np.ones(stop - start, np.float32)
        if start > 0:
            weights[:overlap] *= rise
        if stop < length:
            weights[-overlap:] *= 1 - rise
        yield slice(start, stop), weights
