"""Reads a label file as its task means it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.edge_truth import read_edge_truth
from ppseg_repro.io.folders import IMAGE_SUFFIXES
from ppseg_repro.io.masks import IGNORE_INDEX, read_labels, read_salient_mask, read_soft_mask
from ppseg_repro.io.planes import ARRAY_SUFFIXES, read_plane
from ppseg_repro.io.samples import Sample, shuffled_by_name
from ppseg_repro.io.yaml_files import refuse_unknown

TASKS = ("masks", "edges", "saliency")
LABEL_SUFFIXES = (*IMAGE_SUFFIXES, *ARRAY_SUFFIXES)

_SURVEYED_MASKS = 64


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
        if self.ignores_white and 1 not in stored_values(path):
            return np.where(labels, IGNORE_INDEX, 0).astype(np.uint8)
        if self.ignores_white is False and labels.max() == IGNORE_INDEX:
            raise UserError(
                f"{path} holds both 1 and 255, but in most of this set's masks 255 is "
                "foreground. Save it with one value for foreground."
            )
        return labels

    def truth(self, path: Path) -> NDArray[Any]:
        """What a prediction is scored against."""
        if self.task == "edges":
            return read_edge_truth(path)
        return read_salient_mask(path) if self.task == "saliency" else self.target(path)

    def fitted_to(self, samples: Sequence[Sample]) -> "LabelReader":
        """Settle what one file cannot: whether, in this set, a mask of 0 and 255 has an object."""
        if self.task != "masks" or self.num_classes > 2:
            return self
        kinds = []
        for sample in shuffled_by_name(samples)[:_SURVEYED_MASKS]:
            try:
                kinds.append(set(stored_values(sample.label)) - {0})
            except UserError:
                continue  # The file is refused when it is read as a label.
        with_ignored = kinds.count({1, IGNORE_INDEX})
        indexed = with_ignored + kinds.count({1})
        if indexed < kinds.count({IGNORE_INDEX}):
            return replace(self, ignores_white=False)
        return replace(self, ignores_white=True) if with_ignored else self


def stored_values(path: Path) -> list[Any]:
    """The different values in a label file, before they are given a meaning."""
    plane = read_plane(path, graded_colour=True)
    values = np.flatnonzero(np.bincount(plane.ravel())) if plane.dtype == np.uint8 else plane
    return np.unique(values).tolist()


def pixels_per_class(target: NDArray[Any], num_classes: int) -> NDArray[Any]:
    """Ignored pixels count for no class, and a soft label's in part for both."""
    if target.dtype == np.float32:
        foreground = target.sum(dtype=np.float64)
        return np.array([target.size - foreground, foreground])
    return np.bincount(target.ravel(), minlength=num_classes)[:num_classes]
