"""A config and the things built from it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import paddle

from ppseg_repro.backend.device import Device
from ppseg_repro.errors import UserError, explained
from ppseg_repro.inference.predictor import Augmentation, Predictor
from ppseg_repro.metrics.base import Scorer
from ppseg_repro.metrics.registry import scorer_class
from ppseg_repro.paths import CONFIGS, WEIGHTS
from ppseg_repro.recipes import optimizers
from ppseg_repro.recipes.builder import StrictBuilder, check_arguments, construct
from ppseg_repro.recipes.config_files import DATASET_KEYS, find_config, load_settings
from ppseg_repro.recipes.trained_with import check_preprocessing
from ppseg_repro.weights import checkpoints
from ppseg_repro.weights.checkpoints import CONFIG
from ppseg_repro.weights.pretrained import load_to_fine_tune, load_with_new_heads, locate
from ppseg_repro.weights.state import load_weights


class Recipe:
    """Builds each part of a config when it is first asked for."""

    def __init__(self, config: str | Path, opts: Sequence[str] | None = None) -> None:
        self.path = find_config(config)
        self.settings = load_settings(self.path, opts or ())
        self._builder = StrictBuilder(self.settings)
        self.config = self._builder.config
        self.augmentation = _augmentation(self.settings.get("test_config", {}))

    @property
    def name(self) -> str:
        """What output folders are named after. A run's saved config has the run's name."""
        return self.path.resolve().parent.name if self.path.name == CONFIG else self.path.stem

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
            load_to_fine_tune(model, locate(start), self.num_classes)
        return model

    @property
    def num_classes(self) -> int:
        sections = (self.settings.get(key, {}) for key in ("model", *DATASET_KEYS))
        return next((each["num_classes"] for each in sections if "num_classes" in each), 2)

    @cached_property
    def model(self) -> paddle.nn.Layer:
        """The model as training starts it."""
        return self.build_model()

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

    @cached_property
    def optimizer(self) -> paddle.optimizer.Optimizer:
        return self.build_optimizer(self.model)

    def build_optimizer(self, model: paddle.nn.Layer) -> paddle.optimizer.Optimizer:
        """An optimiser for `model`, with the config's learning rate schedule."""
        for key in ("iters", "optimizer", "lr_scheduler"):
            self.require(key)
        with explained(f"{self.path}: optimizer or lr_scheduler is wrong"):
            return optimizers.build_optimizer(self.settings, model)

    @cached_property
    def train_dataset(self) -> Any:
        return self.dataset("train")

    def dataset(self, split: str) -> Any:
        """The config's "train", "val" or "test" data set."""
        dataset = self._builder.build_component({"mode": split, **self.require(f"{split}_dataset")})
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

    @cached_property
    def preprocessing(self) -> list[Any]:
        """The transforms before the model, for any photo: val_dataset's, as in PaddleSeg."""
        return self.transforms("val" if "val_dataset" in self.settings else "test")

    def transforms(self, split: str) -> list[Any]:
        """The transforms of the "val" or "test" set."""
        sections = self.require(f"{split}_dataset").get("transforms") or []
        if random := [each["type"] for each in sections if each["type"].startswith("Random")]:
            raise UserError(f"{self.path}: {random[0]} is for training, not for {split}_dataset.")
        return [self._builder.build_component(each) for each in sections]

    def scorer(self) -> Scorer:
        """A new, empty scorer for the task."""
        arguments = dict(self.settings.get("metric", {"type": "MaskScorer"}))
        return construct(scorer_class(arguments.pop("type")), arguments)

    def weights_path(self, model_path: str | Path | None) -> Path | None:
        """The given weights, or else those shipped for this very config file."""
        if model_path is not None:
            return locate(model_path)
        # A config that inherits from a bundled one was trained on something else.
        shipped = WEIGHTS / f"{self.path.stem}.safetensors"
        return shipped if self.path.resolve().parent == CONFIGS and shipped.is_file() else None

    def trained_model(self, model_path: str | Path | None = None) -> paddle.nn.Layer:
        """The model in evaluation mode, with its trained weights."""
        model = self.build_model(pretrained=False)
        if path := self.weights_path(model_path):
            load_weights(model, path)
            check_preprocessing(path, self.path, self.settings)
        elif model.parameters():
            names = ", ".join(sorted(each.stem for each in WEIGHTS.glob("*.safetensors")))
            raise UserError(
                f"{self.path} has no shipped weights. Name trained ones with --model_path."
                + (f" These configs have them: {names}." if names else "")
            )
        model.eval()
        return model

    def predictor(self, device: Device, model_path: str | Path | None = None) -> Predictor:
        """The trained model, ready for photos."""
        model = self.trained_model(model_path)
        device.accelerate(model)
        path = self.weights_path(model_path)
        return Predictor(
            model,
            self.preprocessing,
            self.augmentation,
            threshold=checkpoints.recorded_threshold(path),
            binarise=self.scorer().binarise,
        )


def _augmentation(test_config: dict[str, Any]) -> Augmentation:
    """The scales and flips that `test_config` asks for."""
    check_arguments(Augmentation, test_config, aug_eval=True)
    section = dict(test_config)
    return construct(Augmentation, section) if section.pop("aug_eval", True) else Augmentation()


def _untrained(section: Any) -> Any:
    if not isinstance(section, dict):
        return section
    return {key: None if key == "pretrained" else _untrained(item) for key, item in section.items()}
