"""Trained weights with the recipe that goes with them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import paddle

from ppseg_repro.backend.internals import parameters_left_at_zero
from ppseg_repro.data.own import OwnPhotos
from ppseg_repro.errors import UserError
from ppseg_repro.io.photos import WHITE_LEVELS
from ppseg_repro.io.splits import UNGROUPED
from ppseg_repro.paths import CONFIGS
from ppseg_repro.recipes.config_files import OWN_TYPES
from ppseg_repro.recipes.preprocessing_checks import check_against_training
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.weights.files import WEIGHTS_SUFFIXES, weights_file
from ppseg_repro.weights.record import Record, Settings, TrainingData, read_record
from ppseg_repro.weights.sources import RECOMMENDED, holds_weights, locate, shipped, shipped_names
from ppseg_repro.weights.state import load_weights


@dataclass(frozen=True)
class Trained:
    """A recipe, its weights file, and what that file records. A classical operator has none."""

    recipe: Recipe
    weights: Path | None
    record: Record

    @classmethod
    def find(
        cls, config: str | Path | None, model_path: str | Path | None, opts: Sequence[str] = ()
    ) -> "Trained":
        """Either may be left out: weights carry their config, and some configs ship weights."""
        if config and not model_path and _names_weights(Path(config)):
            config, model_path = None, config
        if config:
            config = RECOMMENDED.get(str(config), config)
            return cls.of(Recipe(config, opts), model_path)
        if not model_path:
            raise UserError("Name a config with -c, or trained weights with --model_path.")
        weights = weights_file(locate(model_path))
        if not (settings := read_record(weights).config):
            raise UserError(f"{weights} does not record its config. Name that with -c.")
        return cls.of(Recipe(weights, opts, settings), weights)

    @classmethod
    def of(cls, recipe: Recipe, model_path: str | Path | None) -> "Trained":
        """By default, with the weights shipped for this very config file."""
        # A config that inherits from a bundled one was trained on something else.
        is_shipped = recipe.path.resolve().parent == CONFIGS and recipe.path.stem in shipped_names()
        if not (model_path or is_shipped):
            return cls(recipe, None, Record())
        weights = weights_file(locate(model_path) if model_path else shipped(recipe.path.stem))
        record = read_record(weights)
        if record.config and not record.data:
            record = replace(record, data=_data_of_version_1(record.config, weights))
        recipe.trained_on = record.data
        _keep_default_widths(
            recipe.settings.get("model", {}), (record.config or {}).get("model", {})
        )
        return cls(recipe, weights, record)

    def model(self, split: str | None = None) -> paddle.nn.Layer:
        """The model in evaluation mode, if the transforms of `split` suit its weights."""
        with parameters_left_at_zero():
            model = self.recipe.build_model(pretrained=False)
        if self.weights:
            load_weights(model, self.weights)
            check_against_training(self.recipe, split, self.record.config or {}, self.weights)
        elif model.parameters():
            raise UserError(
                f"{self.recipe.path} has no shipped weights. Name trained ones with --model_path. "
                f"These configs have them: {', '.join(shipped_names())}."
            )
        model.eval()
        return model


def _names_weights(path: Path) -> bool:
    return path.suffix in WEIGHTS_SUFFIXES or (path.is_dir() and holds_weights(path))


def _keep_default_widths(model: Settings, trained: Settings) -> None:
    """Stored weights still open under a config whose base has since been given other widths."""
    if model.get("type") == trained.get("type") == "SDUNet" and "widths" not in trained:
        model.pop("widths", None)


def _data_of_version_1(config: Settings, weights: Path) -> TrainingData | None:
    """A run without a record of its data split it photo by photo, and took 65535 for white."""
    if config.get("train_dataset", {}).get("type") not in OWN_TYPES:
        return None
    data = TrainingData(group_by=UNGROUPED)
    with suppress(UserError):  # Where its photos are gone, nothing tells whether they had 16 bits.
        recipe = Recipe(weights, settings=config)
        recipe.trained_on = data
        dataset = recipe.train_dataset
        if isinstance(dataset, OwnPhotos) and (dataset.white_level or 0) > WHITE_LEVELS[0]:
            return replace(data, white_level=WHITE_LEVELS[-1])
    return data
