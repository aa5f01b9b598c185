"""Sharpens a coarse mask at the photo's own resolution, and cleans the colours of its rim.

Near the outline a pixel is a mixture, alpha F + (1 - alpha) B, of the nearby subject's colour and
the nearby background's. Where those differ, the pixel's colour tells its alpha. Where they are
alike or uneven, the model's probability stands.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from ppseg_repro.inference.tiles import Floats

Bytes = NDArray[np.uint8]

_SURE = 0.05
"""A probability this near to 0 or 1 is taken as that."""
_REACHES = (1.5, 5, 20)
"""How far colours are gathered from, in the model's pixels. The nearest that has any prevails."""
_NOISE = 6.0
"""The grey levels by which even a plain surface varies."""
_CAUTION = 2.0
"""How much the colours' unevenness counts against their difference."""
_STEEPNESS = 2.0
_PIXELS_AT_ONCE = 1_000_000


def matte(photo: Bytes, probability: Floats, seen_size: Sequence[int]) -> tuple[Bytes, Floats]:
    """The subject's H×W×3 colours and H×W alpha, for a model that saw the photo at `seen_size`."""
    height, width = probability.shape
    shrink = min(1, math.sqrt(math.prod(seen_size) / probability.size))
    size = max(1, round(width * shrink)), max(1, round(height * shrink))
    small, coarse = (
        cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in (photo, probability)
    )
    sure = [_eroded(coarse > 1 - _SURE), _eroded(coarse < _SURE)]
    colours, alpha = photo.copy(), _steepened(probability)
    if not all(each.any() for each in sure):
        return colours, alpha
    subject, background = (_surroundings(small, each) for each in sure)
    unsure = cv2.resize(np.uint8(~(sure[0] | sure[1])) * 255, (width, height)) > 127
    rim = np.flatnonzero(unsure)
    for places in np.split(rim, range(_PIXELS_AT_ONCE, len(rim), _PIXELS_AT_ONCE)):
        at = np.divmod(places, width)
        spots = [
            (each + 0.5) * new / old - 0.5
            for each, new, old in zip(at, size[::-1], (height, width), strict=True)
        ]
        colours[at], alpha[at] = _unmixed(
            photo[at], alpha[at], _sampled(subject, spots), _sampled(background, spots)
        )
    return colours, alpha


def _eroded(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


def _steepened(probability: Floats) -> Floats:
    """Doubt about what the subject is should not show as a veil."""
    alpha = (probability - np.float32(0.5)) * np.float32(_STEEPNESS)
    alpha += 0.5
    return np.clip(alpha, 0, 1, out=alpha)


def _surroundings(photo: Bytes, region: NDArray[np.bool_]) -> Floats:
    """H×W×4: the mean colour of the region's nearest pixels, and their variance."""
    colours = photo.astype(np.float32)
    moments = np.dstack([colours, (colours**2).sum(axis=2), np.ones(region.shape, np.float32)])
    moments *= region[..., None]
    total = 1e-6 * moments.mean(axis=(0, 1), keepdims=True)
    for rank, reach in enumerate(_REACHES):
        total = total + 0.03**rank * cv2.GaussianBlur(moments, (0, 0), reach)
    means = total[..., :4] / total[..., 4:]
    means[..., 3] = np.maximum(means[..., 3] - (means[..., :3] ** 2).sum(axis=2), 0)
    return means


def _sampled(maps: Floats, spots: list[NDArray[np.floating]]) -> Floats:
    return np.stack(
        [map_coordinates(maps[..., i], spots, order=1, mode="nearest") for i in range(4)], axis=1
    )


def _unmixed(
    pixels: Bytes, prior: Floats, subject: Floats, background: Floats
) -> tuple[Bytes, Floats]:
    """Least squares for alpha, held to `prior`; then the least change that explains each pixel."""
    front, back = subject[:, :3], background[:, :3]
    doubt = _CAUTION * (subject[:, 3] + background[:, 3]) + 3 * _NOISE**2
    evidence, contrast = ((pixels - back) * (front - back)).sum(1), ((front - back) ** 2).sum(1)
    alpha = np.clip((evidence + doubt * prior) / (contrast + doubt), 0, 1)
    alpha = np.clip((alpha - _SURE) / (1 - 2 * _SURE), 0, 1)[:, None]
    unexplained = pixels - (alpha * front + (1 - alpha) * back)
    colours = front + unexplained * alpha / (alpha**2 + (1 - alpha) ** 2)
    return np.clip(np.rint(colours), 0, 255).astype(np.uint8), alpha[:, 0]
