"""Runs a study's arms and seeds: train, predict, score, record."""

import subprocess
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ppseg_repro import __version__
from ppseg_repro.backend.device import Device
from ppseg_repro.backend.internals import PADDLE_VERSION
from ppseg_repro.errors import UserError
from ppseg_repro.inference.evaluation import describe, score_folds
from ppseg_repro.inference.predictor import Predictor
from ppseg_repro.inference.scan_files import scan_pictures
from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.io.photos import as_bytes, as_photo
from ppseg_repro.io.scans import Scan
from ppseg_repro.log import log
from ppseg_repro.recipes.config_files import find_config
from ppseg_repro.recipes.folds import CrossValidation
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.recipes.trained import Trained
from ppseg_repro.reports.pictures import scores_picture, truth_picture
from ppseg_repro.runtime import processor_name, usable_cores
from ppseg_repro.scoring.output import Output
from ppseg_repro.scoring.results import METRICS_FILE, load_result, save_result
from ppseg_repro.studies.files import EXAMPLE, TEST, WEIGHTS_FILE, Study, read_record, write_record
from ppseg_repro.training.loop import TrainOptions, train
from ppseg_repro.training.run_folder import changed_settings
from ppseg_repro.weights import checkpoints
from ppseg_repro.weights.state import save_safetensors

