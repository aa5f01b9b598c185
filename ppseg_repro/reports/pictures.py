"""Pictures of a prediction: class colours, overlays and cut-outs."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FIRST_COLOURS = [(0, 0, 0), (0, 255, 64), (255, 48, 48), (48, 128, 255), (255, 224, 0)]


@cache
def class_colours() -> NDArray[np.uint8]:
    """256×3: a fixed colour for each class index, with a black background."""
    colours = np.random.default_rng(0).integers(64, 256, (256, 3), np.uint8)
    colours[: len(_FIRST_COLOURS)] = _FIRST_COLOURS
    return colours


def truth_picture(label: NDArray[Any], num_classes: int) -> NDArray[np.uint8]:
    """Class colours or, for two classes, H×W grey: the share of annotators who marked a pixel."""
    if num_classes > 2:
        return class_colours()[label]
    annotators = (label == 1).reshape(-1, *label.shape[-2:])
    return quantise(annotators.mean(axis=0))


def overlay(photo: NDArray[np.uint8], classes: NDArray[Any]) -> NDArray[np.uint8]:
    """The photo, tinted wherever the mask is set or the class is not 0."""
    picture, marked = photo.copy(), classes != 0
    picture[marked] = photo[marked] // 2 + class_colours()[classes[marked].astype(np.uint8)] // 2
    return picture


def cut_out(photo: NDArray[np.uint8], opacity: NDArray[Any]) -> NDArray[np.uint8]:
    """The photo as RGBA, with `opacity` in [0, 1] as its alpha."""
    return np.dstack([photo, quantise(opacity)])


def quantise(values: NDArray[Any], bits: int = 8) -> NDArray[Any]:
    """Values in [0, 1] as 8- or 16-bit grey levels."""
    return np.rint(values * np.float32(2**bits - 1)).astype(f"uint{bits}")
