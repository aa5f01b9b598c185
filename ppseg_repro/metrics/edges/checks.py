"""Recognises maps that the default settings would score wrongly."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.score_maps import check_same_size
from ppseg_repro.metrics.edges.protocol import EdgeProtocol

_FAINTEST_EDGE = 0.05
_CLEAR_CONTRAST = 0.6


@dataclass(frozen=True)
class MapChecks:
    """The user's word on each question. While one is None, a map that raises it is refused."""

    protocol: EdgeProtocol
    nms: bool | None = None
    invert: bool | None = None
    transpose: bool | None = None

    def oriented(
        self,
        edge_map: NDArray[Any],
        truth: NDArray[np.bool_],
        name: str | Path,
        truth_name: str | Path,
    ) -> NDArray[Any]:
        """H×W probabilities, bright on dark and laid as the annotators×H×W truth is."""
        edge_map = edge_map.T if self.transpose else edge_map
        _, height, width = truth.shape
        if edge_map.shape == (2 * height + 1, 2 * width + 1):
            edge_map = edge_map[2::2, 2::2]  # A ucm2 also holds the cracks between pixels.
        edge_map, truth = self.protocol.cropped(edge_map), self.protocol.cropped(truth)
        fix = "Leave out --transpose." if self.transpose else "Pass --transpose if all maps are."
        check_same_size(edge_map.shape, truth.shape[1:], name, truth_name, transposed_fix=fix)
        if self.invert is None and looks_dark_on_white(edge_map):
            raise _asking(f"{name} looks dark on white", "invert", "if edges are dark")
        edge_map = 1 - edge_map if self.invert else edge_map
        if self.transpose is None and looks_transposed(edge_map, truth):
            sign = f"{name} fits its truth far better with rows and columns swapped"
            raise _asking(sign, "transpose", "if these maps are transposed")
        if self.nms is None and self.protocol.nms and looks_thinned(edge_map):
            sign = f"{name} looks already thinned, and a second NMS would change its score"
            raise _asking(sign, "nms", "to apply it all the same")
        return edge_map


def _asking(sign: str, flag: str, when: str) -> UserError:
    return UserError(
        f"{sign}. Pass --no_{flag} ({flag}=False) to score the maps as they are, "
        f"or --{flag} ({flag}=True) {when}."
    )


def looks_dark_on_white(edge_map: NDArray[Any]) -> bool:
    """Whether the background, which is most of any map, is at the bright end of its range."""
    background = np.median(edge_map[::3, ::3])
    if background <= 0.5:
        return False
    low, high = edge_map.min(), edge_map.max()
    return bool(background - low > 1.5 * (high - background))


def looks_thinned(edge_map: NDArray[Any]) -> bool:
    """Whether the strong pixels form narrow lines that end in a cliff; a raw ridge slopes away."""
    peak = edge_map.max()
    if peak < _FAINTEST_EDGE:
        return False
    stride = edge_map.shape[1] + 2
    values = np.pad(edge_map, 1, "edge").ravel()
    strong = np.flatnonzero(np.pad(edge_map >= peak / 4, 1))
    lowest = np.minimum.reduce([values[strong + offset] for offset in (-1, 1, -stride, stride)])
    on_rim = np.count_nonzero(lowest < peak / 4)
    on_cliff = np.count_nonzero(lowest < values[strong] / 10)
    # After NMS nearly the whole rim is a cliff; in noise, a third of it.
    return bool(on_cliff > 0.8 * on_rim and on_cliff > 0.4 * len(strong))


def looks_transposed(edge_map: NDArray[Any], truth: NDArray[np.bool_]) -> bool:
    """Whether a square map, whose size cannot show it, is bright on the truth's mirror image."""
    if edge_map.shape[0] != edge_map.shape[1] or not truth.any():
        return False
    boundaries, mean = truth.any(axis=0), edge_map.mean()
    as_given, turned = (view[boundaries].mean() - mean for view in (edge_map, edge_map.T))
    return bool(turned - 2 * max(as_given, 0) > _CLEAR_CONTRAST * edge_map.std() + 1e-6)
