"""Scores masks: F1, IoU, accuracy, PPV, TPR, TNR and AUC of the pooled pixels, HD95 and more."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.classes import IGNORE_INDEX
from ppseg_repro.io.score_maps import check_same_size, check_stored_map
from ppseg_repro.metrics import ranking
from ppseg_repro.metrics.base import (
    Chart,
    Curve,
    Result,
    Scores,
    Truth,
    mean_of_defined,
    mean_scores,
)
from ppseg_repro.metrics.pixel_scorer import PixelScorer
from ppseg_repro.metrics.ranking import cut, ratio
from ppseg_repro.metrics.surfaces import check_spacing, cl_dice, surface_scores

OUTCOMES = ("tp", "fp", "fn", "tn")
_AUC = len(OUTCOMES)
_IGNORED = 4
"""Binary pixels are of five kinds: the label, plus 2 outside the field of view; or this."""


class Measurement(NamedTuple):
    """One image's share of the scores."""

    counts: NDArray[np.float64]
    """(in view, whole image) × scored classes × (tp, fp, fn, tn, auc).

    Of two classes only the foreground is scored.
    """
    histograms: NDArray[Any] | None
    """(in view, whole image) × (background, foreground) × score bins; for two classes only."""
    has_region: bool
    group: str | None
    ignores: bool = False
    shapes: NDArray[np.float64] | None = None
    """Scored classes × the scorer's `shape_keys`. The background's are NaN."""


