"""Validation during training, and the choice of the best model."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import paddle

from ppseg_repro.backend.device import Device
from ppseg_repro.data.base import LabelledPhotos
from ppseg_repro.errors import UserError
from ppseg_repro.inference.evaluation import describe, evaluate, headline
from ppseg_repro.inference.predictor import Predictor
from ppseg_repro.io.labels import pixels_per_class
from ppseg_repro.log import log
from ppseg_repro.metrics.agreement import OrientationCheck
from ppseg_repro.metrics.pixel_scorer import PixelScorer
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.training.dashboard import Dashboard
from ppseg_repro.training.survey import Survey
from ppseg_repro.weights import checkpoints
from ppseg_repro.weights.checkpoints import BEST, EMA, MODEL
from ppseg_repro.weights.record import Record
from ppseg_repro.weights.state import load_weights


class Validated(NamedTuple):
    """What validation found for one model."""

    scores: dict[str, float]
    threshold: float


class Validation:
    """Scores a run's models on `val_dataset`, in float32 as `val` does, and keeps `best_model/`."""

    def __init__(self, recipe: Recipe, survey: Survey, device: Device, run: Path) -> None:
        self._recipe, self._survey, self._device = recipe, survey, device.in_float32()
        self._dataset, self.best = survey.val, run / BEST
        scorer = recipe.scorer()
        self._key = scorer.key
        self.unscored = Validated({}, getattr(scorer, "threshold", 0.5))
        self._why_last = self._reason_to_keep_last()

    def _reason_to_keep_last(self) -> str | None:
        if self._dataset is None:
            return "there is no validation"
        if self._dataset.mode == "test":
            return "val_dataset is a test set"
        if self._survey.val_is_trained_on:
            return "the validation images are also trained on, so their scores run high"
        if _has_no_foreground(self._dataset):
            return "no validation mask has any foreground, so their scores tell nothing"
        return None

    def __str__(self) -> str:
        if self._why_last:
            return f"best_model is the last model: {self._why_last}."
        return (
            f"best_model is chosen by {self._key} on {len(self._dataset or ())} validation images."
        )

    def score(self, model: paddle.nn.Layer, step: int, dashboard: Dashboard | None) -> Validated:
        """The threshold is chosen only on photos that are held out."""
        if self._dataset is None:
            return self.unscored
        predictor = Predictor(
            model,
            self._recipe.preprocessing("val"),
            replace(self._recipe.augmentation, scales=[1.0]),
            self._device,
            scale=self._survey.data.scale,
            scans=self._survey.data.scans,
        )
        scorer = self._recipe.scorer()
        if isinstance(scorer, PixelScorer):  # A model that has just begun may well look inverted.
            scorer.check = OrientationCheck(invert=False, transpose=False)
        result = evaluate(predictor, self._dataset, scorer)
        log(f"[EVAL] iter: {step}, images: {len(result.names)}, {describe(result)}")
        if dashboard:
            dashboard.add_scalars("Evaluate", headline(result), step)
            dashboard.add_pictures(predictor, self._dataset, step)
            if result.curve is not None:
                dashboard.add_curve("Evaluate", result.curve, step)
        return Validated(
            headline(result), self.unscored.threshold if self._why_last else result.threshold
        )

    def state(self, found: Validated) -> dict[str, Any]:
        """What a checkpoint records of its validation and its recipe."""
        record = Record(self._recipe.settings, found.threshold, self._survey.data)
        return {"scores": found.scores, **record.stored()}

    def offer(self, model: paddle.nn.Layer, step: int, found: Validated) -> None:
        """Keep the model if it is the best. One that scores chose yields only to better scores."""
        best = self._chosen_state()
        if best and self._why_last:
            log(f"{self.best} stays that of iteration {best['iter']}, which validation chose.")
        # Nothing beats a score of 0 or NaN until a model finds something, so there the later wins.
        elif not (
            best and (score := best["scores"].get(self._key)) and score >= found.scores[self._key]
        ):
            self._keep(model, step, found)

    def renew_best(self, checkpoint: Path) -> None:
        """On resuming: score the best model again if the data has changed, or start from here."""
        best = self._chosen_state()
        if self._why_last or best.get("data", {}).get("val_sha256") == self._survey.data.val_sha256:
            return
        source = self.best if best else checkpoint
        log(f"Scoring {source} on the validation data as it is now.")
        model = self._recipe.build_model(pretrained=False)
        load_weights(model, source / (EMA if (source / EMA).is_file() else MODEL))
        self._device.accelerate(model)
        model.eval()
        step = checkpoints.read_checkpoint_state(source)["iter"]
        self._keep(model, step, self.score(model, step, None))

    def _chosen_state(self) -> dict[str, Any]:
        """The best model's state, if scores chose it."""
        exists = (self.best / checkpoints.STATE).is_file()
        state = checkpoints.read_checkpoint_state(self.best) if exists else {}
        return state if state.get("selected") else {}

    def _keep(self, model: paddle.nn.Layer, step: int, found: Validated) -> None:
        state = {"iter": step, "selected": not self._why_last, **self.state(found)}
        checkpoints.write_checkpoint(
            self.best, {MODEL: checkpoints.arrays_of(model.state_dict())}, state
        )
        if not self._why_last:
            log(f"[EVAL] The best {self._key} so far. Saved {self.best}.")


def _has_no_foreground(dataset: LabelledPhotos) -> bool:
    with suppress(UserError):  # The file is refused by name when it is scored.
        labels = map(dataset.read_label, dataset.samples)
        return not any(pixels_per_class(label, dataset.num_classes)[1:].any() for label in labels)
    return False
