"""A folder of predictions with its truth: which files belong together, and how to read them."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ppseg_repro.errors import UserError
from ppseg_repro.io.classes import IGNORE_INDEX, Declaration, UnclearLabels, listed
from ppseg_repro.io.folders import list_files, some_of
from ppseg_repro.io.labels import LabelReader, list_labels, values_in
from ppseg_repro.io.masks import read_labels, read_mask
from ppseg_repro.io.ownership import (
    is_prediction,
    predicted_classes,
    recognises,
    refuse_saving_among,
)
from ppseg_repro.io.pairing import is_generic_name, keyed_alike, match_files, without_stray_folders
from ppseg_repro.io.score_maps import (
    SCORE_MAP_SUFFIXES,
    are_binary_masks,
    check_same_size,
    read_stored_map,
    white_of,
)
from ppseg_repro.log import note
from ppseg_repro.metrics.base import Array, Truth
from ppseg_repro.reports.worst_cases import WORST_FOLDER
from ppseg_repro.scoring.output import Output
from ppseg_repro.scoring.run import Example

SUBSET_FIX = "To score only the images that have a prediction, pass --subset."


class Case(NamedTuple):
    """The files of one scored image."""

    name: str
    prediction: Path
    truth: Path
    region: Path | None = None


@dataclass(frozen=True)
class Maps:
    """How a folder of predictions is to be taken.

    While `invert` or `transpose` is None, maps that look so are refused. False has them scored as
    they are.
    """

    invert: bool | None = None
    """Whether the foreground is dark."""
    transpose: bool | None = None
    """Whether rows and columns are swapped."""
    subset: bool = False
    """Pass over truth that has no prediction."""
    resize: bool = False
    """Scale each mask or saliency map to its truth's size."""
    classes: Declaration | None = None
    """What the predictions' values mean, if they are neither probabilities nor class indices."""


def find_cases(pred: Path, gt: Path, fov: Path | None, subset: bool) -> list[Case]:
    """A case for each prediction. Truth without a prediction is refused, unless `subset`."""
    others = [gt, fov] if fov else [gt]
    predictions = list_files(pred, SCORE_MAP_SUFFIXES, others)
    labels = list_labels(gt, [pred, *others[1:]])
    truths = match_files(predictions, labels, allow_extra=subset, extra_fix=SUBSET_FIX)
    scored = {name: predictions[name] for name in truths}
    regions = (
        match_files(scored, list_files(fov, SCORE_MAP_SUFFIXES), allow_extra=True) if fov else {}
    )
    return [Case(name, path, truths[name], regions.get(name)) for name, path in scored.items()]


def cases_of_truth(pred: Path, gt: Path, suffixes: Sequence[str], subset: bool) -> list[Case]:
    """Every truth with its map. As in MATLAB, the truth says which images make up the set."""
    truths, maps = without_stray_folders(
        list_files(gt, suffixes, [pred]), list_files(pred, SCORE_MAP_SUFFIXES, [gt])
    )
    if subset:
        true_names, map_names = keyed_alike(truths, maps)
        if common := {name: truths[name] for key, name in true_names.items() if key in map_names}:
            _note_unscored(truths.values(), common.values(), "truth files have no map")
            truths = common
    partners = match_files(truths, maps, allow_extra=True)
    _note_unscored(maps.values(), partners.values(), "maps have no truth")
    return [Case(name, path, truths[name]) for name, path in partners.items()]


def _note_unscored(files: Collection[Path], scored: Collection[Path], cause: str) -> None:
    if names := sorted(path.name for path in set(files) - set(scored)):
        note(f"{len(names)} of the {len(files)} {cause} and are not scored: {some_of(names)}")


def refuse_saving_among_cases(cases: Sequence[Case], output: Output | None) -> None:
    """Results would lie among the inputs."""
    if output:
        inputs = (path for _, *paths in cases for path in paths if isinstance(path, Path))
        refuse_saving_among(inputs, output.folder, output.folder / WORST_FOLDER)


def set_name(gt: str | Path) -> str:
    """The set's name: the last part of the truth's path that says more than its role."""
    parts = Path(os.path.abspath(gt)).parts[1:]  # noqa: PTH100  A link goes by its own name.
    return next((part for part in reversed(parts) if not is_generic_name(part)), "")


