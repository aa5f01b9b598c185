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

from ppseg_repro.inference.tiles import Floats

Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]

_SURE = 0.05
"""A probability this near to 0 or 1 is taken as that."""
_RIM, _FADE = 1.5, 0.15
"""The rim is where the mask, blurred by this many of the model's pixels, is not sure."""
_REACHES = (1.5, 5, 20)
"""How far colours are gathered from, in the model's pixels. The nearest that has any prevails."""
_NOISE = 6.0
"""The grey levels by which even a plain surface varies."""
_CAUTION = 6.0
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
    inside = _without_doubtful_parts(coarse > 0.5, coarse > 1 - _SURE)
    inside = ~_without_doubtful_parts(~inside, coarse < _SURE)
    sure = [_eroded(inside & (coarse > 1 - _SURE)), _eroded(~inside & (coarse < _SURE))]
    if not all(each.any() for each in sure):
        return photo, _steepened(probability)
    subject, background = (_surroundings(small, each) for each in sure)
    depth = cv2.resize(cv2.GaussianBlur(inside.astype(np.float32), (0, 0), _RIM), (width, height))
    colours, alpha = photo.copy(), (depth > 0.5).astype(np.float32)
    rim = np.flatnonzero((depth > _SURE) & (depth < 1 - _SURE))
    for places in np.split(rim, range(_PIXELS_AT_ONCE, len(rim), _PIXELS_AT_ONCE)):
        at = np.divmod(places, width)
        spots = [
            (each + 0.5) * new / old - 0.5
            for each, new, old in zip(at, size[::-1], (height, width), strict=True)
        ]
        around = _sampled(subject, spots), _sampled(background, spots)
        found = _alpha(photo[at], _steepened(probability[at]), *around)
        # Towards the rim's two ends, alpha is led to 0 and to 1.
        bounds = 1 - (1 - _SURE - depth[at]) / _FADE, (depth[at] - _SURE) / _FADE
        alpha[at] = np.clip(found, *bounds)
        colours[at] = _unmixed(photo[at], alpha[at][:, None], *(each[:, :3] for each in around))
    return colours, alpha


def _without_doubtful_parts(region: Mask, sure: Mask) -> Mask:
    """Drops specks, or holes: the parts that have no sure pixel, unless none has."""
    _, parts = cv2.connectedComponents(region.view(np.uint8))
    return np.isin(parts, parts[sure & region]) if (sure & region).any() else region


def _eroded(mask: Mask) -> Mask:
    return cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


def _steepened(probability: Floats) -> Floats:
    """Doubt about what the subject is should not show as a veil."""
    alpha = (probability - np.float32(0.5)) * np.float32(_STEEPNESS)
    alpha += 0.5
    return np.clip(alpha, 0, 1, out=alpha)


def _surroundings(photo: Bytes, region: Mask) -> Floats:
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
    from scipy.ndimage import map_coordinates  # Slow to import, and only cut-outs need it.

    return np.stack(
        [map_coordinates(maps[..., i], spots, order=1, mode="nearest") for i in range(4)], axis=1
    )


def _alpha(pixels: Bytes, prior: Floats, subject: Floats, background: Floats) -> Floats:
    """By least squares, held to `prior`."""
    front, back = subject[:, :3], background[:, :3]
    doubt = _CAUTION * (subject[:, 3] + background[:, 3]) + 3 * _NOISE**2
    evidence, contrast = ((pixels - back) * (front - back)).sum(1), ((front - back) ** 2).sum(1)
    alpha = (evidence + doubt * prior) / (contrast + doubt)
    return np.clip((alpha - _SURE) / (1 - 2 * _SURE), 0, 1)


def _unmixed(pixels: Bytes, alpha: Floats, front: Floats, back: Floats) -> Bytes:
    """The subject's colours, after the least change to both sides that explains each pixel."""
    unexplained = pixels - (alpha * front + (1 - alpha) * back)
    colours = front + unexplained * alpha / (alpha**2 + (1 - alpha) ** 2)
    return np.clip(np.rint(colours), 0, 255).astype(np.uint8)