class MaskScorer(PixelScorer[Measurement]):
    """F1, IoU, accuracy, PPV, TPR, TNR and AUC, inside the field of view where the truth has one.

    Of two classes the top-level scores are the foreground's; of more, the mean over the classes
    that occur.

    Args:
        threshold: The least probability that counts as foreground.
        num_classes: If it is given and above two, a prediction may also be H×W class indices.
        checked: Whether maps that are plainly inverted or transposed are refused.
        distances: Whether HD95 and surface Dice are measured.
        spacing: A pixel's height and width, in the unit of the distances. By default 1.
        tolerance: The greatest distance that surface Dice forgives.
        cldice: Whether clDice, which is for thin structures, is measured.
    """

    worst_by: ClassVar[str] = "F1"
    key: ClassVar[str] = "f1"
    logged: ClassVar[tuple[str, ...]] = ("f1", "iou", "accuracy", "auc")

    def __init__(
        self,
        threshold: float = 0.5,
        num_classes: int | None = None,
        checked: bool = True,
        distances: bool = True,
        spacing: Sequence[float] | None = None,
        tolerance: float = 1.0,
        cldice: bool = False,
    ) -> None:
        super().__init__(checked)
        if not (isinstance(threshold, int | float) and 0 < threshold <= 1):
            raise UserError(f"The threshold must be above 0 and at most 1, not {threshold!r}.")
        if num_classes is not None and not 2 <= num_classes <= IGNORE_INDEX:
            raise UserError(f"num_classes must be from 2 to {IGNORE_INDEX}, not {num_classes}.")
        self.threshold = float(threshold)
        self.num_classes = num_classes
        self.spacing, self.tolerance = check_spacing(spacing, tolerance, 2).tolist(), tolerance
        self.shape_keys = ["hd95", "surface_dice"] * distances + ["cldice"] * cldice
        self._histograms = np.zeros((2, 2, ranking.FINE_BINS), np.int64)

    def measure(self, name: str, prediction: NDArray[Any], truth: Truth) -> Measurement:
        """The counting of `add`, which threads may do at once."""
        prediction, axes = np.asarray(prediction), truth.axes
        if prediction.ndim == axes + 1 and len(prediction) <= 2:
            prediction = prediction[-1]
        what = f"The prediction for {name}"
        if prediction.ndim == axes + 1:
            check_same_size(prediction.shape[1:], truth.label.shape, what, "its truth")
            if not np.isfinite(prediction).all():
                raise UserError(f"{what} holds NaN or infinite values. Did the model diverge?")
            return self._measure_classes(name, prediction.argmax(axis=0), truth, len(prediction))
        if self.num_classes and self.num_classes > 2:
            check_same_size(prediction.shape, truth.label.shape, what, "its truth")
            indices = _checked_labels(prediction, self.num_classes, what)
            return self._measure_classes(name, indices, truth, self.num_classes)
        stored = check_stored_map(prediction, what, axes)
        check_same_size(stored.shape, truth.label.shape, what, "its truth")
        measurement = _measure_foreground(name, stored, truth, self.threshold)
        self.check.look_at(name, stored, truth)
        return measurement._replace(shapes=self._shapes(cut(stored, self.threshold), truth, [1]))

    def record(self, name: str, measurement: Measurement) -> None:
        """The rest of `add`."""
        if measurement.histograms is not None:
            ranking.add_histograms(self._histograms, measurement.histograms)
        super().record(name, measurement._replace(histograms=None))

    def result(self) -> Result:
        """The scores of the images added so far."""
        self._conclude()
        counts, whole_counts = np.stack([entry.counts for entry in self._measurements], axis=1)
        binary = counts.shape[1] == 1
        if (
            binary
            and not counts[..., [0, 2]].any()
            and any(entry.ignores for entry in self._measurements)
        ):
            raise UserError(
                "The truth holds 0 and 255 but never 1, and in an array 255 marks pixels to "
                "ignore. If it is the foreground, pass booleans: mask > 127."
            )
        has_region = any(entry.has_region for entry in self._measurements)
        scores = _all_scores(counts, self._histograms[0], self.class_names)
        image_scores = self._add_shape_scores(scores)
        if has_region:
            scores["whole_image"] = _all_scores(whole_counts, self._histograms[1], self.class_names)
        groups = np.array([entry.group for entry in self._measurements])
        if names := sorted({group for group in groups if group is not None}):
            scores["groups"] = {str(name): self.summarise(counts[groups == name]) for name in names}
        protocol = {
            "classes": max(counts.shape[1], 2),
            "threshold": self.threshold if binary else None,
            "region": "field of view" if has_region else "whole image",
            # These tell apart results against another observer's labels or another field of view.
            "scored_pixels": int(counts[:, 0, :_AUC].sum()),
            "truth_pixels": counts[..., [0, 2]].sum(axis=(0, 2)).astype(int).tolist(),
        }
        if "hd95" in self.shape_keys:
            protocol["distances"] = {"spacing": self.spacing, "tolerance": self.tolerance}
        return Result(
            "MaskScorer",
            scores,
            protocol,
            list(self._names),
            counts,
            self.threshold,
            self._curve() if binary else None,
            self._columns(counts, scores)
            | dict(zip(self.shape_keys, image_scores.values(), strict=True)),
            self._charts(scores) if binary else {},
            image_scores,
        )

    @staticmethod
    def summarise(counts: NDArray[Any]) -> dict[str, float]:
        """The main scores of images×classes×(tp, fp, fn, tn, auc)."""
        pooled = _class_means(counts[..., :_AUC].sum(axis=0))
        pooled["dice"] = pooled["f1"]  # The same measure, under the name that some papers use.
        means = {
            f"image_mean_{key}": mean_of_defined(values)
            for key, values in _image_scores(counts).items()
        }
        return {key: float(value) for key, value in (pooled | means).items()}

    def quality(self, measurement: Measurement) -> float:
        """The image's F1."""
        return float(_image_scores(measurement.counts[:1])["f1"][0])

    def scored_mask(self, prediction: NDArray[Any], axes: int = 2) -> NDArray[Any]:
        """H×W booleans at the threshold, or class indices."""
        if prediction.ndim > axes and len(prediction) > 2:
            return prediction.argmax(axis=0).astype(np.uint8)
        foreground = prediction.reshape(-1, *prediction.shape[-axes:])[-1]
        return prediction if (self.num_classes or 2) > 2 else cut(foreground, self.threshold)

    def _measure_classes(
        self, name: str, indices: NDArray[Any], truth: Truth, classes: int
    ) -> Measurement:
        labels = _checked_labels(truth.label, classes, f"The truth of {name}")
        region = _region_of(name, truth)
        indices = indices.astype(np.uint8, copy=False)
        whole = _class_counts(indices, labels, classes)
        in_view = (
            whole if region is None else _class_counts(indices[region], labels[region], classes)
        )
        self.check.invert = False  # Among classes there is no opposite.
        self.check.look_at(name, indices != 0, Truth(labels != 0, region))
        shapes = self._shapes(indices, truth, range(classes))
        return Measurement(
            np.stack([in_view, whole]), None, region is not None, truth.group, shapes=shapes
        )

    def _shapes(
        self, indices: NDArray[Any], truth: Truth, classes: Sequence[int]
    ) -> NDArray[np.float64]:
        """Pixels that are ignored or out of view belong to neither mask."""
        scores = np.full((len(classes), len(self.shape_keys)), np.nan)
        spacing = self.spacing if truth.spacing is None else truth.spacing
        scored = truth.label != IGNORE_INDEX
        if truth.region is not None:
            scored &= truth.region.astype(bool, copy=False)
        for row, index in enumerate(classes):
            if index and self.shape_keys:
                masks = (indices == index) & scored, (truth.label == index) & scored
                if "hd95" in self.shape_keys:
                    scores[row, :2] = surface_scores(*masks, spacing, self.tolerance)
                if "cldice" in self.shape_keys:
                    scores[row, -1] = cl_dice(*masks)
        return scores

    def _add_shape_scores(self, scores: Scores) -> dict[str, NDArray[Any]]:
        """Put their means into `scores`, and return each image's mean over its classes."""
        shapes = np.array([entry.shapes for entry in self._measurements]).transpose(2, 0, 1)
        by_key = {
            f"image_mean_{key}": each for key, each in zip(self.shape_keys, shapes, strict=True)
        }
        for place, of_class in enumerate(scores.get("classes", {}).values()):
            of_class |= mean_scores({key: each[:, place] for key, each in by_key.items()})
        image_scores = {key: mean_of_defined(each) for key, each in by_key.items()}
        scores |= mean_scores(image_scores)
        return image_scores

    def _columns(self, counts: NDArray[Any], scores: Scores) -> dict[str, Any]:
        groups = [entry.group for entry in self._measurements]
        columns = ({"group": groups} if "groups" in scores else {}) | _image_scores(counts)
        outcomes = counts[..., :_AUC].astype(np.int64)
        if counts.shape[1] == 1:
            return columns | dict(zip(OUTCOMES, outcomes[:, 0].T, strict=True))
        ious = zip(scores["classes"], _class_scores(outcomes)["iou"].T, strict=True)
        return columns | {f"iou_{name}": values for name, values in ious}

    def _curve(self) -> Curve:
        false, true = ranking.at_least(self._histograms[0])[:, ranking.LEVEL_BINS]
        return Curve(np.arange(256) / 255, ratio(true, true + false), ratio(true, true[0]))

    def _charts(self, scores: Scores) -> dict[str, Chart]:
        occupied = self._histograms[0].any(axis=0)
        false, true = ranking.at_least(self._histograms[0][:, occupied])
        tpr, fpr = (ratio(kept, kept[:1]) for kept in (true, false))
        cut_at = f"threshold {self.threshold:g}"
        roc = Chart(
            np.append(fpr, 0),
            np.append(tpr, 0),
            ("False positive rate", "True positive rate"),
            f"AUC {scores['auc']:.4f}; the dot is {cut_at}",
            (1 - scores["tnr"], scores["tpr"]),
        )
        title, dot = f"F1 {scores['f1']:.4f} at the dot, {cut_at}", (scores["tpr"], scores["ppv"])
        pr = Chart(tpr, ratio(true, true + false), ("Recall", "Precision"), title, dot)
        return {"roc_curve": roc, "pr_curve": pr}


