"""Pictures of where a mask is wrong."""

from bisect import insort
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.io.classes import IGNORE_INDEX
from ppseg_repro.metrics.base import Truth
from ppseg_repro.metrics.pixel_scorer import PixelScorer
from ppseg_repro.reports.fonts import lettering
from ppseg_repro.reports.slices import Slices, outlines

WORST_FOLDER = "worst"

_BACKGROUND, _MISSED, _FALSE_ALARM, _RIGHT, _WRONG_CLASS, _UNSCORED, _OUTLINE = range(7)
# Okabe and Ito's colours, which stay apart for the colour-blind.
_COLOURS = [
    (0, 0, 0),
    (86, 180, 233),
    (213, 94, 0),
    (255, 255, 255),
    (240, 228, 66),
    (60, 60, 60),
    (0, 158, 115),
]
_LEGEND = {
    _RIGHT: "right",
    _MISSED: "missed",
    _FALSE_ALARM: "false alarm",
    _WRONG_CLASS: "wrong class",
    _OUTLINE: "true outline",
}
_LEGEND_SIZE = (480, 48)
_NAME_BYTES = 200


class _Candidate(NamedTuple):
    quality: float
    name: str
    prediction: NDArray[Any]
    truth: Truth


class WorstCases:
    """Keeps the few worst images of a stream."""

    def __init__(self, scorer: PixelScorer[Any], count: int) -> None:
        self._scorer, self._count = scorer, count
        self._kept: list[_Candidate] = []

    def offer(self, measurement: Any, name: str, prediction: NDArray[Any], truth: Truth) -> None:
        """Keep this image if it is among the worst so far."""
        if self._count and not np.isnan(quality := self._scorer.quality(measurement)):
            insort(self._kept, _Candidate(quality, name, prediction, truth), key=itemgetter(0))
            del self._kept[self._count :]

    def save(self, folder: Path) -> None:
        """Write `worst/01_<name>.png` and so on."""
        for rank, (quality, name, prediction, truth) in enumerate(self._kept, 1):
            short = name.replace("/", "_").encode(errors="replace")[:_NAME_BYTES]
            path = folder / WORST_FOLDER / f"{rank:02}_{short.decode(errors='ignore')}.png"
            mask = self._scorer.scored_mask(np.asarray(prediction), truth.axes)
            caption = f"{self._scorer.worst_by} {quality:.3f}{self._commonest_error(mask, truth)}"
            draw_errors(path, mask, truth, caption)

    def _commonest_error(self, mask: NDArray[Any], truth: Truth) -> str:
        wrong = (mask != truth.label) & (truth.label != IGNORE_INDEX) & (mask != IGNORE_INDEX)
        if not ((names := self._scorer.class_names) and wrong.any()):
            return ""
        pairs = truth.label[wrong].astype(np.intp) * len(names) + mask[wrong]
        true, predicted = divmod(int(np.bincount(pairs).argmax()), len(names))
        return f", mostly {names[true]} taken for {names[predicted]}"


def is_error_picture(path: Path) -> bool:
    """Whether `draw_errors` wrote this file."""
    with Image.open(path) as picture:
        return (picture.getpalette() or [])[:9] == np.ravel(_COLOURS)[:9].tolist()


def draw_errors(path: Path, predicted: NDArray[Any], truth: Truth, caption: str) -> None:
    """Colour each pixel of a predicted mask or label map by its outcome, above a legend.

    Of a volume it shows three slices where most is wrong, with the truth's outlines.
    """
    is_volume = truth.spacing is not None
    if truth.spacing is not None:
        wrong = (predicted != truth.label) & (truth.label != IGNORE_INDEX)
        slices = Slices(wrong if wrong.any() else truth.label != 0, truth.spacing)
        predicted, truth = slices.of(predicted), Truth(slices.of(truth.label))
    outcomes = (predicted != 0) * np.uint8(_FALSE_ALARM) + (truth.label != 0)
    outcomes[(outcomes == _RIGHT) & (predicted != truth.label)] = _WRONG_CLASS
    outcomes[truth.label == IGNORE_INDEX] = _UNSCORED
    if truth.region is not None:
        outcomes[~truth.region] = _UNSCORED
    if is_volume:
        outcomes[outlines(truth.label)] = _OUTLINE
    height, width = outcomes.shape
    picture = Image.new("P", (max(width, _LEGEND_SIZE[0]), height + _LEGEND_SIZE[1]), _UNSCORED)
    picture.putpalette(np.array(_COLOURS, np.uint8).tobytes())
    picture.paste(Image.frombytes("P", (width, height), outcomes.tobytes()))
    shown = [kind for kind in _LEGEND if kind < _WRONG_CLASS or (outcomes == kind).any()]
    _draw_legend(picture, height + 14, shown, caption)
    with atomic_path(path) as temporary:
        picture.save(temporary, compress_level=1)


def _draw_legend(picture: Image.Image, y: int, kinds: list[int], caption: str) -> None:
    draw, letters, x = ImageDraw.Draw(picture), lettering("").pillow_font(14), 8.0
    for kind in kinds:
        draw.rectangle([x, y - 6, x + 12, y + 6], kind)
        draw.text((x + 18, y), _LEGEND[kind], _RIGHT, letters, anchor="lm")
        x += 30 + draw.textlength(_LEGEND[kind], letters)
    line = lettering(caption)
    draw.text((8, y + 21), line.text, _RIGHT, line.pillow_font(14), anchor="lm")
