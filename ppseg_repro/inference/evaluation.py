"""Scores a predictor on a data set."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ppseg_repro.backend.device import Device
from ppseg_repro.data.base import LabelledPhotos
from ppseg_repro.errors import UserError
from ppseg_repro.inference.predictor import Predictor
from ppseg_repro.io.ownership import refuse_saving_among
from ppseg_repro.io.samples import file_digest, files_of
from ppseg_repro.io.scans import SCAN_WORKERS, Scan
from ppseg_repro.metrics.base import Result, Scorer
from ppseg_repro.metrics.masks import MaskScorer
from ppseg_repro.metrics.pixel_scorer import PixelScorer
from ppseg_repro.metrics.registry import scorer_class
from ppseg_repro.recipes.data_checks import ALLOW_SHARED, leak, seen_photos
from ppseg_repro.recipes.trained import Trained
from ppseg_repro.scoring.output import Output
from ppseg_repro.scoring.run import Example, score


def evaluate(
    predictor: Predictor,
    dataset: LabelledPhotos,
    scorer: Scorer,
    output: Output | None = None,
    prediction: Mapping[str, Any] | None = None,
) -> Result:
    """Predict every image at its full size, and score it."""
    return _scored([(predictor, dataset)], scorer, output, prediction)


def _scored(
    parts: Sequence[tuple[Predictor, LabelledPhotos]],
    scorer: Scorer,
    output: Output | None,
    prediction: Mapping[str, Any] | None,
) -> Result:
    """Several parts are folds, each with its own model."""
    first, data = parts[0]
    if isinstance(scorer, PixelScorer):
        scorer.class_names = data.class_names or first.class_names
    by_labels = False
    if first.scans and data.num_classes > 2 and isinstance(scorer, MaskScorer):
        scorer.num_classes, by_labels = data.num_classes, True

    def examples() -> Iterator[Example]:
        for fold, (predictor, dataset) in enumerate(parts):
            for sample in dataset.samples:
                image, truth = dataset.read_photo(sample), dataset.read_truth(sample)
                if by_labels and isinstance(image, Scan):
                    found = predictor.labels(image)
                else:
                    (found,) = predictor.predict([predictor.prepare(image)])
                group = f"fold_{fold}" if parts[1:] else truth.group
                yield Example(sample.name, found, truth._replace(group=group))

    workers = min(first.device.threads, SCAN_WORKERS) if first.scans else first.device.threads
    count = sum(len(dataset) for _, dataset in parts)
    return score(scorer, examples(), output, prediction=prediction, workers=workers, count=count)


def score_model(trained: Trained, device: Device, split: str, output: Output) -> Result:
    """Score trained weights on their recipe's "val" or "test" set, and save the result."""
    return score_folds([trained], device, split, output)


def score_folds(models: Sequence[Trained], device: Device, split: str, output: Output) -> Result:
    """The same for each fold's weights, with all their held-out predictions in one result."""
    parts, notes = [], []
    for trained in models:
        predictor, dataset = Predictor.of(trained, device, split), trained.recipe.dataset(split)
        refuse_saving_among(files_of(dataset.samples), output.folder)
        _refuse_other_classes(predictor, dataset)
        parts.append((predictor, dataset))
        notes += dataset.notes() + _check_unseen(trained, dataset, split)
    identities = [_identity(each) for each in models]
    pooled = {"sha256": _joined_digest([each["sha256"] for each in identities])}
    prediction = {
        "config": trained.recipe.name,
        "weights": pooled if models[1:] else identities[0],
        "dataset": getattr(dataset, "name", type(dataset).__name__),
        "split": dataset.mode,
        "data_sha256": _joined_digest([dataset.checksum() for _, dataset in parts]),
        "notes": list(dict.fromkeys(notes)),
        **asdict(predictor.augmentation),
    }
    if device.bfloat16:
        prediction["precision"] = "bf16"
    if folds := trained.recipe.folds:
        prediction["fold"] = f"{'all' if models[1:] else folds.fold} of {folds.folds}"
    return _scored(parts, trained.recipe.scorer(), output, prediction)


def _joined_digest(digests: Sequence[str]) -> str:
    """One checksum for several, or the only one."""
    return hashlib.sha256("".join(digests).encode()).hexdigest() if digests[1:] else digests[0]


def headline(result: Result) -> dict[str, float]:
    """The top-level scores, and each class's IoU."""
    scores = {key: value for key, value in result.scores.items() if isinstance(value, float)}
    classes = result.scores.get("classes", {})
    return scores | {
        f"iou_{name}": each["iou"] for name, each in classes.items() if len(classes) > 1
    }


def describe(result: Result) -> str:
    """The scores that matter most, for a log line."""
    scorer = scorer_class(result.metric)
    keys = (key for key in getattr(scorer, "logged", [scorer.key]) if key in result.scores)
    return ", ".join(f"{key}: {result.scores[key]:.4f}" for key in keys)


def _identity(trained: Trained) -> dict[str, str]:
    if trained.weights is None:  # A classical operator is its settings.
        model = json.dumps(trained.recipe.settings["model"], sort_keys=True)
        return {"sha256": hashlib.sha256(model.encode()).hexdigest()}
    return {"path": str(trained.weights.resolve()), "sha256": file_digest(trained.weights).hex()}


def _check_unseen(trained: Trained, dataset: LabelledPhotos, split: str) -> list[str]:
    """Stop at photos that the weights were trained on, unless the recipe asks for them."""
    data, config = trained.record.data, trained.record.config or {}
    if not (data and (seen := seen_photos(dataset, data.photos | data.earlier_photos))):
        return []
    trains_on_val = split == "val" and config.get("train_dataset", {}).get("mode") == "trainval"
    if not (trained.recipe.allows("shared_photos") or trains_on_val and dataset.mode == "val"):
        raise UserError(
            f"For {trained.weights} or the weights it started from, {leak(seen, split)} "
            f"Their scores would run high. {ALLOW_SHARED}"
        )
    return [f"The weights were trained on {len(seen)} of these photos, so the scores run high."]


def _refuse_other_classes(predictor: Predictor, dataset: LabelledPhotos) -> None:
    trained, given = predictor.class_names or (), dataset.class_names or ()
    if any(name in given and given.index(name) != index for index, name in enumerate(trained)):
        raise UserError(
            f"The weights have the classes {', '.join(trained)}, and the data {', '.join(given)}. "
            "Declare them in the same order."
        )