_ONLY_FOR_SCORING = ("test_config", "test_dataset", "allow")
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

    def _recipe(
        self, name: str, seed: int, scoring: str = TEST, more: Sequence[str] = ()
    ) -> Recipe:
        arm = self.study.arms[name]
        opts = [*arm.opts, f"seed={seed}", *arm.scorings.get(scoring, []), *more]
        return Recipe(find_config(arm.config, self.study.folder), opts)

    def _models(self, arm: str, seed: int, scoring: str = TEST) -> list[tuple[Recipe, Path]]:
        """The recipe and the folder of a run's one model, or of each fold's."""
        recipe, work = (
            self._recipe(arm, seed, scoring),
            self.study.run_folder(self.save_dir, arm, seed),
        )
        if not self.study.arms[arm].all_folds:
            return [(recipe, work)]
        return [
            (
                self._recipe(arm, seed, scoring, [f"cross_validation.fold={fold}"]),
                work / f"fold_{fold}",
            )
            for fold in range((recipe.folds or CrossValidation()).folds)
        ]

    def _is_recorded(self, arm: str, seed: int) -> bool:
        """Whether the run is recorded as the study now has it, with every scoring."""
        folder = self.study.run_folder(self.results_dir, arm, seed)
        work = self.study.run_folder(self.save_dir, arm, seed)
        record, settings = read_record(folder), self._recipe(arm, seed).settings
        if record and (changed := changed_settings(record["config"], settings, ())):
            raise UserError(
                f"{folder} records another recipe than the study now names: {changed}. "
                f"Delete it and {work}, or choose another --results_dir and --save_dir."
            )
        if record and not self._stale_scorings(arm, seed, record):
            return True
        for recipe, model in self._models(arm, seed):
            self._check_checkpoints(model, recipe.settings, bool(record and record["training"]))
        return False

    def _stale_scorings(self, arm: str, seed: int, record: dict[str, Any]) -> list[str]:
        folder = self.study.run_folder(self.results_dir, arm, seed)

        def is_current(name: str, opts: list[str]) -> bool:
            if not (folder / name / METRICS_FILE).is_file():
                return False
            if "scorings" in record:
                return record["scorings"].get(name) == opts
            # Without the overrides on record, only scales and flips can be told from the result.
            made = load_result(folder / name).protocol["prediction"]
            views = asdict(self._recipe(arm, seed, name).augmentation)
            return (
                all(opt.startswith("test_config.") for opt in opts)
                and views.items() <= made.items()
            )

        scorings = self.study.arms[arm].scorings
        return [name for name, opts in scorings.items() if not is_current(name, opts)]

    def _check_checkpoints(self, work: Path, settings: dict[str, Any], is_recorded: bool) -> None:
        """A study resumes only the very run that it names, and deletes no model."""
        if not checkpoints.saved_models(work):
            if is_recorded:
                raise UserError(
                    f"The scorings of {work.name} have changed, and {work} no longer holds its "
                    "weights. To train it again, choose another --results_dir."
                )
            return
        fix = "Move it away, or choose another --save_dir."
        if not checkpoints.list_checkpoints(work):
            raise UserError(f"{work} holds a model, but no checkpoint to go on from. {fix}")
        state = checkpoints.read_checkpoint_state(checkpoints.checkpoint_to_resume(work))
        if changed := changed_settings(state["config"], settings, _ONLY_FOR_SCORING):
            raise UserError(f"{work} was trained with other settings: {changed}. {fix}")

    def _run_one(self, arm: str, seed: int) -> None:
        log(f"{self.study.name}: {arm}, seed {seed}.")
        recipe, commit = self._recipe(arm, seed), _commit()
        work = self.study.run_folder(self.save_dir, arm, seed)
        folder = self.study.run_folder(self.results_dir, arm, seed)
        models = self._models(arm, seed)
        models[0][0].dataset(TEST)  # Missing test data should stop the run before it trains.
        trainings = [self._train(*model) for model in models if recipe.has("train")]
        for scoring in (TEST, *self.study.arms[arm].scorings):
            trained = [_trained(*model) for model in self._models(arm, seed, scoring)]
            result = score_folds(
                trained, self.device.in_float32(), TEST, Output(work / scoring, overwrite=True)
            )
            log(f"{arm}, seed {seed}, {scoring}: {describe(result)}")
            result.protocol["prediction"]["weights"].pop("path", None)  # Records are published.
            Output(folder / scoring, overwrite=True).check(result.metric, {})
            save_result(result, folder / scoring)
        self._draw_example(_trained(*models[0]), folder / EXAMPLE)
        cores = usable_cores()
        record = {
            "study": self.study.name,
            "arm": arm,
            "seed": seed,
            "commit": commit,
            "versions": {"ppseg_repro": __version__, "paddle": PADDLE_VERSION},
            "hardware": {
                "processor": f"{processor_name()}, {cores} core{'s' * (cores > 1)}",
                "device": str(self.device),
            },
            "training": _together(trainings) if trainings else None,
            "scorings": self.study.arms[arm].scorings,
            "config": recipe.settings,
        }
        write_record(folder, record)  # Last, so that a record stands for a finished run.

    def _train(self, recipe: Recipe, work: Path) -> dict[str, Any]:
        """Train or resume, and save the chosen model as it would be shipped."""
        resume = work if checkpoints.list_checkpoints(work) else None
        workers = 4 * self.device.is_gpu
        options = TrainOptions(
            work, resume, log_iters=100, keep_checkpoint_max=1, num_workers=workers
        )
        train(recipe, self.device, options)
        last = checkpoints.read_checkpoint_state(checkpoints.checkpoint_to_resume(work))
        best = checkpoints.read_checkpoint_state(work / checkpoints.BEST)
        trained = Trained.of(recipe, work)
        with self.device.active():
            save_safetensors(
                trained.model(),
                work / WEIGHTS_FILE,
                trained.record.stored() | {"config": recipe.settings},
            )
        dataset = recipe.train_dataset
        return {
            "seconds": round(last["seconds"], 1),
            "cpu_seconds": round(last["cpu_seconds"], 1),
            "threads": self.device.threads,
            "images": len(dataset),
            "data_sha256": dataset.checksum(),
            "notes": dataset.notes(),
            "best_model": {
                key: best.get(key) for key in ("iter", "selected", "scores", "threshold")
            },
        }

    def _draw_example(self, trained: Trained, path: Path) -> None:
        """The first test photo, its truth and its prediction: fixed, so never a flattering pick."""
        dataset, predictor = trained.recipe.dataset(TEST), Predictor.of(trained, self.device, TEST)
        photo, truth = (
            read(dataset.samples[0]) for read in (dataset.read_photo, dataset.read_truth)
        )
        if isinstance(photo, Scan):
            strip = Image.fromarray(np.vstack(scan_pictures(predictor, photo, truth.label)))
        else:
            (scores,) = predictor.predict([predictor.prepare(photo)])
            pictures = (
                as_bytes(photo),
                truth_picture(truth.label, dataset.num_classes),
                scores_picture(scores),
            )
            strip = Image.fromarray(np.hstack([as_photo(each) for each in pictures]))
        strip.thumbnail((strip.width, _EXAMPLE_HEIGHT))
        with atomic_path(path) as temporary:
            strip.save(temporary, quality=85)


def _trained(recipe: Recipe, work: Path) -> Trained:
    return Trained.of(recipe, work / WEIGHTS_FILE if recipe.has("train") else None)


def _together(trainings: list[dict[str, Any]]) -> dict[str, Any]:
    """The record of a run's training. Folds add up their time, and keep their own records."""
    if len(trainings) == 1:
        return trainings[0]
    times = {
        key: round(sum(each[key] for each in trainings), 1) for key in ("seconds", "cpu_seconds")
    }
    return trainings[0] | times | {"folds": trainings}


def _commit() -> str | None:
    """The checkout's commit, marked if its code has been edited. None for an installed package."""
    checkout = Path(__file__).resolve().parents[2]
    if not (checkout / ".git").exists():
        return None

    def git(*arguments: str) -> str:
        command = ["git", "-C", str(checkout), *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    return git("rev-parse", "HEAD") + "-edited" * bool(git("status", "--short", "ppseg_repro"))
