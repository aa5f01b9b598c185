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
from ppseg_repro.errors import Diverged, UserError, explained
from ppseg_repro.log import log
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.training import run_folder
from ppseg_repro.training.averaging import MovingAverage
from ppseg_repro.training.batches import Batches, derive_seed, seed_numpy
from ppseg_repro.training.dashboard import Dashboard
from ppseg_repro.training.interrupts import stop_requests
from ppseg_repro.training.progress import Progress, log_line
from ppseg_repro.training.step import TrainStep
from ppseg_repro.training.validation import Validation
from ppseg_repro.weights import checkpoints
from ppseg_repro.weights.checkpoints import BEST, EMA, MODEL, OPTIMIZER, SCALER, arrays_of
from ppseg_repro.weights.files import read_state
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
    processes = Processes(device.is_gpu)
    resumed = options.resume_model and checkpoints.checkpoint_to_resume(options.resume_model)
    with ExitStack() as stack:
        if processes.is_writer:
            stack.enter_context(run_folder.locked(options.save_dir))
            if not options.overwrite:
                run_folder.refuse_to_overwrite(options.save_dir, resumed, recipe.path)
        run = _Run(recipe, device, options, processes, resumed)
        processes.on_writer(run.open_folder)
        run.loop(stack.enter_context(stop_requests()))


class _Run:
    def __init__(
        self,
        recipe: Recipe,
        device: Device,
        options: TrainOptions,
        processes: Processes,
        resumed: Path | None,
    ) -> None:
        self.recipe, self.device, self.options = recipe, device, options
        self.processes, self.resumed, self.folder = processes, resumed, options.save_dir
        self.clock = time.perf_counter(), time.process_time()
        self.iters, self.batch_size = recipe.require("iters"), recipe.require("batch_size")
        self.seed = recipe.settings.setdefault("seed", 0)
        self.before = self._state_to_resume(resumed) if resumed else _NEW_RUN
        self.dashboard: Dashboard | None = None

        self.dataset = recipe.train_dataset
        self.validation = Validation(recipe, self.folder, options.do_eval)
        paddle.seed(derive_seed(self.seed, "weights"))
        seed_numpy(derive_seed(self.seed, "weights"))
        self.model = recipe.trained_model(resumed / MODEL) if resumed else recipe.build_model()
        self.ema = self._build_ema()
        optimizer = recipe.build_optimizer(self.model)
        self.step = TrainStep(self.model, recipe.loss, optimizer, device, processes)
        if resumed:
            self._resume_optimizer(resumed)

    def _state_to_resume(self, checkpoint: Path) -> dict[str, Any]:
        state = checkpoints.read_checkpoint_state(checkpoint)
        run_folder.check_same_recipe(checkpoint, state["config"], self.recipe.settings)
        if state["iter"] > self.iters:
            raise UserError(f"{checkpoint} is past iteration {self.iters}. Raise --iters.")
        return state if run_folder.holds(self.folder, checkpoint) else state | {"vdl_bytes": 0}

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
        arrays, weights = (read_state(checkpoint / name) for name in (OPTIMIZER, MODEL))
        with explained(f"{checkpoint / OPTIMIZER} is not this model's optimiser state"):
            import_state(self.model, self.step.optimizer, arrays, weights)
        if self.step.scaler and (checkpoint / SCALER).is_file():
            for name, value in read_state(checkpoint / SCALER).items():
                self.step.scaler.state[name].set_value(value)

    def open_folder(self) -> None:
        run_folder.prepare(self.folder, self.resumed, self.recipe.settings, self.recipe.path)
        self._announce()
        if self.options.use_vdl:
            self.dashboard = Dashboard(self.folder, self.before["vdl_bytes"])
            log(f"To watch: visualdl --logdir {self.folder} --host 127.0.0.1 --disable-telemetry")
        # A run may have stopped between a checkpoint and its validation.
        validated = "scores" in self.before and (self.folder / BEST).is_dir()
        if self.resumed and self._validates_at(self.before["iter"]) and not validated:
            self._validate(self.before["iter"])

    def _announce(self) -> None:
        others = f", {self.processes.count} processes" * (self.processes.count > 1)
        log(f"Training on {self.device}{others}. Saving to {self.folder}.")
        log(f"{len(self.dataset)} training samples. {self.validation}")
        for note in getattr(self.dataset, "notes", list)():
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
                with progress.reading():
                    batch = next(batches)
                rate = self.step.optimizer.get_lr()
                progress.add(self._learn(batch, done))
                # Several processes can agree to stop only where they all wait for one another.
                alone_and_stopping = ranks == 1 and stop_requested.is_set()
                logs = done % self.options.log_iters == 0
                if logs or alone_and_stopping or self._validates_at(done):
                    self._pause(progress, done, rate, stop_requested)
        if self.processes.is_writer:
            self._prune()
            log(f"Done. The model to use is {self.folder / BEST}.")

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
        saved = checkpoints.list_checkpoints(self.folder)
        kept = f"The last good checkpoint is {saved[-1]}." if saved else "Nothing was saved."
        return Diverged(
            f"The {what} stopped being finite by iteration {done}. {kept} "
            "Try a lower --learning_rate."
        )

    def _checkpoint(self, done: int, validate: bool) -> None:
        """Save before validating, so that a fault or a kill in validation costs no training."""
        files = {
            MODEL: arrays_of(self.step.weights()),
            OPTIMIZER: export_state(self.model, self.step.optimizer),
        }
        if not all(np.isfinite(each).all() for file in files.values() for each in file.values()):
            raise self._diverged("weights", done)
        if self.ema:
            files[EMA] = arrays_of(self.ema.model.state_dict())
        if self.step.scaler:
            files[SCALER] = arrays_of(self.step.scaler.state)
        folder = self.folder / f"iter_{done}"
        checkpoints.write_checkpoint(folder, files, self._state(done))
        log(f"Saved {folder}.")
        if validate:
            try:
                self._validate(done)
            except Diverged:
                checkpoints.discard(folder)
                raise self._diverged("predictions", done) from None
        self._prune()

    def _state(self, done: int) -> dict[str, Any]:
        return {
            "iter": done,
            "seconds": self.before["seconds"] + time.perf_counter() - self.clock[0],
            "cpu_seconds": self.before["cpu_seconds"] + time.process_time() - self.clock[1],
            "vdl_bytes": self.dashboard.size if self.dashboard else self.before["vdl_bytes"],
            "config": self.recipe.settings,
        }

    def _validate(self, done: int) -> None:
        model = self.ema.model if self.ema else self.model
        weights = model.state_dict() if self.ema else self.step.weights()
        model.eval()
        with self.device.autocast():
            found = self.validation(model, weights, done, self.dashboard)
        self.model.train()
        if (folder := self.folder / f"iter_{done}").is_dir():
            checkpoints.write_checkpoint_state(folder, found | self._state(done))

    def _prune(self) -> None:
        for old in checkpoints.list_checkpoints(self.folder)[: -self.options.keep_checkpoint_max]:
            checkpoints.discard(old)
