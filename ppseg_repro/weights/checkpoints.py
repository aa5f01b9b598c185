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
from ppseg_repro.weights.files import read_metadata

FORMAT_VERSION = 1
BEST = "best_model"
MODEL, EMA, OPTIMIZER = "model.pdparams", "ema_model.pdparams", "model.pdopt"
SCALER, STATE = "loss_scale.pdopt", "state.json"
RECORDS, CONFIG = "vdlrecords.log", "config.yml"

Arrays = Mapping[str, NDArray[Any]]


def arrays_of(tensors: Mapping[str, Any]) -> Arrays:
    """Copies on the host, with float16 widened: a checkpoint is the same at any precision."""
    arrays = ((name, np.array(tensor)) for name, tensor in tensors.items())
    return {name: a.astype(np.float32) if a.dtype == np.float16 else a for name, a in arrays}


def write_checkpoint(folder: Path, files: Mapping[str, Arrays], state: Mapping[str, Any]) -> None:
    """Write `state.json` and each named set of arrays, in the format that `paddle.load` reads."""
    with atomic_path(folder) as temporary:
        temporary.mkdir()
        for name, arrays in files.items():
            with (temporary / name).open("wb") as stream:
                pickle.dump(dict(arrays), stream, protocol=4)
        write_checkpoint_state(temporary, state)


def write_checkpoint_state(folder: Path, state: Mapping[str, Any]) -> None:
    write_json(folder / STATE, {"format_version": FORMAT_VERSION, **state})


def read_checkpoint_state(folder: Path) -> dict[str, Any]:
    with reading(folder / STATE, "a checkpoint's state"):
        state: dict[str, Any] = json.loads((folder / STATE).read_bytes())
        version = state["format_version"]
    if version != FORMAT_VERSION:
        raise UserError(
            f"{folder} has format version {version}, and this release reads "
            f"{FORMAT_VERSION}. Upgrade ppseg-repro."
        )
    return state


def list_checkpoints(run: Path) -> list[Path]:
    """The `iter_N` folders of a run, oldest first."""
    found = [path for path in run.glob("iter_*") if re.fullmatch(r"iter_\d+", path.name)]
    return sorted(found, key=lambda path: int(path.name.removeprefix("iter_")))


def checkpoint_to_resume(path: Path) -> Path:
    """`path` if it is a checkpoint, or the newest one in it."""
    newest = [path, *list_checkpoints(path)][-1]
    if not ((newest / OPTIMIZER).is_file() and (newest / STATE).is_file()):
        raise UserError(
            f"{path} holds no checkpoint to resume. Name a run's folder or one of its iter_N. "
            "To start a new run from trained weights, set model.pretrained in the config."
        )
    return newest


def weights_in(path: Path) -> Path:
    """The weights file meant by a file, a checkpoint, or a run's folder (its best model)."""
    return [path, *saved_models(path)][-1] / MODEL if path.is_dir() else path


def recorded_with(weights: Path) -> dict[str, Any]:
    """A checkpoint's state, or a weights file's own metadata. Empty for other tools' files."""
    if weights.suffix != ".safetensors" and (weights.parent / STATE).is_file():
        return read_checkpoint_state(weights.parent)
    return read_metadata(weights)


def recorded_threshold(weights: Path | None) -> float:
    """The threshold chosen on validation data for these weights, or 0.5 without one."""
    return float(recorded_with(weights).get("threshold", 0.5)) if weights else 0.5


def saved_models(run: Path) -> list[Path]:
    return [*list_checkpoints(run), *run.glob(BEST)]


def discard(folder: Path) -> None:
    """Delete a checkpoint, hiding it first so that a half-deleted one is never resumed."""
    shutil.rmtree(folder.rename(folder.with_name(TEMPORARY_PREFIX + os.urandom(6).hex())))


def remove_leftovers(run: Path) -> None:
    """Delete what a killed save left behind."""
    for path in run.glob(TEMPORARY_PREFIX + "[0-9a-f]" * 12 + "*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
