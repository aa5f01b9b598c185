"""Keeps arrays that are slow to make, and too many for memory, in a temporary file."""

import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Arrays = Sequence[NDArray[Any]]
_SPARED_BYTES = 10 * 2**30


class Spill:
    """The file has no name, so not even a kill leaves it behind. Each process has its own."""

    def __init__(self) -> None:
        self._owner: int | None = None
        self._file: IO[bytes]
        self._places: dict[int, list[tuple[np.dtype[Any], int, tuple[int, ...]]]] = {}

    def get(self, index: int, make: Callable[[int], Arrays]) -> Arrays:
        """The arrays at `index`. Where the disk is nearly full they are made each time."""
        if self._owner != os.getpid():
            self._owner, self._places = os.getpid(), {}
            self._file = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as this object.
        if index in self._places:
            places = self._places[index]
            return [np.asarray(np.memmap(self._file, t, "r", at, shape)) for t, at, shape in places]
        arrays = make(index)
        needed = _SPARED_BYTES + sum(array.nbytes for array in arrays)
        if shutil.disk_usage(tempfile.gettempdir()).free > needed:
            self._places[index] = [self._append(array) for array in arrays]
        return arrays

    def _append(self, array: NDArray[Any]) -> tuple[np.dtype[Any], int, tuple[int, ...]]:
        start = self._file.seek(-self._file.seek(0, os.SEEK_END) % 64, os.SEEK_END)
        self._file.write(np.ascontiguousarray(array).data)
        self._file.flush()
        return array.dtype, start, array.shape
