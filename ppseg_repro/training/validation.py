"""Validation during training, and the choice of the best model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import paddle

from ppseg_repro.inference.evaluation import describe, evaluate, headline
from ppseg_repro.inference.predictor import Predictor
from ppseg_repro.log import log
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.training.dashboard import Dashboard
from ppseg_repro.weights import checkpoints


class Validation:
    """Scores a run's models on `val_dataset` and keeps `best_model/`."""

    def __init__(self, recipe: Recipe, run: Path, enabled: bool) -> None:
        self._recipe, self._best = recipe, run / checkpoints.BEST
        self._key = recipe.scorer().key
        wanted = enabled and "val_dataset" in recipe.settings
        self._dataset: Any = recipe.dataset("val") if wanted else None
        self._on_test = self._dataset is not None and self._dataset.mode == "test"
        self._preprocessing = recipe.preprocessing if wanted else []
        self._why_last = self._reason_to_keep_last()

    def _reason_to_keep_last(self) -> str | None:
        if self._dataset is None:
            return "there is no validation"
        if self._on_test:
            return "val_dataset is a test set"
        trained_on = {
            each.image.resolve() for each in getattr(self._recipe.train_dataset, "samples", ())
        }
        if any(each.image.resolve() in trained_on for each in self._dataset.samples):
            return "the validation images are also trained on, so their scores run high"
        return None

    def __str__(self) -> str:
        if self._why_last:
            return f"best_model is the last model: {self._why_last}."
        return f"best_model is chosen by {self._key} on {len(self._dataset)} validation images."

    def __call__(
        self,
        model: paddle.nn.Layer,
        weights: Mapping[str, paddle.Tensor],
        step: int,
        dashboard: Dashboard | None,
    ) -> dict[str, Any]:
        """Score `model`, keep its weights if they are the best, and give what it scored."""
        found = self._score(model, step, dashboard) if self._dataset is not None else {"scores": {}}
        if self._why_last or self._is_best(found["scores"][self._key]):
            arrays = checkpoints.arrays_of(weights)
            state = {"iter": step, "selected": not self._why_last, **found}
            state["config"] = self._recipe.settings
            checkpoints.write_checkpoint(self._best, {checkpoints.MODEL: arrays}, state)
            if not self._why_last:
                log(f"[EVAL] The best {self._key} so far. Saved {self._best}.")
        return found

    def _score(
        self, model: paddle.nn.Layer, step: int, dashboard: Dashboard | None
    ) -> dict[str, Any]:
        predictor = Predictor(model, self._preprocessing)
        result = evaluate(predictor, self._dataset, self._recipe.scorer())
        log(f"[EVAL] iter: {step}, images: {len(result.names)}, {describe(result)}")
        if dashboard:
            dashboard.add_scalars("Evaluate", headline(result), step)
            dashboard.add_pictures(predictor, self._dataset, step)
            if result.curve is not None:
                dashboard.add_curve("Evaluate", result.curve, step)
        threshold = {} if self._on_test else {"threshold": result.threshold}
        return {"scores": headline(result), **threshold}

    def _is_best(self, score: float) -> bool:
        if not self._best.is_dir():
            return True
        state = checkpoints.read_checkpoint_state(self._best)
        best = state["scores"].get(self._key) if state["selected"] else None
        return best is None or score > best
