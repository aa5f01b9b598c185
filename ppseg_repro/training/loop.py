"""The training loop."""

import math
import threading
import time
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from ppseg_repro.backend.device import Device
from ppseg_repro.backend.optimizer_state import export_state, import_state
from ppseg_repro.backend.processes import Processes
from ppseg_repro.backend.workers import WorkerLost
from ppseg_repro.errors import Diverged, UserError, explained
from ppseg_repro.log import log
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.recipes.trained import Trained
from ppseg_repro.training.averaging import MovingAverage
from ppseg_repro.training.batches import Batches, derive_seed, seed_numpy
from ppseg_repro.training.dashboard import Dashboard
from ppseg_repro.training.interrupts import stop_requests
from ppseg_repro.training.progress import Progress, log_line
from ppseg_repro.training.run_folder import FREE_ON_RESUMING, RunFolder, changed_settings, locked
from ppseg_repro.training.step import TrainStep
from ppseg_repro.training.survey import survey
from ppseg_repro.training.validation import Validated, Validation
from ppseg_repro.weights import checkpoints
from ppseg_repro.weights.checkpoints import CONFIG, EMA, MODEL, OPTIMIZER, SCALER, arrays_of
from ppseg_repro.weights.files import read_state
from ppseg_repro.weights.sources import locate
from ppseg_repro.weights.state import load_weights

_NEW_RUN: dict[str, Any] = {"iter": 0, "seconds": 0, "cpu_seconds": 0, "vdl_bytes": 0}


@dataclass(frozen=True)
class TrainOptions:
    """How a run is carried out. What it learns is in the recipe."""

    save_dir: Path
    resume_model: Path | None = None
    overwrite: bool = False
    log_iters: int = 10
    keep_checkpoint_max: int = 5
    num_workers: int = 0
    do_eval: bool = True
    use_vdl: bool = True
    use_ema: bool = False


def train(recipe: Recipe, device: Device, options: TrainOptions) -> None:
    """Train to the recipe's `iters`. Ctrl-C saves a checkpoint, then raises KeyboardInterrupt."""
    resumed = options.resume_model and checkpoints.checkpoint_to_resume(options.resume_model)
    folder = RunFolder(options.save_dir, recipe, resumed)
    with device.active(), ExitStack() as stack:
        processes = Processes(device.is_gpu)
        if processes.is_writer:
            stack.enter_context(locked(folder.path))
            folder.claim(options.overwrite)
        run = _Run(recipe, device, options, processes, folder, resumed)
        processes.on_writer(run.open_folder)
        run.loop(stack.enter_context(stop_requests()))


