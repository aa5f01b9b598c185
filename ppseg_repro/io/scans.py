"""Reads and writes NIfTI volumes.

Whatever their order in the file, an array's axes run from inferior to superior, from posterior to
anterior, and from the patient's left to right. So its slices along the first axis are axial.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.io.folders import Files, is_scan
from ppseg_repro.io.images import reading
from ppseg_repro.io.ownership import PREDICTION_MARK

MAX_VOXELS = 300_000_000
"""Of all a scan's channels together."""
MAX_CHANNELS = 16
SCAN_WORKERS = 2
"""Threads that read volumes. Each holds several, so one a core could take all the memory."""

_CHANNEL = re.compile(r"_(\d{4})(?=(\.nii(\.gz)?)?$)", re.IGNORECASE)
_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}
_PLACE_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_SAME_PLACE = 0.05
"""The share of a voxel by which two files' corners may differ, as their headers round."""


class Grid(NamedTuple):
    """Where a volume's voxels lie."""

    size: tuple[int, ...]
    affine: NDArray[np.float64]
    """From an array's indices to millimetres."""

    @property
    def spacing(self) -> tuple[float, ...]:
        """A voxel's size along each axis, in millimetres."""
        return tuple(np.linalg.norm(self.affine[:3, :3], axis=0).round(5).tolist())

    def __str__(self) -> str:
        steps = "×".join(f"{each:.4g}" for each in self.spacing[::-1])
        start = ", ".join(f"{each:.5g}" for each in self.affine[:3, 3])
        return f"{'×'.join(map(str, self.size[::-1]))} voxels of {steps} mm from ({start})"


class Scan(NamedTuple):
    """A volume's values."""

    voxels: NDArray[np.float32]
    """C×D×H×W."""
    spacing: tuple[float, ...]


class ScanFile:
    """A NIfTI file of which only the header has been read."""

    def __init__(self, path: str | Path) -> None:
        import nibabel  # Photos do without it.

        self.path = Path(path)
        with reading(path, "a NIfTI volume"):
            self._image = cast(Any, nibabel.load(path, mmap=False))
            shape, header = self._image.shape, self._image.header
            self.channels = math.prod(shape[3:])
            self._check(shape, header)
            affine = self._image.affine.copy()
            affine[:3] *= _MILLIMETRES.get(header.get_xyzt_units()[0], 1)
            turns = nibabel.io_orientation(affine)
            if np.isnan(turns).any():
                raise UserError(f"{path} has an affine that gives its voxels no extent.")
        self._order = np.argsort(turns[:, 0])[::-1].tolist()
        self._flipped = tuple(np.flatnonzero(turns[:, 1] < 0).tolist())
        for axis in self._flipped:
            affine[:, 3] += affine[:, axis] * (shape[axis] - 1)
            affine[:, axis] *= -1
        self.grid = Grid(tuple(shape[axis] for axis in self._order), affine[:, [*self._order, 3]])

    def _check(self, shape: Sequence[int], header: Any) -> None:
        sides = "×".join(map(str, shape))
        if len(shape) < 3 or min(shape) < 1 or header.get_data_dtype().kind not in "uif":
            raise UserError(f"{self.path} holds {sides} {header.get_data_dtype()}, not a volume.")
        if math.prod(shape) > MAX_VOXELS or self.channels > MAX_CHANNELS:
            raise UserError(
                f"{self.path} is {sides}; the limits are {MAX_VOXELS // 10**6} million voxels "
                f"and {MAX_CHANNELS} channels."
            )

    @property
    def is_prediction(self) -> bool:
        """Whether `write_alike` wrote it."""
        return bool(self._image.header["descrip"].item() == PREDICTION_MARK[1].encode())

    def values(self) -> NDArray[Any]:
        """C×D×H×W as stored, or floats where the header scales them. It may be a view."""
        with reading(self.path, "a NIfTI volume"):
            proxy = self._image.dataobj
            is_scaled = (proxy.slope, proxy.inter) != (1, 0)
            stored = np.asarray(proxy, np.float32 if is_scaled else None)
        stored = np.flip(stored.reshape(*stored.shape[:3], -1, order="F"), self._flipped)
        return stored.transpose(3, *self._order)

    def write_alike(self, path: str | Path, values: NDArray[Any]) -> None:
        """Save D×H×W values in this file's own order and place, marked as a prediction."""
        stored = np.flip(values.transpose(np.argsort(self._order)), self._flipped)
        header, own = self._image.header_class(), self._image.header
        header.set_data_dtype(values.dtype)
        header.set_data_shape(stored.shape)
        for name in _PLACE_FIELDS:
            header[name] = own[name]
        header["descrip"] = PREDICTION_MARK[1]
        with atomic_path(path) as temporary:
            type(self._image)(stored, None, header).to_filename(temporary)


