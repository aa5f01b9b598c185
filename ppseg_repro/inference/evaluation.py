"""Scores a predictor on a data set."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ppseg_repro.backend.device import Device
from ppseg_repro.data.base import LabelledPhotos
from ppseg_repro.errors import UserError
from ppseg_repro.inference.predictor import Predictor
from ppseg_repro.io.ownership import refuse_saving_among
from ppseg_repro.io.samples import file_digest, files_of
from ppseg_repro.metrics.base import Result, Scorer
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
    if isinstance(scorer, PixelScorer):
        scorer.class_names = dataset.class_names or predictor.class_names
    examples = (
        Example(
            sample.name,
            predictor.predict([predictor.prepare(dataset.read_photo(sample))])[0],
            dataset.read_truth(sample),
        )
        for sample in dataset.samples
    )
    workers = predictor.device.threads
    return score(
        scorer, examples, output, prediction=prediction, workers=workers, count=len(dataset)
    )


def score_model(trained: Trained, device: Device, split: str, output: Output) -> Result:
    """Score trained weights on their recipe's "val" or "test" set, and save the result."""
    predictor, dataset = Predictor.of(trained, device, split), trained.recipe.dataset(split)
    refuse_saving_among(files_of(dataset.samples), output.folder)
    _refuse_other_classes(predictor, dataset)
    prediction = {
        "config": trained.recipe.name,
        "weights": _identity(trained),
        "dataset": getattr(dataset, "name", type(dataset).__name__),
        "split": dataset.mode,
        "data_sha256": dataset.checksum(),
        "notes": dataset.notes() + _check_unseen(trained, dataset, split),
        **asdict(predictor.augmentation),
    }
    return evaluate(predictor, dataset, trained.recipe.scorer(), output, prediction)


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