class _Run:
    def __init__(
        self,
        recipe: Recipe,
        device: Device,
        options: TrainOptions,
        processes: Processes,
        folder: RunFolder,
        resumed: Path | None,
    ) -> None:
        self.recipe, self.device, self.options = recipe, device, options
        self.processes, self.resumed, self.folder = processes, resumed, folder
        self.clock = time.perf_counter(), time.process_time()
        self.iters, self.batch_size = recipe.require("iters"), recipe.require("batch_size")
        self.seed = recipe.settings.setdefault("seed", 0)
        self.before = self._state_to_resume(resumed) if resumed else _NEW_RUN
        self.dashboard: Dashboard | None = None

        trained = Trained.of(recipe, resumed / MODEL) if resumed else None
        if not resumed and (start := recipe.require("model").get("pretrained")):
            folder.starting_weights = locate(start)
        self.survey = survey(recipe, options.do_eval, folder.starting_weights, bool(resumed))
        self.dataset = recipe.train_dataset
        self.validation = Validation(recipe, self.survey, device, folder.path)
        paddle.seed(derive_seed(self.seed, "weights"))
        seed_numpy(derive_seed(self.seed, "weights"))
        self.model = trained.model() if trained else recipe.build_model()
        processes.share_weights(self.model)
        self.ema = self._build_ema()
        optimizer = recipe.build_optimizer(self.model)
        self.step = TrainStep(self.model, recipe.loss, optimizer, device, processes)
        if resumed:
            self._resume_optimizer(resumed)

    def _state_to_resume(self, checkpoint: Path) -> dict[str, Any]:
        state = checkpoints.read_checkpoint_state(checkpoint)
        if changed := changed_settings(state["config"], self.recipe.settings, FREE_ON_RESUMING):
            raise UserError(
                f"{checkpoint} was trained with other settings: {changed}. Resume with "
                f"-c {checkpoint.parent / CONFIG}, or start anew from it with model.pretrained."
            )
        if state["iter"] > self.iters:
            raise UserError(f"{checkpoint} is past iteration {self.iters}. Raise --iters.")
        return state if self.folder.holds_resumed else state | {"vdl_bytes": 0}

    def _build_ema(self) -> MovingAverage | None:
        """A resumed run keeps its average, asked for or not."""
        if self.resumed and (self.resumed / EMA).is_file():
            average = self.recipe.build_model(pretrained=False)
            load_weights(average, self.resumed / EMA)
        elif self.options.use_ema:
            average = self.recipe.build_model(pretrained=False)
            average.set_state_dict(self.model.state_dict())
        else:
            return None
        self.device.accelerate(average)
        return MovingAverage(average, self.model)

    def _resume_optimizer(self, checkpoint: Path) -> None:
        with explained(f"{checkpoint / OPTIMIZER} is not this model's optimiser state"):
            import_state(self.model, self.step.optimizer, read_state(checkpoint / OPTIMIZER))
        if self.step.scaler and (checkpoint / SCALER).is_file():
            for name, value in read_state(checkpoint / SCALER).items():
                self.step.scaler.state[name].set_value(value)

    def open_folder(self) -> None:
        self._announce()
        self.folder.open()
        if self.options.use_vdl:
            self.dashboard = Dashboard(self.folder, self.before["vdl_bytes"])
            log(f"To watch: ppseg-repro board --logdir {self.folder.path}")
        if not self.resumed:
            return
        done, has_best = self.before["iter"], self.validation.best.is_dir()
        if (
            self.folder.in_the_way and done == self.iters
        ):  # No later save will take the folder over.
            self._checkpoint(done, validate=True)
        elif not self.folder.in_the_way:
            if has_best:
                self.validation.renew_best(self.resumed)
            # A run may have stopped between a checkpoint and its validation.
            if self._validates_at(done) and not ("scores" in self.before and has_best):
                self._keep_if_best(done, self._score(done))

    def _announce(self) -> None:
        others = f", {self.processes.count} processes" * (self.processes.count > 1)
        log(f"Training on {self.device}{others}. Saving to {self.folder.path}.")
        log(f"{len(self.dataset)} training samples. {self.validation}")
        for note in self.survey.notes:
            log(note)
        if weights := getattr(self.recipe.loss["types"][0], "weights", None):
            log(f"Class weights: {', '.join(f'{each:.4f}' for each in weights)}.")
        if self.resumed:
            planned = self.before["config"]["iters"]
            change = f" iters was {planned} and is now {self.iters}." * (planned != self.iters)
            log(f"Resuming {self.resumed}.{change}")

    def _validates_at(self, done: int) -> bool:
        return done % self.recipe.settings.get("save_interval", 1000) == 0 or done == self.iters

    def loop(self, stop_requested: threading.Event) -> None:
        rank, ranks = self.processes.rank, self.processes.count
        steps = range(self.before["iter"], self.iters)
        source = Batches(self.dataset, self.batch_size, self.seed, steps, rank, ranks)
        progress = Progress(self.batch_size * ranks, getattr(self.model, "output_names", ()))
        self.model.train()
        with closing(source.tensors(self.options.num_workers)) as batches:
            for done in range(steps.start + 1, steps.stop + 1):
                try:
                    with progress.reading():
                        batch = next(batches)
                except WorkerLost:
                    if done > steps.start + 1 and self.processes.is_writer:
                        self._checkpoint(done - 1, validate=False)
                    raise
                rate = self.step.optimizer.get_lr()
                progress.add(self._learn(batch, done))
                # Several processes can agree to stop only where they all wait for one another.
                alone_and_stopping = ranks == 1 and stop_requested.is_set()
                logs = done % self.options.log_iters == 0
                if logs or alone_and_stopping or self._validates_at(done):
                    self._pause(progress, done, rate, stop_requested)
        if self.processes.is_writer:
            self.folder.prune(self.iters, self.options.keep_checkpoint_max)
            log(f"Done. The model to use is {self.validation.best}.")

    def _learn(self, batch: dict[str, paddle.Tensor], done: int) -> paddle.Tensor:
        paddle.seed(derive_seed(self.seed, "step", done, self.processes.rank))
        is_first = done == self.before["iter"] + 1
        with (
            explained("The config's model and loss fail on a batch") if is_first else nullcontext()
        ):
            losses = self.step(batch)
        if self.ema:
            self.ema.update(done)
        return losses

    def _pause(
        self, progress: Progress, done: int, rate: float, stop_requested: threading.Event
    ) -> None:
        """Log, save and stop as due: the only place where the host waits for the device."""
        self._report(progress, done, rate)
        stop = self.processes.any(stop_requested.is_set()) and done < self.iters
        if stop or self._validates_at(done):
            self.processes.on_writer(lambda: self._checkpoint(done, validate=not stop))
        if stop:
            raise KeyboardInterrupt
        progress.restart()

    def _report(self, progress: Progress, done: int, rate: float) -> None:
        losses = progress.mean_losses()
        self.processes.average([losses])
        scalars = progress.scalars(losses.tolist(), rate)
        if not math.isfinite(scalars["loss"]):
            raise self._diverged("loss", done)
        if self.processes.is_writer:
            log(log_line(scalars, done, self.iters))
            if self.dashboard:
                self.dashboard.add_scalars("Train", scalars, done)

    def _diverged(self, what: str, done: int) -> Diverged:
        saved = [
            each
            for each in checkpoints.list_checkpoints(self.folder.path)
            if checkpoints.iteration_of(each) < done and each not in self.folder.in_the_way
        ]
        kept = f"The last good checkpoint is {saved[-1]}." if saved else "Nothing was saved."
        return Diverged(
            f"The {what} stopped being finite by iteration {done}. {kept} "
            "Try a lower --learning_rate."
        )

    def _checkpoint(self, done: int, validate: bool) -> None:
        """Save before validating, so that a fault or a kill in validation costs no training.

        Only a save that replaces another run's models waits to see that this one is sound.
        """
        files = {
            MODEL: arrays_of(self.model.state_dict()),
            OPTIMIZER: export_state(self.model, self.step.optimizer),
        }
        if not all(np.isfinite(each).all() for file in files.values() for each in file.values()):
            raise self._diverged("weights", done)
        if self.ema:
            files[EMA] = arrays_of(self.ema.model.state_dict())
        if self.step.scaler:
            files[SCALER] = arrays_of(self.step.scaler.state)
        replaces = bool(self.folder.in_the_way)
        found = self._score(done) if validate and replaces else None
        checkpoint = self.folder.save(done, files, self._state(done))
        log(f"Saved {checkpoint}.")
        if replaces and self.resumed:
            self.validation.renew_best(self.resumed)
        if validate:
            try:
                self._keep_if_best(done, found or self._score(done))
            except Diverged:
                checkpoints.discard(checkpoint)
                raise
        self.folder.prune(done, self.options.keep_checkpoint_max)

    def _state(self, done: int, found: Validated | None = None) -> dict[str, Any]:
        validation = self.validation.state(found or self.validation.unscored)
        if found is None:
            del validation["scores"]
        return {
            "iter": done,
            "seconds": self.before["seconds"] + time.perf_counter() - self.clock[0],
            "cpu_seconds": self.before["cpu_seconds"] + time.process_time() - self.clock[1],
            "vdl_bytes": self.dashboard.size if self.dashboard else self.before["vdl_bytes"],
            **validation,
        }

    @property
    def _validated_model(self) -> paddle.nn.Layer:
        return self.ema.model if self.ema else self.model

    def _score(self, done: int) -> Validated:
        self._validated_model.eval()
        try:
            return self.validation.score(self._validated_model, done, self.dashboard)
        except Diverged:
            raise self._diverged("predictions", done) from None
        finally:
            self.model.train()

    def _keep_if_best(self, done: int, found: Validated) -> None:
        self.validation.offer(self._validated_model, done, found)
        if (checkpoint := self.folder.path / f"iter_{done}").is_dir():
            checkpoints.write_checkpoint_state(checkpoint, self._state(done, found))
