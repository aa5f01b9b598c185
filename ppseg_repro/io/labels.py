"""Reads a label file as its task means it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.edge_truth import read_edge_truth
from ppseg_repro.io.folders import IMAGE_SUFFIXES
from ppseg_repro.io.images import QUARTER_TURNS, exif_orientation
from ppseg_repro.io.masks import IGNORE_INDEX, read_labels, read_salient_mask, read_soft_mask
from ppseg_repro.io.planes import ARRAY_SUFFIXES, read_plane
from ppseg_repro.io.samples import Sample, shuffled_by_name
from ppseg_repro.io.score_maps import check_same_size
from ppseg_repro.io.yaml_files import refuse_unknown

TASKS = ("masks", "edges", "saliency")
LABEL_SUFFIXES = (*IMAGE_SUFFIXES, *ARRAY_SUFFIXES)

_SURVEYED_MASKS = 64


class MarksIgnoredPixels(UserError):
    """A mask of 0, 1 and 255, in a set whose 255 was taken for foreground."""


@dataclass(frozen=True)
class LabelReader:
    """How one data set's label files are read."""

    task: str = "masks"
    num_classes: int = 2
    ignores_white: bool | None = None
    """Whether 255 is ignored in this set's two-class masks. If None, each file tells for itself."""

    def __post_init__(self) -> None:
        refuse_unknown([self.task], TASKS, "a task")
        most = IGNORE_INDEX if self.task == "masks" else 2
        if type(self.num_classes) is not int or not 2 <= self.num_classes <= most:
            raise UserError(
                f"num_classes is {self.num_classes!r}. It counts the background, so it is "
                f"2 to {IGNORE_INDEX} for masks, and 2 for edges and saliency."
            )

    def target(self, path: Path) -> NDArray[Any]:
        """What training aims at: H×W uint8 class indices, or float32 shares in [0, 1]."""
        if self.task == "edges":
            return read_edge_truth(path).mean(axis=0, dtype=np.float32)
        if self.task == "saliency":
            return read_soft_mask(path)
        labels = read_labels(path, self.num_classes)
        if self.num_classes > 2:
            return labels
        if self.ignores_white and _marks(path) == {IGNORE_INDEX}:
            return labels * np.uint8(IGNORE_INDEX)
        if self.ignores_white is False and labels.max() == IGNORE_INDEX:
            raise MarksIgnoredPixels(
                f"{path} holds both 1 and 255, but most of this set's masks have no 1. If 255 is "
                "foreground, save this one without the 1s. If 255 marks pixels to ignore, pass "
                "--ignore_255, or put `ignore_255: true` beside the data's paths in the config."
            )
        return labels

    def truth(self, path: Path) -> NDArray[Any]:
        """What a prediction is scored against."""
        if self.task == "edges":
            return read_edge_truth(path)
        return read_salient_mask(path) if self.task == "saliency" else self.target(path)

    def fitted_to(self, samples: Sequence[Sample]) -> "LabelReader":
        """Settle what one file cannot: whether, in this set, a mask of 0 and 255 has an object.

        A few masks usually tell. Where they are only 0 and 1, any other might, so all are read.
        """
        if self.task != "masks" or self.num_classes > 2 or self.ignores_white is not None:
            return self
        kinds: Counter[frozenset[Any]] = Counter()
        for sample in shuffled_by_name(samples):
            with suppress(UserError):  # The file is refused when it is read as a label.
                if marks := _marks(sample.label):
                    kinds[marks] += 1
            if kinds.total() >= _SURVEYED_MASKS and _ignores_white(kinds) is not None:
                break
        return replace(self, ignores_white=_ignores_white(kinds))


def _marks(path: Path) -> frozenset[Any]:
    return frozenset(stored_values(path)) - {0}


def _ignores_white(kinds: Counter[frozenset[Any]]) -> bool | None:
    with_ignored = kinds[frozenset({1, IGNORE_INDEX})]
    indexed = with_ignored + kinds[frozenset({1})]
    if 2 * indexed < kinds.total():
        return False
    return True if with_ignored else None


def stored_values(path: Path) -> list[Any]:
    """The different values in a label file, before they are given a meaning."""
    plane = read_plane(path, graded_colour=True)
    values = np.flatnonzero(np.bincount(plane.ravel())) if plane.dtype == np.uint8 else plane
    return np.unique(values).tolist()


def check_label_size(sample: Sample, label_size: Sequence[int], photo_size: Sequence[int]) -> None:
    """Refuse a label whose height and width are not the upright photo's."""
    if tuple(label_size) == tuple(photo_size):
        return
    fix = turned_fix = "A label must have its photo's size."
    if exif_orientation(sample.image) in QUARTER_TURNS:
        turned_fix = (
            "The photo is turned upright by its EXIF orientation, and the label seems drawn on it "
            "as it is stored. Turn the label the same way, or remove the photo's orientation tag."
        )
    check_same_size(label_size, photo_size, sample.label, sample.image, turned_fix, fix)


def pixels_per_class(target: NDArray[Any], num_classes: int) -> NDArray[Any]:
    """Ignored pixels count for no class, and a soft label's in part for both."""
    if target.dtype == np.float32:
        foreground = target.sum(dtype=np.float64)
        return np.array([target.size - foreground, foreground])
    return np.bincount(target.ravel(), minlength=num_classes)[:num_classes]
