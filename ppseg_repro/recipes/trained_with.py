"""Holds a config to the preprocessing that its weights were trained with."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from ppseg_repro.errors import UserError
from ppseg_repro.recipes.config_files import Settings
from ppseg_repro.weights import checkpoints

_SCALINGS = ("Normalize", "DivideByMax")
_NORMALIZE_DEFAULT = 0.5


def check_preprocessing(weights: Path, config: Path, settings: Settings) -> None:
    """Refuse other pixel values, which no test calls for. Another size may be meant."""
    trained = _test_transforms(checkpoints.recorded_with(weights).get("config", {}))
    given = _test_transforms(settings)
    if trained is None or given is None:
        return
    difference = (
        f"{weights} was trained for the test-time transforms {_described(trained)}, "
        f"and {config} has {_described(given)}."
    )
    if _scaling(trained) != _scaling(given):
        raise UserError(f"{difference} Use the config that the weights were trained with.")
    if _sizing(trained) != _sizing(given):
        print(f"note: {difference} A model does best at its own scale.", file=sys.stderr)


def _test_transforms(settings: Settings) -> list[Settings] | None:
    section = settings.get("val_dataset") or settings.get("test_dataset") or {}
    return section.get("transforms")


def _scaling(transforms: list[Settings]) -> list[Any]:
    def by_channel(section: Settings, key: str) -> Any:
        return np.resize(section.get(key, _NORMALIZE_DEFAULT), 3).tolist()

    return [
        (each["type"], by_channel(each, "mean"), by_channel(each, "std"))
        for each in transforms
        if each["type"] in _SCALINGS
    ]


def _sizing(transforms: list[Settings]) -> list[Settings]:
    return [each for each in transforms if each["type"] not in _SCALINGS]


def _described(transforms: list[Settings]) -> str:
    return str(transforms).replace("'", "")
