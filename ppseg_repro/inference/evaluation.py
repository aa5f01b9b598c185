"""Scores a predictor on a data set."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ppseg_repro.backend.device import Device
from ppseg_repro.inference.predictor import Predictor
from ppseg_repro.io.folders import refuse_saving_among
from ppseg_repro.io.samples import files_of
from ppseg_repro.metrics.base import Result, Scorer
from ppseg_repro.metrics.registry import scorer_class
from ppseg_repro.metrics.results import save_result
from ppseg_repro.recipes.recipe import Recipe


def evaluate(predictor: Predictor, dataset: Any, scorer: Scorer) -> Result:
    """Predict every image at its full size and add it to `scorer`."""
    for sample in tqdm(dataset.samples, "scoring", unit="image", leave=False, disable=None):
        scorer.add(sample.name, predictor(dataset.read_photo(sample)), dataset.read_truth(sample))
    return scorer.result()


def score_model(
    recipe: Recipe, device: Device, model_path: str | Path | None, split: str, folder: Path
) -> Result:
    """Score trained weights on a recipe's "val" or "test" set, and write the result."""
    predictor = recipe.predictor(device, model_path)
    dataset, scorer = recipe.dataset(split), recipe.scorer()
    refuse_saving_among(files_of(dataset.samples), folder)
    if "transforms" in recipe.settings[f"{split}_dataset"]:
        predictor.preprocessing = recipe.transforms(split)
    result = evaluate(predictor, dataset, scorer)
    prediction = {
        "config": recipe.name,
        "dataset": type(dataset).__name__,
        "split": dataset.mode,
        "data_sha256": dataset.checksum(),
        "notes": dataset.notes(),
        **asdict(predictor.augmentation),
    }
    result = replace(result, protocol={**result.protocol, "prediction": prediction})
    scorer.save(folder)
    save_result(result, folder)
    return result


def headline(result: Result) -> dict[str, float]:
    """The top-level scores."""
    return {key: value for key, value in result.scores.items() if isinstance(value, float)}


def describe(result: Result) -> str:
    """The scores that matter most, for a log line."""
    keys = (key for key in scorer_class(result.metric).logged if key in result.scores)
    return ", ".join(f"{key}: {result.scores[key]:.4f}" for key in keys)
