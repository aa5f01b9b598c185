"""Holds test-time transforms to those that a model is, or was, trained with."""

from pathlib import Path
from typing import Any

import numpy as np

from ppseg_repro.errors import UserError
from ppseg_repro.recipes.config_files import SCALINGS, test_time_transforms
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.weights.record import Settings

_NORMALIZE_DEFAULT = 0.5


def check_against_training(
    recipe: Recipe, split: str | None, trained: Settings, weights: Path
) -> None:
    """Refuse other pixel values, which no test calls for, and another size unless it is allowed."""
    expected, given = test_time_transforms(trained), test_time_transforms(recipe.settings, split)
    if expected is None or given is None:
        return
    difference = (
        f"{weights} was trained for the test-time transforms {_described(expected)}, "
        f"and {recipe.path} has {_described(given)}{f' for {split}_dataset' * bool(split)}."
    )
    if _scaling(expected) != _scaling(given):
        raise UserError(f"{difference} Use the transforms that the weights were trained with.")
    if _sizing(expected) != _sizing(given) and not recipe.allows("other_size"):
        raise UserError(
            f"{difference} A model does best at its own scale. Use that size, or pass "
            "--opts allow=other_size."
        )


def check_splits_alike(recipe: Recipe) -> None:
    """Before training: a model must be scored on the pixel values that it learns from."""
    trained = recipe.require("train_dataset").get("transforms") or []
    for split in ("val", "test"):
        given = test_time_transforms(recipe.settings, split) if recipe.has(split) else None
        if given is not None and _scaling(given) != _scaling(trained):
            raise UserError(
                f"{recipe.path}: train_dataset has {_described(_scalings_in(trained))}, and "
                f"{split}_dataset has {_described(_scalings_in(given))}. Give both the same."
            )


def _scalings_in(transforms: list[Settings]) -> list[Settings]:
    return [each for each in transforms if each["type"] in SCALINGS]


def _scaling(transforms: list[Settings]) -> list[Any]:
    def by_channel(section: Settings, key: str) -> Any:
        return np.resize(section.get(key, _NORMALIZE_DEFAULT), 3).tolist()

    return [
        (each["type"], by_channel(each, "mean"), by_channel(each, "std"))
        for each in _scalings_in(transforms)
    ]


def _sizing(transforms: list[Settings]) -> list[Settings]:
    return [each for each in transforms if each["type"] not in SCALINGS]


def _described(transforms: list[Settings]) -> str:
    return str(transforms).replace("'", "")
