"""The training loop."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddleseg.utils import update_ema_model

from ppseg_repro.backend.device import Device
from ppseg_repro.backend.optimizer_state import export_state, import_state
from ppseg_repro.backend.processes import Processes
from ppseg_repro.engine import checkpoints, run_folder
from ppseg_repro.engine.batches import Batches, derive_seed
from ppseg_repro.engine.checkpoints import EMA, MODEL, OPTIMIZER, SCALER, arrays_of
from ppseg_repro.engine.dashboard import Dashboard
from ppseg_repro.engine.progress import Progress, log, log_line
from ppseg_repro.engine.recipe import Recipe
from ppseg_repro.engine.step import TrainStep
from ppseg_repro.engine.validation import Validation
from ppseg_repro.engine.weights import load_weights
from ppseg_repro.errors import UserError
from ppseg_repro.io.weights import read_state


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
    processes = Processes()
    resumed = options.resume_model and checkpoints.checkpoint_to_resume(options.resume_model)
    with ExitStack() as stack:
        if processes.is_writer:
            stack.enter_context(run_folder.locked(options.save_dir))
        if not options.overwrite:
            run_folder.refuse_to_overwrite(options.save_dir, resumed)
        run = _Run(recipe, device, options, processes, resumed)
        if processes.is_writer:
            run.open_folder(stack)
        run.loop(stack.enter_context(_stop_requests()))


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
        self.processes, self.resumed = processes, resumed
        self.clock = time.perf_counter(), time.process_time()
        self.iters, self.batch_size = recipe.require("iters"), recipe.require("batch_size")
        self.seed = recipe.settings.setdefault("seed", 0)
        self.before: dict[str, Any] = {"iter": 0, "seconds": 0, "cpu_seconds": 0, "vdl_bytes": 0}
        if resumed:
            self.before = checkpoints.read_checkpoint_state(resumed)
            run_folder.check_same_recipe(resumed, self.before["config"], recipe.settings)
        self.dataset = recipe.train_dataset
        self.validation = Validation(recipe, options.save_dir, options.do_eval)
        self.dashboard: Dashboard | None = None

        paddle.seed(derive_seed(self.seed, "weights"))
        self.model = recipe.build_model(pretrained=False) if resumed else recipe.model
        if resumed:
            load_weights(self.model, resumed / MODEL)
        self.ema = self._build_ema() if options.use_ema else None
        optimizer = recipe.build_optimizer(self.model)
        self.step = TrainStep(self.model, recipe.loss, optimizer, device, processes)
        if resumed:
            self._resume_optimizer(resumed)

    def _build_ema(self) -> paddle.nn.Layer:
        ema = self.recipe.build_model(pretrained=False)
        ema.set_state_dict(self.model.state_dict())
        if self.resumed and (self.resumed / EMA).is_file():
            load_weights(ema, self.resumed / EMA)
        for parameter in ema.parameters():
            parameter.stop_gradient = True
        self.device.accelerate(ema)
        return ema

    def _resume_optimizer(self, checkpoint: Path) -> None:
        if (checkpoint / EMA).is_file() and not self.ema:
            raise UserError(f"{checkpoint} was trained with --use_ema. Resume it with that flag.")
        import_state(self.model, self.step.optimizer, read_state(checkpoint / OPTIMIZER))
        if self.step.scaler and (checkpoint / SCALER).is_file():
            for name, value in read_state(checkpoint / SCALER).items():
                self.step.scaler.state[name].set_value(value)

    def open_folder(self, stack: ExitStack) -> None:
        folder = self.options.save_dir
        run_folder.prepare(folder, self.resumed, self.recipe.settings, self.recipe.path)
        others = f", {self.processes.count} processes" * (self.processes.count > 1)
        log(f"Training on {self.device}{others}. Saving to {folder}.")
        log(f"{len(self.dataset)} training samples. {self.validation}")
        for note in getattr(self.dataset, "notes", list)():
            log(note)
        if self.resumed:
            log(f"Resuming {self.resumed}.")
        if self.options.use_vdl:
            self.dashboard = Dashboard(folder, self.before["vdl_bytes"])
            log(f"Watch it with: visualdl --logdir {folder} --host 127.0.0.1 --disable-telemetry")

    def loop(self, stop_requested: threading.Event) -> None:
        rank, ranks = self.processes.rank, self.processes.count
        steps = range(self.before["iter"], self.iters)
        batches = Batches(self.dataset, self.batch_size, self.seed, steps, rank, ranks)
        progress = Progress(self.batch_size * ranks, getattr(self.model, "output_names", ()))
        save_interval = self.recipe.settings.get("save_interval", 1000)
        self.model.train()
        waiting_since = time.perf_counter()
        for done, batch in enumerate(batches.tensors(self.options.num_workers), steps.start + 1):
            reading = time.perf_counter() - waiting_since
            paddle.seed(derive_seed(self.seed, "step", done, rank))
            rate = self.step.optimizer.get_lr()
            progress.add(self.step(batch), reading)
            if self.ema:
                update_ema_model(self.ema, self.model, step=done - 1)

            validate = done % save_interval == 0 or done == self.iters
            # Several processes can agree to stop only where they all wait for one another.
            alone_and_stopping = ranks == 1 and stop_requested.is_set()
            if validate or alone_and_stopping or done % self.options.log_iters == 0:
                self._report(progress, done, rate)
                stop = self.processes.any(stop_requested.is_set())
                if (validate or stop) and self.processes.is_writer:
                    self._save(done, validate)
                if stop:
                    raise KeyboardInterrupt
                progress.restart()
            waiting_since = time.perf_counter()
        if self.processes.is_writer:
            log(f"Done. The model to use is {self.options.save_dir / checkpoints.BEST}.")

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

    def _diverged(self, what: str, done: int) -> UserError:
        saved = checkpoints.list_checkpoints(self.options.save_dir)
        kept = f"The last good checkpoint is {saved[-1]}." if saved else "Nothing was saved."
        return UserError(
            f"The {what} stopped being finite by iteration {done}. {kept} "
            "Try a lower --learning_rate."
        )

    def _save(self, done: int, validate: bool) -> None:
        files = {
            MODEL: arrays_of(self.model.state_dict()),
            OPTIMIZER: export_state(self.model, self.step.optimizer),
        }
        if not all(np.isfinite(each).all() for file in files.values() for each in file.values()):
            raise self._diverged("weights", done)
        if self.ema:
            files[EMA] = arrays_of(self.ema.state_dict())
        if self.step.scaler:
            files[SCALER] = arrays_of(self.step.scaler.state)
        # best_model goes first: a run killed in between repeats these steps and finds it again.
        found = self._validate(done) if validate else {}
        state = {
            "iter": done,
            **found,
            "seconds": self.before["seconds"] + time.perf_counter() - self.clock[0],
            "cpu_seconds": self.before["cpu_seconds"] + time.process_time() - self.clock[1],
            "vdl_bytes": self.dashboard.size if self.dashboard else self.before["vdl_bytes"],
            "config": self.recipe.settings,
        }
        folder = self.options.save_dir / f"iter_{done}"
        checkpoints.write_checkpoint(folder, files, state)
        log(f"Saved {folder}.")
        saved = checkpoints.list_checkpoints(self.options.save_dir)
        for old in saved[: -self.options.keep_checkpoint_max]:
            checkpoints.discard(old)

    def _validate(self, done: int) -> dict[str, Any]:
        model = self.ema or self.model
        model.eval()
        self.device.search_kernels(False)
        with self.device.autocast():
            found = self.validation(model, done, self.dashboard)
        self.device.search_kernels(True)
        self.model.train()
        return found


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C or SIGTERM into a flag. A second Ctrl-C stops at once."""
    requested = threading.Event()

    def request(number: int, _frame: Any) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, request) for number in numbers}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
