"""A folder of predictions with its truth: which files belong together, and how to read them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import list_files
from ppseg_repro.io.masks import read_labels, read_mask
from ppseg_repro.io.pairing import match_files
from ppseg_repro.io.score_maps import (
    SCORE_MAP_SUFFIXES,
    check_same_size,
    read_stored_map,
    white_of,
)


class Case(NamedTuple):
    name: str
    prediction: Path
    truth: Path
    region: Path | None


def find_cases(pred: Path, gt: Path, fov: Path | None = None, subset: bool = False) -> list[Case]:
    """A case for each prediction. Truth without a prediction is refused, unless `subset`."""
    predictions, truths = (list_files(folder, SCORE_MAP_SUFFIXES) for folder in (pred, gt))
    fix = "To score only the images that have a prediction, pass --subset."
    truths = match_files(predictions, truths, allow_extra=subset, extra_fix=fix)
    regions = {}
    if fov is not None:
        regions = match_files(predictions, list_files(fov, SCORE_MAP_SUFFIXES), allow_extra=True)
    return [Case(name, path, truths[name], regions.get(name)) for name, path in predictions.items()]


@dataclass(frozen=True)
class CaseReader:
    read_truth: Callable[[Path], NDArray[Any]]
    ones_are_white: Callable[[], bool]
    """Asked only of a map of 0 and 1, since the answer takes a look at the whole set."""
    num_classes: int = 2
    invert: bool = False
    transpose: bool = False
    resize: bool = False

    def read(self, case: Case) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None]:
        """The prediction, the truth and the field of view, all of one size."""
        truth = self.read_truth(case.truth)
        prediction = self._fitted(self._prediction(case.prediction), truth, case)
        return prediction, truth, _region(case, truth)

    def _prediction(self, path: Path) -> NDArray[Any]:
        prediction: NDArray[Any]
        if self.num_classes > 2:
            prediction = read_labels(path, self.num_classes)
        else:
            prediction = read_stored_map(path, ones_are_white=False)
            if prediction.dtype.kind == "u" and prediction.max() == 1 and self.ones_are_white():
                prediction = prediction.astype(np.uint8) * np.uint8(255)
        if self.invert:
            prediction = white_of(prediction) - prediction
        return np.ascontiguousarray(prediction.T) if self.transpose else prediction

    def _fitted(self, prediction: NDArray[Any], truth: NDArray[Any], case: Case) -> NDArray[Any]:
        if self.resize and prediction.shape not in (truth.shape, truth.shape[::-1]):
            return self._resized(prediction, truth.shape[::-1])
        check_same_size(
            prediction.shape,
            truth.shape,
            case.prediction,
            case.truth,
            transposed_fix=(
                "It fitted before --transpose."
                if self.transpose
                else "If rows and columns are swapped, pass --transpose."
            ),
            resized_fix="To scale each prediction to its truth's size, pass --resize.",
        )
        return prediction

    def _resized(self, prediction: NDArray[Any], size: Any) -> NDArray[Any]:
        if self.num_classes > 2:
            return np.asarray(Image.fromarray(prediction).resize(size, Image.Resampling.NEAREST))
        scores = Image.fromarray(prediction.astype(np.float32) / np.float32(white_of(prediction)))
        return np.asarray(scores.resize(size, Image.Resampling.BILINEAR))


def _region(case: Case, truth: NDArray[Any]) -> NDArray[np.bool_] | None:
    if case.region is None:
        return None
    region = read_mask(case.region)
    check_same_size(region.shape, truth.shape, case.region, case.truth)
    if not region.any() or _looks_inverted(region):
        raise UserError(
            f"{case.region} is empty or looks inverted. A field of view is white on black."
        )
    return region


def _looks_inverted(region: NDArray[np.bool_]) -> bool:
    """Whether it holds the four corners, yet is only a rim around a large hole."""
    corners = region[[0, 0, -1, -1], [0, -1, 0, -1]]
    centre = region[region.shape[0] // 2, region.shape[1] // 2]
    return bool(corners.all() and not centre and region.mean() < 0.5)
