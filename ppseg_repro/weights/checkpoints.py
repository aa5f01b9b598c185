"""A run's folder: `iter_N/` checkpoints and `best_model/`, each written whole or not at all."""

import json
import os
import pickle
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import TEMPORARY_PREFIX, atomic_path, write_json
from ppseg_repro.io.images import reading
from ppseg_repro.log import log
from ppseg_repro.weights.files import read_state

FORMAT_VERSION = 1
BEST = "best_model"
MODEL, EMA, OPTIMIZER = "model.pdparams", "ema_model.pdparams", "model.pdopt"
SCALER, STATE = "loss_scale.pdopt", "state.json"
RECORDS, CONFIG = "vdlrecords.log", "config.yml"
_FILES = (MODEL, EMA, OPTIMIZER, SCALER, STATE)

Arrays = Mapping[str, NDArray[Any]]


class NewerFormat(UserError):
    """A checkpoint that is whole, but for a later release to read."""


def arrays_of(tensors: Mapping[str, Any]) -> Arrays:
    """Copies on the host."""
    return {name: np.array(tensor) for name, tensor in tensors.items()}


def write_checkpoint(folder: Path, files: Mapping[str, Arrays], state: Mapping[str, Any]) -> None:
    """Write `state.json` and each named set of arrays, in the format that `paddle.load` reads.

    What the user has put into an earlier folder of this name stays.
    """
    with atomic_path(folder) as temporary:
        temporary.mkdir()
        for path in _others_in(folder):
            copy = shutil.copytree if path.is_dir() else shutil.copy2
            copy(path, temporary / path.name)
        for name, arrays in files.items():
            with (temporary / name).open("wb") as stream:
                pickle.dump(dict(arrays), stream, protocol=4)
        write_checkpoint_state(temporary, state)


def write_checkpoint_state(folder: Path, state: Mapping[str, Any]) -> None:
    """Write `state.json` alone."""
    write_json(folder / STATE, {"format_version": FORMAT_VERSION, **state})


def read_checkpoint_state(folder: Path) -> dict[str, Any]:
    """The content of `state.json`."""
    with reading(folder / STATE, "a checkpoint's state"):
        state: dict[str, Any] = json.loads((folder / STATE).read_bytes())
        version = state["format_version"]
    if version != FORMAT_VERSION:
        raise NewerFormat(
            f"{folder} has format version {version}, and this release reads "
            f"{FORMAT_VERSION}. Upgrade ppseg-repro."
        )
    return state


def list_checkpoints(run: Path) -> list[Path]:
    """The `iter_N` folders of a run, oldest first."""
    found = [path for path in run.glob("iter_*") if re.fullmatch(r"iter_\d+", path.name)]
    return sorted(filter(_holds_a_model, found), key=iteration_of)


def iteration_of(checkpoint: Path) -> int:
    """The N of `iter_N`."""
    return int(checkpoint.name.removeprefix("iter_"))


def damage_to(checkpoint: Path) -> UserError | None:
    """Why a checkpoint cannot be read, if it cannot."""
    try:
        read_checkpoint_state(checkpoint)
        for name in (
            MODEL,
            OPTIMIZER,
            *(each for each in (EMA, SCALER) if (checkpoint / each).exists()),
        ):
            read_state(checkpoint / name)
    except NewerFormat:
        raise
    except UserError as error:
        return error
    return None


def checkpoint_to_resume(path: Path) -> Path:
    """`path` if it is a checkpoint, or the newest whole one in it."""
    candidates = list_checkpoints(path) or [path] * (path / OPTIMIZER).is_file()
    if not any((each / STATE).is_file() for each in candidates):
        raise UserError(
            f"{path} holds no checkpoint to resume. Name a run's folder or one of its iter_N. "
            "To start a new run from trained weights, set model.pretrained in the config."
        )
    damages: list[UserError] = []
    for checkpoint in reversed(candidates):
        if not (damage := damage_to(checkpoint)):
            for each in damages:
                log(f"{each} Going back to {checkpoint}.")
            return checkpoint
        damages.append(damage)
    if candidates == [path]:
        raise UserError(f"{damages[0]} Resume {path.parent} for its newest whole checkpoint.")
    raise UserError(
        f"{damages[0]} The run has no whole checkpoint. Start it anew with --overwrite."
    )


def weights_in(path: Path) -> Path:
    """The weights file meant by a file, a checkpoint, or a run's folder (its best model)."""
    return [path, *saved_models(path)][-1] / MODEL if path.is_dir() else path


def saved_models(run: Path) -> list[Path]:
    """A run's checkpoints, oldest first, and then its best model."""
    return [*list_checkpoints(run), *filter(_holds_a_model, [run / BEST])]


def discard(folder: Path) -> None:
    """Delete a checkpoint's own files, and its folder unless the user has put more into it."""
    if _others_in(folder):
        for name in _FILES:
            (folder / name).unlink(missing_ok=True)
    else:  # Hidden first, so that a half-deleted one is never resumed.
        shutil.rmtree(folder.rename(folder.with_name(TEMPORARY_PREFIX + os.urandom(6).hex())))


def _holds_a_model(folder: Path) -> bool:
    return any((folder / name).exists() for name in _FILES)


def _others_in(folder: Path) -> list[Path]:
    present = folder.iterdir() if folder.is_dir() else ()
    return [
        path
        for path in present
        if path.name not in _FILES and not path.name.startswith(TEMPORARY_PREFIX)
    ]


def remove_leftovers(run: Path) -> None:
    """Delete what a killed save left behind."""
    for path in run.glob(TEMPORARY_PREFIX + "[0-9a-f]" * 12 + "*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
