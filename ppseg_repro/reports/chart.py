"""One curve in the unit square, drawn with Pillow.

Importing Matplotlib alone takes longer than scoring a whole set of masks.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ppseg_repro.io.atomic import atomic_path

_SIZE = 640
_LEFT, _TOP, _SIDE = 68, 40, 544
_SMOOTHING = 2
"""Pillow's lines are jagged, so the curve is drawn this many times larger and then reduced."""
# The picture is drawn in grey and shown through a palette, which encodes far faster than RGB.
_INK = np.array([18, 52, 110])
_PALETTE = np.linspace(_INK, 255, 256).astype(np.uint8).tobytes()


def font(size: int = 15) -> Any:
    return ImageFont.load_default(size)


def plot_curve(
    path: Path,
    curve: tuple[NDArray[Any], NDArray[Any]],
    labels: tuple[str, str],
    title: str,
    dot: tuple[float, float],
) -> None:
    """Draw the curve's (x, y) under the axes' `labels`, and mark one point."""
    picture = _axes().copy()
    picture.paste(0, mask=_curve_mask(np.column_stack(curve), np.array(dot)))
    draw, middle = ImageDraw.Draw(picture), _SIDE // 2
    draw.text((_LEFT + middle, _TOP // 2), title, 0, font(17), anchor="mm")
    draw.text((_LEFT + middle, _SIZE - 16), labels[0], 0, font(), anchor="mm")
    side = Image.new("L", (_SIDE, 24), 255)
    ImageDraw.Draw(side).text((middle, 12), labels[1], 0, font(), anchor="mm")
    picture.paste(side.transpose(Image.Transpose.ROTATE_90), (4, _TOP))
    picture.putpalette(_PALETTE)
    with atomic_path(path) as temporary:
        picture.save(temporary, compress_level=1)


def _pixels(points: NDArray[Any]) -> NDArray[Any]:
    return points * (_SIDE, -_SIDE) + (_LEFT, _TOP + _SIDE)


@cache
def _axes() -> Image.Image:
    picture = Image.new("L", (_SIZE, _SIZE), 255)
    draw, small = ImageDraw.Draw(picture), font(13)
    for tick in np.linspace(0, 1, 11):
        x, y = _pixels(np.array([tick, tick])).round()
        draw.line([x, _TOP, x, _TOP + _SIDE], 232)
        draw.line([_LEFT, y, _LEFT + _SIDE, y], 232)
        draw.text((x, _TOP + _SIDE + 8), f"{tick:.1f}", 0, small, anchor="mt")
        draw.text((_LEFT - 8, y), f"{tick:.1f}", 0, small, anchor="rm")
    draw.rectangle([_LEFT, _TOP, _LEFT + _SIDE, _TOP + _SIDE], outline=130)
    return picture


def _curve_mask(points: NDArray[Any], dot: NDArray[Any]) -> Image.Image:
    mask = Image.new("L", (_SIZE * _SMOOTHING,) * 2)
    draw = ImageDraw.Draw(mask)
    path = np.rint(_pixels(points) * _SMOOTHING)
    path = path[np.diff(path, axis=0, prepend=-1).any(axis=1)]
    draw.line(path.ravel().tolist(), 255, width=2 * _SMOOTHING + 1)
    if np.isfinite(dot).all():
        centre, radius = _pixels(dot) * _SMOOTHING, 5 * _SMOOTHING
        draw.ellipse([*(centre - radius), *(centre + radius)], 255)
    return mask.reduce(_SMOOTHING)
