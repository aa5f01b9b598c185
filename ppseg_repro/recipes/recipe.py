"""A config and the things built from it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import paddle
from paddleseg.cvlibs import manager

from ppseg_repro.data.own import OwnPhotos
from ppseg_repro.data.scans import ScanFolder
from ppseg_repro.data.test_time import Augmentation, Preprocessing
from ppseg_repro.errors import UserError, explained
from ppseg_repro.io.classes import Classes
from ppseg_repro.metrics.base import Scorer
from ppseg_repro.metrics.registry import scorer_class
from ppseg_repro.recipes import optimizers
from ppseg_repro.recipes.builder import StrictBuilder, check_arguments, construct
from ppseg_repro.recipes.config_files import (
    DATASET_KEYS,
    allowances,
    find_config,
    load_settings,
    test_time_transforms,
)
from ppseg_repro.recipes.folds import CrossValidation
from ppseg_repro.weights.checkpoints import CONFIG, MODEL
from ppseg_repro.weights.record import Settings, TrainingData
from ppseg_repro.weights.sources import locate
from ppseg_repro.weights.starting import load_to_fine_tune, load_with_new_heads


class Recipe:
    """Builds each part of a config when it is first asked for.

    Args:
        config: A config file or a bundled name; with `settings`, the file that those came from.
        opts: Overrides, each `dotted.key=value`.
        settings: A config that is already read.
    """

    def __init__(
        self, config: str | Path, opts: Sequence[str] = (), settings: Settings | None = None
    ) -> None:
        self.path = find_config(config) if settings is None else Path(config)
        self.settings = load_settings(self.path, opts, settings)
        self._builder = StrictBuilder(self.settings)
        test_config = dict(self.settings.get("test_config", {}))
        check_arguments(Augmentation, test_config, aug_eval=True, own_scale=False)
        own_scale, augments = test_config.pop("own_scale", False), test_config.pop("aug_eval", True)
        self.augmentation = construct(Augmentation, test_config) if augments else Augmentation()
        self.matches_scale = not own_scale and 1 in self.augmentation.scales
        """Whether photos are brought to the scale of training. Scales without 1 set their own."""
        folds = self.settings.get("cross_validation")
        self.folds: CrossValidation | None = (
            None if folds is None else construct(CrossValidation, folds)
        )
        self.trained_on: TrainingData | None = None
        """Of the weights in use. Own data is then split and read as it was for them."""

    @property
    def name(self) -> str:
        """What output folders are named after. A run's config and checkpoints have its name."""
        levels = {CONFIG: 0, MODEL: 1}.get(self.path.name)
        return self.path.stem if levels is None else self.path.resolve().parents[levels].name

    def has(self, split: str) -> bool:
        """Whether the config has a "train", "val" or "test" set."""
        return f"{'train' if self.folds else split}_dataset" in self.settings

    def allows(self, name: str) -> bool:
        """Whether the config's `allow` lets this pass."""
        return name in allowances(self.settings)

    def require(self, key: str) -> Any:
        """A top-level setting that the job cannot do without."""
        if key not in self.settings:
            raise UserError(f"{self.path} has no '{key}', which this command needs.")
        return self.settings[key]

    def build_model(self, pretrained: bool = True) -> paddle.nn.Layer:
        """A new model. Without `pretrained`, the config's starting weights are not loaded."""
        section = {"num_classes": self.num_classes, **self.require("model")}
        their_classes = section.pop("pretrained_classes", None)
        start = section.get("pretrained") if pretrained else None
        # Weights for the whole model make the backbone's own a needless download.
        section = section if pretrained and not start else _untrained(section)
        model = self._builder.build_component(section)
        if start and their_classes:
            original = self._builder.build_component(section | {"num_classes": their_classes})
            load_with_new_heads(model, original, locate(start))
        elif start:
            load_to_fine_tune(model, locate(start))
        return model

    @property
    def num_classes(self) -> int:
        """The model's, or else the data's, with the background."""
        for section in (self.settings.get(key, {}) for key in ("model", *DATASET_KEYS)):
            if section.get("num_classes") or section.get("classes"):
                return section.get("num_classes") or len(Classes.parse(section["classes"]).names)
        return 2

    @property
    def white_level(self) -> int | None:
        """The stored value of white in 16-bit photos, if the config sets it."""
        levels = (self.settings.get(key, {}).get("white_level") for key in DATASET_KEYS)
        return next(filter(None, levels), None)

    @cached_property
    def loss(self) -> dict[str, list[Any]]:
        """PaddleSeg's form: a loss in `types` and a weight in `coef` for each model output."""
        section = self.require("loss")
        types, coef = section.get("types"), section.get("coef")
        numbers = isinstance(coef, list) and all(isinstance(each, int | float) for each in coef)
        if not (types and coef and numbers and len(types) in (1, len(coef))):
            raise UserError(
                f"{self.path}: loss needs a list of numbers 'coef', and one of 'types' for each."
            )
        losses = [self._builder.build_component(each) for each in types]
        for loss in (part for each in losses for part in getattr(each, "losses", [each])):
            if hasattr(loss, "fit"):
                loss.fit(self.train_dataset)
        return {"types": losses * (len(coef) // len(losses)), "coef": coef}

    def build_optimizer(self, model: paddle.nn.Layer) -> paddle.optimizer.Optimizer:
        """An optimiser for `model`, with the config's learning rate schedule."""
        for key in ("iters", "optimizer", "lr_scheduler"):
            self.require(key)
        with explained(f"{self.path}: optimizer or lr_scheduler is wrong"):
            return optimizers.build_optimizer(self.settings, model)

    @cached_property
    def train_dataset(self) -> Any:
        """One of ours, or any of PaddleSeg's."""
        return self.dataset("train")

    def dataset(self, split: str) -> Any:
        """The config's "train", "val" or "test" data set."""
        dataset, earlier = self._build_dataset(split), self.trained_on
        if isinstance(dataset, ScanFolder) and earlier and earlier.scans:
            dataset.plan = earlier.scans
        if isinstance(dataset, OwnPhotos):
            dataset.raise_white_level(self.white_level or (earlier or TrainingData()).white_level)
        if dataset.num_classes != self.num_classes:
            raise UserError(
                f"{self.path}: the model has {self.num_classes} classes and "
                f"{split}_dataset has {dataset.num_classes}. Set the same num_classes in both."
            )
        if split == "train" and dataset.mode in ("val", "test"):
            raise UserError(f"{self.path}: train_dataset's mode must be train or trainval.")
        if split != "train" and not hasattr(dataset, "samples"):
            raise UserError(
                f"{self.path}: {type(dataset).__name__} cannot be scored. "
                "Read its files with ListDataset or FolderDataset."
            )
        return dataset

    def _build_dataset(self, split: str) -> Any:
        section = {"mode": split, **self.require(f"{'train' if self.folds else split}_dataset")}
        if self.trained_on and self.trained_on.group_by and section["type"] == "FolderDataset":
            section.setdefault("group_by", self.trained_on.group_by)
        if not self.folds:
            return self._builder.build_component(section)
        if split != "train":
            section |= {
                "mode": split,
                "transforms": test_time_transforms(self.settings, split) or [],
            }
        dataset = self._builder.build_component(self.folds.pooled_section(section))
        self.folds.restrict(dataset, section, section["mode"])
        return dataset

    def preprocessing(self, split: str | None = None) -> Preprocessing:
        """The transforms before the model, for the "val" or "test" set or for any photo."""
        sections = test_time_transforms(self.settings, split)
        if sections is None:
            raise UserError(
                f"{self.path} has no 'val_dataset', whose transforms this command needs."
            )
        if random := [each["type"] for each in sections if each["type"].startswith("Random")]:
            raise UserError(f"{self.path}: {random[0]} is for training, not for test time.")
        return Preprocessing([self._builder.build_component(each) for each in sections])

    def scorer(self) -> Scorer:
        """A new, empty scorer for the task."""
        arguments = dict(self.settings.get("metric", {"type": "MaskScorer"}))
        return construct(scorer_class(arguments.pop("type")), arguments)


def _untrained(section: Any) -> Any:
    """Without starting weights, but for those of an encoder that trained weights leave out."""
    if not isinstance(section, dict):
        return section
    encoder = manager.BACKBONES.components_dict.get(section.get("type"))
    if builds_on := getattr(encoder, "builds_on_pretrained", None):
        return section if builds_on(section) else section | {"pretrained": None}
    return {key: None if key == "pretrained" else _untrained(item) for key, item in section.items()}