def is_predicted_scan(path: Path) -> bool:
    """Whether `predict` wrote this volume."""
    return ScanFile(path).is_prediction


def by_case(files: Files, channels: int | None = None) -> Files:
    """Each case's first file, where nnU-Net's endings `_0000`, `_0001` number its channels.

    With `channels` known, a faulty case stays listed, to be refused when it is read.
    """
    further: set[Path] = set()
    for path in (path for name, path in files.items() if name.endswith("_0000")):
        with suppress(*[UserError] * bool(channels)):
            further.update(each.path for each in channel_files(path, channels)[1:])
    firsts = {name: path for name, path in files.items() if path not in further}
    cases = {name.removesuffix("_0000"): path for name, path in firsts.items()}
    is_numbered = any(_CHANNEL.search(name) for name in cases) and not all(
        name.endswith("_0000") for name in firsts
    )
    return firsts if is_numbered or len(cases) < len(firsts) else cases


def channel_files(path: Path, channels: int | None = None) -> list[ScanFile]:
    """A scan's files, on one grid: this one, and those that number its further channels.

    Args:
        path: The first file.
        channels: How many channels there must be. By default all that are found.
    """
    files = [ScanFile(path)]
    has_number = (found := _CHANNEL.search(path.name)) and found[1] == "0000"
    while has_number and sum(each.channels for each in files) < (channels or MAX_CHANNELS):
        following = path.with_name(_CHANNEL.sub(f"_{len(files):04}", path.name))
        if not following.is_file():
            break
        files.append(ScanFile(following))
        check_same_grid(files[-1], files[0])
    count = sum(each.channels for each in files)
    if channels and count != channels:
        raise UserError(f"{path} has {count} channel{'s' * (count > 1)}, and needs {channels}.")
    if count * math.prod(files[0].grid.size) > MAX_VOXELS:
        raise UserError(
            f"{path}'s channels are past the limit of {MAX_VOXELS // 10**6} million voxels."
        )
    return files


def read_scan(path: str | Path, channels: int | None = None) -> Scan:
    """A scan with all its channels. NaN, which some tools write outside a mask, is read as 0."""
    if not is_scan(path):
        raise UserError(f"{path} is not a NIfTI volume, which ends in .nii or .nii.gz.")
    files = channel_files(Path(path), channels)
    voxels = np.empty((sum(each.channels for each in files), *files[0].grid.size), np.float32)
    for target, values in zip(voxels, (c for each in files for c in each.values()), strict=True):
        target[...] = values
        if values.dtype.kind == "f" and not np.isfinite(target.sum(dtype=np.float64)):
            if np.isinf(target).any():
                raise UserError(f"{path} holds infinite values.")
            target[np.isnan(target)] = 0
    return Scan(voxels, files[0].grid.spacing)


def check_same_grid(first: ScanFile, second: ScanFile) -> None:
    """Refuse two files whose voxels lie in different places. Their axes may be in any order."""
    a, b = first.grid, second.grid
    corners = np.indices((2, 2, 2)).reshape(3, -1) * np.reshape(a.size, (3, 1))
    gaps = (a.affine - b.affine)[:3] @ np.vstack([corners, np.ones(8)])
    if a.size != b.size or np.linalg.norm(gaps, axis=0).max() > _SAME_PLACE * min(a.spacing):
        turned = " Their axes point in different directions." * (str(a) == str(b))
        raise UserError(
            f"{first.path} has {a}, but {second.path} has {b}.{turned} They must have one geometry."
        )
