"""The benchmark's settings, and the largest job that it takes on."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.metrics.edges import nms

MAX_THRESHOLDS = 1000
MAX_DIST = 0.1
MAX_PIXELS = 9_000_000
"""With up to 100 thresholds; more of them lower it in proportion."""
MAX_RADIUS = 100
MAX_PAIRS = 100_000_000
"""For one annotator: boundary pixels times the pixels within tolerance of each."""

_SIXTEEN_BIT_WHITE = 65535  # A multiple of 255, so its levels include the 8-bit ones.


@dataclass(frozen=True)
class EdgeProtocol:
    """Every setting that moves the scores."""

    nms: bool = True
    max_dist: float = 0.0075
    thresholds: int = 99

    def __post_init__(self) -> None:
        if not (isinstance(self.max_dist, Real) and 0 < self.max_dist <= MAX_DIST):
            raise UserError(
                f"max_dist is {self.max_dist!r}, but must be above 0 and at most {MAX_DIST}: it "
                "is a share of the image's diagonal (BSDS500 uses 0.0075, NYUD 0.011)."
            )
        if not (isinstance(self.thresholds, Integral) and 1 <= self.thresholds <= MAX_THRESHOLDS):
            raise UserError(
                f"thresholds is {self.thresholds!r}, but must be a whole number "
                f"from 1 to {MAX_THRESHOLDS}."
            )

    def radius(self, shape: tuple[int, ...]) -> float:
        """The tolerance in pixels for an H×W image."""
        return self.max_dist * math.hypot(*shape)

    def describe(self) -> dict[str, Any]:
        return {
            "nms": nms.SETTINGS if self.nms else False,
            "max_dist": self.max_dist,
            "thresholds": self.thresholds,
        }

    def check_size(self, truth: NDArray[np.bool_], name: object) -> None:
        """Refuse annotators×H×W truth that would take too long, or too much memory, to match."""
        _, height, width = truth.shape
        most_pixels = MAX_PIXELS * min(100 / self.thresholds, 1)
        if height * width > most_pixels:
            raise UserError(
                f"{name} is {width}×{height} pixels, past the edge benchmark's limit of "
                f"{most_pixels / 1e6:.2g} megapixels at {self.thresholds} thresholds. "
                "Score at a smaller size."
            )
        radius = self.radius((height, width))
        pixels = max(np.count_nonzero(annotation) for annotation in truth)
        if radius > MAX_RADIUS or pixels * math.pi * radius**2 > MAX_PAIRS:
            raise UserError(
                f"{name} has {pixels:,} boundary pixels and a tolerance of {radius:.0f} pixels, "
                f"past the limits of {MAX_PAIRS / 1e6:g} million possible matches and a tolerance "
                f"of {MAX_RADIUS}. Lower --max_dist or score at a smaller size; truth must be "
                "thin lines, not regions."
            )


def even_thresholds(count: int) -> NDArray[np.float64]:
    """1/(count+1) to count/(count+1), rounded in the last digit as MATLAB's `linspace` does."""
    first = 1 / (count + 1)
    thresholds = first + np.arange(count) * ((1 - first) - first) / max(count - 1, 1)
    thresholds[-1] = 1 - first
    return thresholds


def settle_ties(thresholds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Move each threshold that falls on a grey level, as 0.2 does on 51/255, just off it.

    The level then lands on the side where MATLAB has it, even if it was stored in single
    precision or inverted, either of which changes its last digits.
    """
    levels = np.rint(thresholds * _SIXTEEN_BIT_WHITE) / _SIXTEEN_BIT_WHITE
    nudges = np.where(levels >= thresholds, -1e-7, 1e-7)
    return np.where(np.abs(levels - thresholds) < 1e-12, thresholds + nudges, thresholds)
