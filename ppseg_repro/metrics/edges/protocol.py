"""The benchmark's published settings, and the largest job that it takes on."""

import math
import re
from dataclasses import asdict, dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.yaml_files import refuse_unknown

MAX_THRESHOLDS = 1000
MAX_DIST = 0.1
MAX_PIXELS = 9_000_000
"""With up to 100 thresholds; more of them lower it in proportion."""
MAX_RADIUS = 100
MAX_PAIRS = 100_000_000
"""For one annotator: boundary pixels times the pixels within tolerance of each."""

_SIXTEEN_BIT_WHITE = 65535  # A multiple of 255, so its levels include the 8-bit ones.


ORIENTATION_RADIUS = 4
_NYUD_FRAME, _NYUD_SIZE, _NYUD_CROP = (480, 640), (425, 560), np.s_[..., 45:470, 40:600]


@dataclass(frozen=True)
class Suppression:
    """The settings of NMS in which papers differ. The defaults are HED's."""

    smoothing: bool = True
    """Whether the map is first smoothed by a triangle of radius 1."""
    radius: int = 1
    border: int = 5
    """The depth of the frame that fades."""
    margin: float = 1.01
    """A pixel survives a neighbour that is stronger by up to this factor."""

    def __post_init__(self) -> None:
        for name, lowest, highest, kind in (
            ("radius", 1, 16, Integral),
            ("border", 0, 100, Integral),
            ("margin", 1, 2, Real),
        ):
            value: Any = getattr(self, name)
            if not (isinstance(value, kind) and lowest <= value <= highest):  # type: ignore[operator]
                raise UserError(f"nms_{name} is {value!r}, but must be from {lowest} to {highest}.")

    def describe(self) -> dict[str, Any]:
        return {
            "smoothing_radius": int(self.smoothing),
            "orientation_radius": ORIENTATION_RADIUS,
            "radius": self.radius,
            "margin": self.margin,
            "faded_border": self.border,
        }


@dataclass(frozen=True)
class EdgeProtocol:
    """Every setting that moves the scores."""

    name: str = "bsds"
    """The published protocol that this is, or was changed from."""
    max_dist: float = 0.0075
    suppression: Suppression = Suppression()
    nms: bool = True
    thinning: bool = True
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

    @property
    def label(self) -> str:
        """The name, and what differs from the published protocol of that name."""
        ours, published = (each._settings() for each in (self, PROTOCOLS[self.name]))
        changes = [f"{key} {value}" for key, value in ours.items() if value != published[key]]
        return f"{self.name} with {', '.join(changes)}" if changes else self.name

    def _settings(self) -> dict[str, Any]:
        nms = {f"nms_{key}": value for key, value in asdict(self.suppression).items()}
        return {"max_dist": self.max_dist, "nms": self.nms, "thinning": self.thinning} | nms

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.label,
            "nms": self.suppression.describe() if self.nms else False,
            "thinning": self.thinning,
            "max_dist": self.max_dist,
            "thresholds": self.thresholds,
        }

    def cropped(self, maps: NDArray[Any]) -> NDArray[Any]:
        """Under NYUD's protocols, the part of its 640×480 frames that papers score."""
        is_whole_frame = self.name.startswith("nyud") and maps.shape[-2:] == _NYUD_FRAME
        return maps[_NYUD_CROP] if is_whole_frame else maps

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


PROTOCOLS = {
    each.name: each
    for each in (
        EdgeProtocol("bsds"),
        EdgeProtocol("bsds_rcf", 0.0075, Suppression(smoothing=False, radius=2)),
        EdgeProtocol("bsds_cats", 0.0075, Suppression(border=4)),
        EdgeProtocol("nyud", 0.011, Suppression(radius=2)),
        EdgeProtocol("nyud_rcf", 0.011, Suppression(smoothing=False, radius=4)),
        EdgeProtocol("nyud_cats", 0.011, Suppression(radius=4, border=4)),
        EdgeProtocol("biped", 0.0075, Suppression(smoothing=False, margin=1.03)),
        EdgeProtocol("uded", 0.0075, Suppression(smoothing=False, margin=1.04)),
        EdgeProtocol("ceval", nms=False, thinning=False),
    )
}
SETTINGS = (
    *("nms", "thinning", "max_dist", "thresholds"),
    *(f"nms_{key}" for key in asdict(Suppression())),
)
"""What may be changed in a published protocol."""


def choose_protocol(name: str | None = None, **settings: Any) -> EdgeProtocol:
    """A published protocol, by default "bsds", with those of `SETTINGS` that are not None."""
    refuse_unknown([name or "bsds"], PROTOCOLS, "a protocol")
    refuse_unknown(settings, SETTINGS, "a setting of the edge benchmark")
    given = {key: value for key, value in settings.items() if value is not None}
    of_nms = {
        key.removeprefix("nms_"): given.pop(key) for key in [*given] if key.startswith("nms_")
    }
    published = PROTOCOLS[name or "bsds"]
    protocol = replace(published, suppression=replace(published.suppression, **of_nms), **given)
    if of_nms and not protocol.nms:
        raise UserError(f"nms_{min(of_nms)} has no effect, since NMS is off.")
    return protocol


def looks_like_nyud(name: str, shape: tuple[int, ...]) -> bool:
    """By the size of its crop, which no other set has, or by its frames' size and names."""
    is_named = re.search(r"img_[56]\d{3}(?!\d)", name) is not None
    return shape[-2:] == _NYUD_SIZE or (shape[-2:] == _NYUD_FRAME and is_named)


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
