"""A run's folder: whether the run may write to it, and when it replaces what is there."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout
from paddleseg.utils.utils import NoAliasDumper

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import write_text
from ppseg_repro.io.ownership import holding, recognises, refuse_foreign
from ppseg_repro.log import log
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.weights import checkpoints
from ppseg_repro.weights.checkpoints import BEST, CONFIG, MODEL, RECORDS, STATE, Arrays
from ppseg_repro.weights.files import read_state
from ppseg_repro.weights.record import Settings

STARTED_FROM = "started_from"
_HEADER = "# The resolved config of this run, written by ppseg-repro train.\n"
_NEXT_RECORDS = "vdlrecords.next.log"
"""VisualDL shows the file of a folder whose name comes last."""
_LOCK_SECONDS = 1
"""Time for the workers of a killed run to follow it."""
FREE_ON_RESUMING = ("iters", "save_interval", "test_config", "test_dataset", "allow")


@contextmanager
def locked(run: Path) -> Iterator[None]:
    """Keep a second run out of the folder."""
    run.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(run / ".lock").acquire(timeout=_LOCK_SECONDS)
    except Timeout:
        raise UserError(f"Another run is writing to {run}. Choose another --save_dir.") from None
    with lock:
        yield


class RunFolder:
    """An earlier run's models, config and records all stay until this run has a whole checkpoint.

    Args:
        path: The folder.
        recipe: This run's.
        resumed: The checkpoint that it goes on from, here or elsewhere.
    """

    def __init__(self, path: Path, recipe: Recipe, resumed: Path | None) -> None:
        self.path, self._recipe, self._resumed = path, recipe, resumed
        self.holds_resumed = resumed is not None and resumed.resolve().parent == path.resolve()
        self.in_the_way: list[Path] = []
        """The saved models that this run is yet to replace."""
        self.starting_weights: Path | None = None

    def claim(self, overwrite: bool) -> None:
        """Refuse a folder whose files this run must not replace."""
        saved, config = checkpoints.saved_models(self.path), self.path / CONFIG
        is_run = recognises(holding(_HEADER), config) or any(
            (each / STATE).exists() for each in saved
        )
        kept = [*saved, self.path / STARTED_FROM]
        refuse_foreign(kept, lambda folder: (folder / STATE).is_file(), "a run of this package")
        refuse_foreign([self.path / RECORDS], lambda _: is_run or self._keeps_config(), "a run")
        if not self._keeps_config():
            refuse_foreign([config], holding(_HEADER), "a run")
        self.in_the_way = self._later_than_resumed(saved) if self.holds_resumed else saved
        if self.in_the_way and not overwrite:
            can_resume = any(map(_is_whole, checkpoints.list_checkpoints(self.path)))
            ways = (
                f"Continue it with --resume_model {self.path}, or choose"
                if can_resume
                else "Choose"
            )
            raise UserError(
                f"{self.path} already holds {', '.join(each.name for each in self.in_the_way)}. "
                f"{ways} another --save_dir, or replace them with --overwrite."
            )

    def open(self) -> None:
        """Delete what killed runs left, and save the config unless another run's still holds."""
        checkpoints.remove_leftovers(self.path)
        (self.path / _NEXT_RECORDS).unlink(missing_ok=True)
        if not self.in_the_way:
            self._write_config()
            return
        log(f"{', '.join(each.name for each in self.in_the_way)} stay until this run's first save.")
        if self.holds_resumed and (self.path / RECORDS).exists():
            shutil.copyfile(self.path / RECORDS, self.records)

    @property
    def records(self) -> Path:
        """The file for VisualDL's records."""
        return self.path / (_NEXT_RECORDS if self.in_the_way else RECORDS)

    def save(self, step: int, files: Mapping[str, Arrays], state: Mapping[str, Any]) -> Path:
        """Write `iter_N`. The first one takes the place of the models that are in the way."""
        checkpoint = self.path / f"iter_{step}"
        if self.in_the_way:
            self._keep_starting_weights()
        checkpoints.write_checkpoint(checkpoint, files, state)
        if self.in_the_way:
            for old in reversed(self.in_the_way):
                if old != checkpoint:
                    checkpoints.discard(old)
            self._write_config()
            (self.path / RECORDS).unlink(missing_ok=True)
            if self.records.exists():
                self.records.replace(self.path / RECORDS)
            self.in_the_way = []
        return checkpoint

    def prune(self, step: int, keep: int) -> None:
        """Keep the newest checkpoints up to `step`. Any later ones are damaged."""
        saved = checkpoints.list_checkpoints(self.path)
        for old in [each for each in saved if checkpoints.iteration_of(each) <= step][:-keep]:
            if old not in self.in_the_way:
                checkpoints.discard(old)

    def _later_than_resumed(self, saved: list[Path]) -> list[Path]:
        """Damaged checkpoints are in nobody's way, so their run goes on from an earlier one."""
        step = checkpoints.read_checkpoint_state(self._resumed or self.path)["iter"]
        later = [
            each for each in saved if each.name != BEST and checkpoints.iteration_of(each) > step
        ]
        if not any(map(_is_whole, later)):
            return []
        best = [each for each in saved if each.name == BEST]
        return later + [
            each for each in best if checkpoints.read_checkpoint_state(each)["iter"] > step
        ]

    def _keep_starting_weights(self) -> None:
        start = self.starting_weights
        if start and start.resolve().parent in {each.resolve() for each in self.in_the_way}:
            state = checkpoints.read_checkpoint_state(start.parent)
            checkpoints.write_checkpoint(
                self.path / STARTED_FROM, {MODEL: read_state(start)}, state
            )
            log(f"The starting weights are kept as {self.path / STARTED_FROM}.")

    def _keeps_config(self) -> bool:
        """Whether the folder's config.yml is the user's, and is there to stay."""
        config = self.path / CONFIG
        is_users = config.exists() and not recognises(holding(_HEADER), config)
        return is_users and (self.holds_resumed or config.samefile(self._recipe.path))

    def _write_config(self) -> None:
        if not self._keeps_config():
            settings = self._recipe.settings
            text = yaml.dump(settings, Dumper=NoAliasDumper, sort_keys=False, allow_unicode=True)
            write_text(self.path / CONFIG, _HEADER + text)


def _is_whole(checkpoint: Path) -> bool:
    return checkpoints.damage_to(checkpoint) is None


def changed_settings(saved: Settings, settings: Settings, free: tuple[str, ...]) -> str:
    """How two configs differ outside the keys that are `free`. Empty if they do not."""
    keys = sorted({*saved, *settings}.difference(free))
    return "; ".join(
        name for key in keys for name in _differences(key, saved.get(key), settings.get(key))
    )


def _differences(name: str, before: Any, now: Any) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        if name.endswith(".classes") and list(before) != list(now):
            yield f"{name} were {', '.join(before)} and are now {', '.join(now)}"
        for key in sorted({*before, *now}):
            yield from _differences(f"{name}.{key}", before.get(key), now.get(key))
    elif before != now:
        yield f"{name} was {before!r} and is now {now!r}"
