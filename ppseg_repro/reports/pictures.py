"""Pictures of a prediction: class colours and their legend, overlays and cut-outs."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ppseg_repro.metrics.base import Array
from ppseg_repro.reports.fonts import lettering

_FIRST_COLOURS = [(0, 0, 0), (0, 255, 64), (255, 48, 48), (48, 128, 255), (255, 224, 0)]
_FAINTEST_ALPHA = 16
"""Below this a pixel cannot be seen, yet would give the background away."""
_LEGEND_CELL = (220, 22)


@cache
def class_colours() -> NDArray[np.uint8]:
    """256×3: a fixed colour for each class index. The background is black, and ignored is grey."""
    colours = np.random.default_rng(0).integers(64, 256, (256, 3), np.uint8)
    colours[: len(_FIRST_COLOURS)], colours[-1] = _FIRST_COLOURS, 128
    return colours


def legend(names: Sequence[str], columns: int = 1) -> Image.Image:
    """Each class's colour and name, but for the background's."""
    width, height = _LEGEND_CELL
    picture = Image.new("RGB", (columns * width, -(-(len(names) - 1) // columns) * height), "white")
    for place, name in enumerate(names[1:]):
        cell, line = Image.new("RGB", _LEGEND_CELL, "white"), lettering(name)
        draw = ImageDraw.Draw(cell)
        draw.rectangle([6, 4, 20, 18], tuple(class_colours()[place + 1].tolist()))
        draw.text((26, height // 2), line.text, "black", line.pillow_font(13), anchor="lm")
        picture.paste(cell, (place % columns * width, place // columns * height))
    return picture


def truth_picture(label: Array, num_classes: int) -> NDArray[np.uint8]:
    """Class colours or, for two classes, H×W grey: the share of annotators who marked a pixel."""
    if num_classes > 2:
        return class_colours()[label]
    annotators = (label == 1).reshape(-1, *label.shape[-2:])
    return quantise(annotators.mean(axis=0))


def scores_picture(scores: Array) -> NDArray[np.uint8]:
    """Grey for H×W probabilities, and class colours for classes×H×W."""
    return quantise(scores) if scores.ndim == 2 else class_colours()[scores.argmax(axis=0)]


def overlay(photo: NDArray[np.uint8], classes: Array) -> NDArray[np.uint8]:
    """The photo, tinted wherever the mask is set or the class is not 0."""
    picture, marked = photo.copy(), classes != 0
    picture[marked] = photo[marked] // 2 + class_colours()[classes[marked].astype(np.uint8)] // 2
    return picture


def cut_out(colours: NDArray[np.uint8], opacity: Array) -> NDArray[np.uint8]:
    """H×W×C colours with `opacity` in [0, 1] as their alpha, blank where nothing can be seen."""
    picture = np.dstack([colours, quantise(opacity)])
    picture[picture[..., -1] < _FAINTEST_ALPHA] = 0
    return picture


def quantise(values: Array, bits: int = 8) -> Array:
    """Values in [0, 1] as 8- or 16-bit grey levels."""
    return np.rint(values * np.float32(2**bits - 1)).astype(f"uint{bits}")
