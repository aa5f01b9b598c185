"""Reads and writes weights files as NumPy arrays. Nothing in a file is ever run."""

import codecs
import json
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import atomic_path

State = dict[str, np.ndarray]

FORMAT_VERSION = 1
WEIGHTS_SUFFIXES = (".pdparams", ".pdopt", ".safetensors")
_METADATA_KEY = "ppseg_repro"
_PADDLE_NAME_TABLE = "StructuredToParameterName@@"


def weights_file(path: str | Path) -> Path:
    """The file that `path` stands for: itself, or a checkpoint folder's model.pdparams."""
    path = Path(path).expanduser()
    if path.is_dir():
        path = path / "model.pdparams"
    if not path.is_file():
        raise UserError(f"{path}: no such weights file.")
    if path.suffix.lower() not in WEIGHTS_SUFFIXES:
        raise UserError(
            f"{path}: weights must be a .pdparams or .safetensors file. "
            "The import_u2net command converts the U2-Net authors' .pth files."
        )
    return path


def read_state(path: str | Path, prefix: str = "") -> State:
    """The tensors whose names start with `prefix`, by name."""
    path = weights_file(path)
    if _is_safetensors(path):
        with _open_safetensors(path) as file:
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
            return {name: file.get_tensor(name) for name in names}
    return {name: array for name, array in _read_pdparams(path).items() if name.startswith(prefix)}


def read_metadata(path: str | Path) -> dict[str, Any]:
    """What `write_state` stored beside the tensors; empty for a file from anywhere else."""
    path = weights_file(path)
    if not _is_safetensors(path):
        return {}
    with _open_safetensors(path) as file:
        metadata = json.loads((file.metadata() or {}).get(_METADATA_KEY, "{}"))
    version = metadata.pop("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise UserError(f"{path} has format version {version}. Upgrade ppseg-repro to read it.")
    return metadata


def write_state(path: str | Path, state: State, metadata: Mapping[str, Any]) -> None:
    """Write a .safetensors file. `metadata` is anything that JSON can hold."""
    header = {_METADATA_KEY: json.dumps({**metadata, "format_version": FORMAT_VERSION})}
    contiguous = {name: np.ascontiguousarray(array) for name, array in state.items()}
    with atomic_path(Path(path)) as temporary:
        temporary.write_bytes(save(contiguous, header))


def _is_safetensors(path: Path) -> bool:
    return path.suffix.lower() == ".safetensors"


def _open_safetensors(path: Path) -> Any:
    try:
        return safe_open(path, framework="numpy")
    except SafetensorError as error:
        raise UserError(f"{path} is truncated or not a safetensors file ({error}).") from error


class _PickledDtype:
    """Stands in for numpy.dtype, so that a file cannot ask NumPy for an array of objects."""

    def __init__(self, code: str, *flags: bool) -> None:
        self.code = code

    def __setstate__(self, state: tuple) -> None:
        self.byte_order = state[1]


class _PickledArray:
    """Stands in for numpy.ndarray, and holds the array made from the pickled bytes."""

    def __init__(self, *placeholders: object) -> None:
        self.array: np.ndarray | None = None

    def __setstate__(self, state: tuple) -> None:
        _, shape, dtype, is_fortran, data = state
        values = np.frombuffer(data, dtype.byte_order + dtype.code)
        self.array = values.reshape(shape, order="F" if is_fortran else "C")


class RestrictedUnpickler(pickle.Unpickler):
    """Gives a file only the stand-ins of `ALLOWED`, by their dotted names."""

    ALLOWED: dict[str, Any] = {}

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in self.ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which was refused")
        return self.ALLOWED[f"{module}.{name}"]


class _ArrayUnpickler(RestrictedUnpickler):
    ALLOWED = {
        "numpy.core.multiarray._reconstruct": _PickledArray,
        "numpy._core.multiarray._reconstruct": _PickledArray,
        "numpy.ndarray": _PickledArray,
        "numpy.dtype": _PickledDtype,
        "collections.OrderedDict": dict,
        # How pickle's protocol 2, which older Paddle used, spells bytes.
        "_codecs.encode": lambda text, _: codecs.latin_1_encode(text)[0],
    }


def _read_pdparams(path: Path) -> State:
    with path.open("rb") as file:
        try:
            content = _ArrayUnpickler(file).load()
        except Exception as error:  # A damaged pickle can raise nearly any exception.
            raise UserError(f"{path} is truncated or not a file of weights: {error}.") from error
    entries = content.items() if isinstance(content, dict) else ()
    state = {
        str(name): getattr(value, "array", None)
        for name, value in entries
        if name != _PADDLE_NAME_TABLE
    }
    arrays = {name: array for name, array in state.items() if isinstance(array, np.ndarray)}
    if not arrays or len(arrays) < len(state):
        raise UserError(f"{path} does not hold a model's state dict of named tensors.")
    return arrays