def _checked_labels(labels: NDArray[Any], classes: int, what: str) -> NDArray[np.uint8]:
    if labels.dtype == bool:
        return labels.view(np.uint8)
    indices = labels.astype(np.uint8, copy=False)
    if ((indices != labels) | ((indices >= classes) & (indices != IGNORE_INDEX))).any():
        raise UserError(
            f"{what} must hold the classes 0 to {classes - 1}, and {IGNORE_INDEX} for pixels to "
            f"ignore, but has values from {labels.min():g} to {labels.max():g}."
        )
    return indices


def _region_of(name: str, truth: Truth) -> NDArray[np.bool_] | None:
    if truth.region is None:
        return None
    check_same_size(
        truth.region.shape, truth.label.shape, f"The field of view of {name}", "its truth"
    )
    return truth.region.astype(bool, copy=False)


def _measure_foreground(
    name: str, stored: NDArray[Any], truth: Truth, threshold: float
) -> Measurement:
    labels = _checked_labels(truth.label, 2, f"The truth of {name}")
    region = _region_of(name, truth)
    kinds = labels if region is None else labels | (~region).view(np.uint8) * np.uint8(2)
    if ignores := bool(kinds.max() == IGNORE_INDEX):
        kinds = np.minimum(kinds, _IGNORED)
    histograms = _in_view_and_whole(ranking.count_scores(stored, kinds, _IGNORED + 1))
    if stored.dtype == np.uint8:
        positive = histograms[..., cut(np.arange(256, dtype=np.uint8), threshold)].sum(axis=-1)
    else:
        kept = np.bincount(kinds[cut(stored, threshold)], minlength=_IGNORED + 1)
        positive = _in_view_and_whole(kept)
    (fp, tp), (tn, fn) = positive.T, (histograms.sum(axis=-1) - positive).T
    auc = [ranking.area_under_roc(pair) for pair in histograms]
    counts = np.stack([tp, fp, fn, tn, auc], axis=-1)[:, None]
    return Measurement(counts, histograms, region is not None, truth.group, ignores)


