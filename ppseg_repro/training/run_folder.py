"""Decides whether a run may write to its folder, and whether it may resume a checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout
from paddleseg.utils.utils import NoAliasDumper

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import write_text
from ppseg_repro.recipes.config_files import Settings
from ppseg_repro.weights import checkpoints
from ppseg_repro.weights.checkpoints import CONFIG

_HEADER = "# The resolved config of this run, written by ppseg-repro train.\n"
_LOCK_SECONDS = 1
"""Time for the workers of a killed run to follow it."""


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


def holds(run: Path, checkpoint: Path | None) -> bool:
    return checkpoint is not None and checkpoint.resolve().parent == run.resolve()


def models_in_the_way(run: Path, resumed: Path | None) -> list[Path]:
    """The saved models that this run would replace: all, or those after the resumed one."""
    saved = checkpoints.saved_models(run)
    if resumed is None or not holds(run, resumed):
        return saved
    return [path for path in saved if _iteration(path) > _iteration(resumed)]


def _iteration(folder: Path) -> int:
    return int(checkpoints.read_checkpoint_state(folder)["iter"])


def refuse_to_overwrite(run: Path, resumed: Path | None, config_file: Path) -> None:
    if models := models_in_the_way(run, resumed):
        raise UserError(
            f"{run} already holds {', '.join(path.name for path in models)}. Continue it with "
            f"--resume_model {run}, choose another --save_dir, or delete them with --overwrite."
        )
    config = run / CONFIG
    if _is_users(config) and not (holds(run, resumed) or config.samefile(config_file)):
        raise UserError(f"{config} was not written by a run. Choose another --save_dir.")


def _is_users(config: Path) -> bool:
    return config.exists() and not config.read_bytes().startswith(_HEADER.encode())


def prepare(run: Path, resumed: Path | None, settings: Settings, config_file: Path) -> None:
    """Clear the way and save the resolved config."""
    checkpoints.remove_leftovers(run)
    for path in reversed(models_in_the_way(run, resumed)):
        checkpoints.discard(path)
    config = run / CONFIG
    if not (_is_users(config) and config.samefile(config_file)):
        resolved = yaml.dump(settings, Dumper=NoAliasDumper, sort_keys=False, allow_unicode=True)
        write_text(config, _HEADER + resolved)


def check_same_recipe(checkpoint: Path, saved: Settings, settings: Settings) -> None:
    """Only a run's length and its pace of saving may change when it is resumed."""
    free = ("iters", "save_interval", "test_config", "test_dataset")
    changed = [
        name
        for key in sorted({*saved, *settings}.difference(free))
        for name in _differences(key, saved.get(key), settings.get(key))
    ]
    if changed:
        raise UserError(
            f"{checkpoint} was trained with other settings: {'; '.join(changed)}. Resume with "
            f"-c {checkpoint.parent / CONFIG}, or start a new run from it with model.pretrained."
        )


def _differences(name: str, before: Any, now: Any) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in sorted({*before, *now}):
            yield from _differences(f"{name}.{key}", before.get(key), now.get(key))
    elif before != now:
        yield f"{name} was {before!r} and is now {now!r}"
