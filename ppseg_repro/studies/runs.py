"""Runs a study's arms and seeds: train, predict, score, record."""

import subprocess
from collections.abc import Collection
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from PIL import Image

from ppseg_repro.backend.device import Device
from ppseg_repro.errors import UserError
from ppseg_repro.inference.evaluation import describe, score_model
from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.log import log
from ppseg_repro.metrics.results import save_result
from ppseg_repro.recipes.config_files import find_config
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.reports.pictures import class_colours, quantise, truth_picture
from ppseg_repro.runtime import processor_name, usable_cores
from ppseg_repro.studies.files import EXAMPLE, TEST, WEIGHTS_FILE, Study, read_record, write_record
from ppseg_repro.training.loop import TrainOptions, train
from ppseg_repro.weights import checkpoints
from ppseg_repro.weights.state import save_safetensors

_EXAMPLE_HEIGHT = 240


@dataclass(frozen=True)
class StudyRunner:
    """Keeps checkpoints under `save_dir` and the small records under `results_dir`."""

    study: Study
    device: Device
    save_dir: Path
    results_dir: Path

    def run(self, arms: Collection[str], seeds: Collection[int]) -> None:
        """Do what is not yet recorded, every arm of one seed before the next seed."""
        runs = [(arm, seed) for seed in seeds for arm in arms]
        # A fault in the last arm's config should not wait for the first arm's training.
        pending = [run for run in runs if not self._is_recorded(*run)]
        log(f"{self.study.name}: {len(runs) - len(pending)} of {len(runs)} runs are recorded.")
        for arm, seed in pending:
            self._run_one(arm, seed)

    def _recipe(self, name: str, seed: int, scoring: str = TEST) -> Recipe:
        arm = self.study.arms[name]
        opts = [*arm.opts, f"seed={seed}", *arm.scorings.get(scoring, [])]
        return Recipe(find_config(arm.config, self.study.folder), opts)

    def _is_recorded(self, arm: str, seed: int) -> bool:
        folder = self.study.run_folder(self.results_dir, arm, seed)
        record, settings = read_record(folder), self._recipe(arm, seed).settings
        if record and record["config"] != settings:
            raise UserError(
                f"{folder} records another recipe than the study now names. "
                "Delete it, or choose another --results_dir."
            )
        return record is not None

    def _run_one(self, arm: str, seed: int) -> None:
        log(f"{self.study.name}: {arm}, seed {seed}.")
        recipe, commit = self._recipe(arm, seed), _commit()
        work = self.study.run_folder(self.save_dir, arm, seed)
        folder = self.study.run_folder(self.results_dir, arm, seed)
        recipe.dataset(TEST)  # Missing test data should stop the run before it trains.
        training = self._train(recipe, work) if "train_dataset" in recipe.settings else None
        weights = work / WEIGHTS_FILE if training else None
        for scoring in (TEST, *self.study.arms[arm].scorings):
            scored = self._recipe(arm, seed, scoring)
            result = score_model(scored, self.device, weights, TEST, work / scoring)
            log(f"{arm}, seed {seed}, {scoring}: {describe(result)}")
            save_result(result, folder / scoring)
        self._draw_example(recipe, weights, folder / EXAMPLE)
        record = {
            "study": self.study.name,
            "arm": arm,
            "seed": seed,
            "commit": commit,
            "versions": {"ppseg_repro": version("ppseg-repro"), "paddle": paddle.__version__},
            "hardware": {
                "processor": f"{processor_name()}, {usable_cores()} cores",
                "device": str(self.device),
            },
            "training": training,
            "config": recipe.settings,
        }
        write_record(folder, record)  # Last, so that a record stands for a finished run.

    def _train(self, recipe: Recipe, work: Path) -> dict[str, Any]:
        """Train or resume, and save the chosen model as it would be shipped."""
        resume = work if checkpoints.list_checkpoints(work) else None
        options = TrainOptions(
            work,
            resume,
            # Without a checkpoint, all that can be there is the best model of a run just begun.
            overwrite=resume is None,
            log_iters=100,
            keep_checkpoint_max=1,
            num_workers=4 * self.device.is_gpu,
        )
        train(recipe, self.device, options)
        last = checkpoints.read_checkpoint_state(checkpoints.checkpoint_to_resume(work))
        best = checkpoints.read_checkpoint_state(work / checkpoints.BEST)
        metadata = {"threshold": best.get("threshold", 0.5), "config": recipe.settings}
        save_safetensors(recipe.trained_model(work), work / WEIGHTS_FILE, metadata)
        dataset = recipe.train_dataset
        return {
            "seconds": round(last["seconds"], 1),
            "cpu_seconds": round(last["cpu_seconds"], 1),
            "threads": self.device.threads,
            "images": len(dataset),
            "data_sha256": dataset.checksum(),
            "notes": dataset.notes(),
            "best_model": {key: best.get(key) for key in ("iter", "selected", "scores")},
        }

    def _draw_example(self, recipe: Recipe, weights: Path | None, path: Path) -> None:
        """The first test photo, its truth and its prediction: fixed, so never a flattering pick."""
        dataset = recipe.dataset(TEST)
        photo, truth = (
            read(dataset.samples[0]) for read in (dataset.read_photo, dataset.read_truth)
        )
        scores = recipe.predictor(self.device, weights)(photo)
        marked = truth_picture(truth.label, dataset.num_classes)
        if scores.ndim == 3:
            maps = [marked, class_colours()[scores.argmax(axis=0)]]
        else:
            maps = [np.dstack([each] * 3) for each in (marked, quantise(scores))]
        strip = Image.fromarray(np.hstack([photo, *maps]))
        strip.thumbnail((strip.width, _EXAMPLE_HEIGHT))
        with atomic_path(path) as temporary:
            strip.save(temporary, quality=85)


def _commit() -> str | None:
    """The checkout's commit, marked if its code has been edited. None for an installed package."""
    checkout = Path(__file__).resolve().parents[2]
    if not (checkout / ".git").exists():
        return None

    def git(*arguments: str) -> str:
        command = ["git", "-C", str(checkout), *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    return git("rev-parse", "HEAD") + "-edited" * bool(git("status", "--short", "ppseg_repro"))
