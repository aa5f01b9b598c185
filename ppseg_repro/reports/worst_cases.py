"""Pictures of where a mask is wrong."""

from bisect import insort
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.io.masks import IGNORE_INDEX
from ppseg_repro.metrics.base import Truth
from ppseg_repro.reports.chart import font

WORST_FOLDER = "worst"

_BACKGROUND, _MISSED, _FALSE_ALARM, _RIGHT, _WRONG_CLASS, _UNSCORED = range(6)
# Okabe and Ito's colours, which stay apart for the colour-blind.
_COLOURS = [(0, 0, 0), (86, 180, 233), (213, 94, 0), (255, 255, 255), (240, 228, 66), (60, 60, 60)]
_LEGEND = {
    _RIGHT: "right",
    _MISSED: "missed",
    _FALSE_ALARM: "false alarm",
    _WRONG_CLASS: "wrong class",
}
_LEGEND_SIZE = (480, 28)
_NAME_BYTES = 200


class _Candidate(NamedTuple):
    quality: float
    name: str
    prediction: NDArray[Any]
    truth: Truth


class WorstCases:
    """Keeps the few worst images of a stream. `to_mask` cuts a prediction for its picture."""

    def __init__(
        self, count: int, quality_name: str, to_mask: Callable[[NDArray[Any]], NDArray[Any]]
    ) -> None:
        self._count, self._quality_name, self._to_mask = count, quality_name, to_mask
        self._kept: list[_Candidate] = []

    def offer(self, quality: float, name: str, prediction: NDArray[Any], truth: Truth) -> None:
        if not np.isnan(quality):
            insort(self._kept, _Candidate(quality, name, prediction, truth), key=itemgetter(0))
            del self._kept[self._count :]

    def save(self, folder: Path) -> None:
        """Write `worst/01_<name>.png` and so on, in place of an earlier run's."""
        folder = folder / WORST_FOLDER
        for stale in folder.glob("[0-9][0-9]_*.png"):
            stale.unlink()
        for rank, (quality, name, prediction, truth) in enumerate(self._kept, 1):
            short = name.encode(errors="replace")[:_NAME_BYTES].decode(errors="ignore")
            caption = f"{self._quality_name} {quality:.3f}"
            draw_errors(
                folder / f"{rank:02}_{short}.png", self._to_mask(prediction), truth, caption
            )


def draw_errors(path: Path, predicted: NDArray[Any], truth: Truth, caption: str) -> None:
    """Colour each pixel of a predicted mask or label map by its outcome, above a legend."""
    outcomes = (predicted != 0) * np.uint8(_FALSE_ALARM) + (truth.label != 0)
    outcomes[(outcomes == _RIGHT) & (predicted != truth.label)] = _WRONG_CLASS
    outcomes[truth.label == IGNORE_INDEX] = _UNSCORED
    if truth.region is not None:
        outcomes[~truth.region] = _UNSCORED
    height, width = outcomes.shape
    picture = Image.new("P", (max(width, _LEGEND_SIZE[0]), height + _LEGEND_SIZE[1]), _UNSCORED)
    picture.putpalette(np.array(_COLOURS, np.uint8).tobytes())
    picture.paste(Image.frombytes("P", (width, height), outcomes.tobytes()))
    shown = [kind for kind in _LEGEND if kind != _WRONG_CLASS or (outcomes == kind).any()]
    _draw_legend(picture, height + _LEGEND_SIZE[1] // 2, shown, caption)
    with atomic_path(path) as temporary:
        picture.save(temporary, compress_level=1)


def _draw_legend(picture: Image.Image, y: int, kinds: list[int], caption: str) -> None:
    draw, letters, x = ImageDraw.Draw(picture), font(14), 8.0
    for kind in kinds:
        draw.rectangle([x, y - 6, x + 12, y + 6], kind)
        draw.text((x + 18, y), _LEGEND[kind], _RIGHT, letters, anchor="lm")
        x += 30 + draw.textlength(_LEGEND[kind], letters)
    draw.text((picture.width - 8, y), caption, _RIGHT, letters, anchor="rm")