class CaseReader:
    """Reads a case's prediction, truth and field of view, all of one size."""

    def __init__(self, cases: Sequence[Case], labels: LabelReader, maps: Maps) -> None:
        self._paths, self._labels, self._maps = [case.prediction for case in cases], labels, maps
        self._declared = self._declared_predictions()

    def __call__(self, case: Case) -> Example:
        label = self._labels.truth(case.truth)
        try:
            prediction = self._fitted(self._prediction(case.prediction), label, case)
        except UnclearLabels as error:
            raise UserError(f"{error} If these are classes, declare --pred_classes.") from None
        return Example(case.name, prediction, Truth(label, _region(case, label)))

    def _declared_predictions(self) -> LabelReader | None:
        """Predictions may hold the truth's own values, or the classes' places in their order."""
        classes, first = self._labels.classes, self._paths[0]
        if self._maps.classes is not None:
            reader = LabelReader("masks", self._labels.num_classes, self._maps.classes)
            _refuse_other_order(reader.class_names, self._labels.class_names, "--pred_classes")
            return reader
        if not classes or self._labels.num_classes == 2:
            return None
        if recognises(is_prediction, first):
            _refuse_other_order(predicted_classes(first), classes.names, first)
            return None
        values = {value for path in self._paths for value in values_in(path)}
        meanings = {value: classes.index_of(value) for value in values}
        if None in meanings.values() or all(value == index for value, index in meanings.items()):
            return None
        if values <= {*range(len(classes.names)), IGNORE_INDEX}:
            raise UserError(
                f"The predictions hold {listed(values)}, which may be the truth's own values or "
                f"the places of {', '.join(classes.names)}. Declare them with --pred_classes."
            )
        return self._labels

    @cached_property
    def _ones_are_white(self) -> bool:
        """Asked only of a map of 0 and 1, since the answer takes a look at the whole set."""
        return are_binary_masks(self._paths)

    def _prediction(self, path: Path) -> Array:
        prediction: Array
        classes = self._labels.num_classes
        if self._declared:
            prediction = self._declared.truth(path)
            prediction = prediction if classes > 2 else (prediction == 1) * np.uint8(255)
        elif classes > 2:
            prediction = read_labels(path, classes)
        else:
            prediction = read_stored_map(path, ones_are_white=False)
            if prediction.dtype.kind == "u" and prediction.max() == 1 and self._ones_are_white:
                prediction = prediction.astype(np.uint8) * np.uint8(255)
        if self._maps.invert:
            prediction = white_of(prediction) - prediction
        return np.ascontiguousarray(prediction.T) if self._maps.transpose else prediction

    def _fitted(self, prediction: Array, truth: Array, case: Case) -> Array:
        if self._maps.resize and prediction.shape not in (truth.shape, truth.shape[::-1]):
            return self._resized(prediction, (truth.shape[1], truth.shape[0]))
        check_same_size(
            prediction.shape,
            truth.shape,
            case.prediction,
            case.truth,
            transposed_fix=(
                "It fitted before --transpose."
                if self._maps.transpose
                else "If rows and columns are swapped, pass --transpose."
            ),
            resized_fix="To scale each prediction to its truth's size, pass --resize.",
        )
        return prediction

    def _resized(self, prediction: Array, size: tuple[int, int]) -> Array:
        if self._labels.num_classes > 2:
            return np.asarray(Image.fromarray(prediction).resize(size, Image.Resampling.NEAREST))
        scores = Image.fromarray(prediction.astype(np.float32) / np.float32(white_of(prediction)))
        return np.asarray(scores.resize(size, Image.Resampling.BILINEAR))


def _refuse_other_order(
    predicted: Sequence[str] | None, true: Sequence[str] | None, source: object
) -> None:
    if predicted and true and set(predicted) == set(true) and tuple(predicted) != tuple(true):
        raise UserError(f"{source} has the order {', '.join(predicted)}. Give --classes the same.")


def _region(case: Case, truth: Array) -> NDArray[np.bool_] | None:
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
