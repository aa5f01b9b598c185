"""Reads a PyTorch state dict as float32 arrays. Nothing in the file is ever run."""

from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ppseg_repro.errors import UserError
from ppseg_repro.weights.files import RestrictedUnpickler, State


def read_pytorch_state(path: Path) -> State:
    """PyTorch reads its zip format. It no longer reads the older one without running its code."""
    with path.open("rb") as file:
        read = _read_zipped if file.read(2) == b"PK" else _read_unzipped
        file.seek(0)
        try:
            content = read(file)
        except UserError:
            raise
        except Exception as error:  # A damaged pickle can raise nearly any exception.
            raise UserError(
                f"{path} is truncated, or holds more than tensors ({type(error).__name__})."
            ) from error
    if content is None:
        raise UserError(f"{path} does not hold a model's state dict of named tensors.")
    return content


def _read_zipped(file: BinaryIO) -> State | None:
    try:
        import torch
    except ModuleNotFoundError:
        raise UserError(
            "Reading this .pth file needs PyTorch. Install this package with its [torch] extra."
        ) from None
    if torch.__version__ < "2.6":  # PyTorch compares its version string as a version.
        raise UserError("Before PyTorch 2.6 a .pth file could run code when read. Upgrade PyTorch.")
    content = torch.load(file, map_location="cpu", weights_only=True)
    if not isinstance(content, dict) or not all(map(torch.is_tensor, content.values())):
        return None
    return {str(name): tensor.detach().float().numpy() for name, tensor in content.items()}


class _Tensor(NamedTuple):
    """A view of a storage, counted in elements."""

    storage: str
    offset: int
    shape: Sequence[int]
    strides: Sequence[int]

    def array(self, values: np.ndarray) -> np.ndarray:
        size = values.itemsize
        strides = [stride * size for stride in self.strides]
        view: np.ndarray = np.ndarray(self.shape, values.dtype, values, self.offset * size, strides)
        return view.astype(np.float32)


class _TensorUnpickler(RestrictedUnpickler):
    ALLOWED = {
        "collections.OrderedDict": OrderedDict,
        "torch._utils._rebuild_tensor_v2": lambda *parts: _Tensor(*parts[:4]),
        "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
        "torch.HalfStorage": "<f2",
        "torch.FloatStorage": "<f4",
        "torch.DoubleStorage": "<f8",
        "torch.LongStorage": "<i8",
    }

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self.types: dict[str, str] = {}

    def persistent_load(self, storage: Any) -> str:
        _, code, key, *_ = storage
        self.types[key] = code
        return key


def _read_unzipped(file: BinaryIO) -> State | None:
    """Five pickles: three of a header, the content, and the order of the storages that follow."""
    readers = [_TensorUnpickler(file) for _ in range(5)]
    *_, content, order = (reader.load() for reader in readers)
    storages = {}
    for key in order:
        dtype, count = np.dtype(readers[3].types[key]), int.from_bytes(file.read(8), "little")
        storages[key] = np.frombuffer(file.read(count * dtype.itemsize), dtype, count)
    if not isinstance(content, dict) or not all(type(each) is _Tensor for each in content.values()):
        return None
    return {str(name): tensor.array(storages[tensor.storage]) for name, tensor in content.items()}