def _in_view_and_whole(by_kind: NDArray[Any]) -> NDArray[Any]:
    return np.stack([by_kind[:2], by_kind[:2] + by_kind[2:_IGNORED]])


def _class_counts(indices: NDArray[Any], labels: NDArray[Any], classes: int) -> NDArray[Any]:
    confusion = ranking.count_scores(indices, labels, 256)[:classes]
    tp = confusion.diagonal()
    fp, fn = confusion.sum(axis=0)[:classes] - tp, confusion.sum(axis=1) - tp
    return np.stack([tp, fp, fn, confusion.sum() - tp - fp - fn, np.full(classes, np.nan)], axis=-1)


def _class_scores(outcomes: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Scores of …×classes×(tp, fp, fn, tn), NaN where one is undefined."""
    tp, fp, fn, tn = (outcomes[..., index] for index in range(_AUC))
    # An empty mask rightly left empty is perfect, but an absent class has no place in a mean.
    absent = 1.0 if outcomes.shape[-2] == 1 else np.nan
    return {
        "f1": ratio(2 * tp, 2 * tp + fp + fn, absent),
        "iou": ratio(tp, tp + fp + fn, absent),
        "ppv": ratio(tp, tp + fp, np.where(fn > 0, 0.0, np.nan)),
        "tpr": ratio(tp, tp + fn, np.nan),
        "tnr": ratio(tn, tn + fp, np.nan),
    }


def _class_means(outcomes: NDArray[Any]) -> dict[str, NDArray[Any]]:
    scores = {key: mean_of_defined(values) for key, values in _class_scores(outcomes).items()}
    right = outcomes[..., 0].sum(axis=-1) + (outcomes[..., 0, 3] if outcomes.shape[-2] == 1 else 0)
    accuracy = ratio(right, outcomes[..., 0, :].sum(axis=-1), np.nan)
    return {"f1": scores["f1"], "iou": scores["iou"], "accuracy": accuracy} | scores


def _image_scores(counts: NDArray[Any]) -> dict[str, NDArray[Any]]:
    auc = {"auc": counts[:, 0, _AUC]} if counts.shape[1] == 1 else {}
    return _class_means(counts[..., :_AUC]) | auc


def _all_scores(
    counts: NDArray[Any], histograms: NDArray[Any], names: tuple[str, ...] | None
) -> Scores:
    scores: Scores = MaskScorer.summarise(counts)
    classes = counts.shape[1]
    if classes == 1:
        scores["auc"] = ranking.area_under_roc(histograms)
    if names or classes > 1:
        by_class = _class_scores(counts.sum(axis=0))
        scores["classes"] = {
            str(name): {key: float(values[index]) for key, values in by_class.items()}
            for index, name in enumerate(names[-classes:] if names else range(classes))
        }
    return scores
