"""Reads partitions of an image: label images, BSDS's truth, `segs` and `ucm2` files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.images import reading
from ppseg_repro.io.photos import check_pixel_count
from ppseg_repro.io.planes import is_jpeg, read_stored_values
from ppseg_repro.io.score_maps import read_score_map


class Segmentations(NamedTuple):
    """One image's partitions. Pixels of equal number are a region, connected or not."""

    labels: NDArray[np.integer]
    """N×H×W."""

    @classmethod
    def of(cls, partitions: Sequence[Any] | NDArray[Any], name: str | Path) -> "Segmentations":
        """From an H×W array of whole numbers, or from several."""
        is_one = isinstance(partitions, np.ndarray) and partitions.ndim == 2
        arrays = [np.asarray(each) for each in ([partitions] if is_one else partitions)]
        if len({each.shape for each in arrays}) != 1 or arrays[0].ndim != 2 or not arrays[0].size:
            raise UserError(f"{name} must hold one or more H×W segmentations of one size.")
        check_pixel_count(arrays[0].shape[0], arrays[0].shape[1], name)
        labels = np.stack(arrays)
        if labels.dtype.kind not in "bui" and not (
            labels.dtype.kind == "f" and (labels % 1 == 0).all()
        ):
            raise UserError(
                f"{name} holds values that are not whole numbers, so they name no region."
            )
        return cls(labels if labels.dtype.kind in "ui" else labels.astype(np.int64))

    def outlines(self) -> NDArray[np.bool_]:
        """N×H×W: where a pixel's region differs from one to its right or below, as in BSDS."""
        x = np.pad(self.labels, ((0, 0), (0, 1), (0, 1)), "edge")
        own = self.labels
        return (own != x[:, 1:, :-1]) | (own != x[:, :-1, 1:]) | (own != x[:, 1:, 1:])


class Hierarchy(NamedTuple):
    """An ultrametric contour map: at each threshold, the regions between stronger contours."""

    ucm2: NDArray[np.floating]
    """(2H+1)×(2W+1) in [0, 1], with the pixels at odd places and the cracks between them."""


def holds(path: Path, variable: str) -> bool:
    """Whether this is a MATLAB file with that variable."""
    if path.suffix.lower() != ".mat":
        return False
    from scipy.io import whosmat  # Slow to import, and images do not need it.

    with reading(path, "a MATLAB file"):
        return any(name == variable for name, *_ in whosmat(path))


def read_partitions(path: Path) -> Segmentations | Hierarchy:
    """A prediction: a `ucm2` or `segs` file, or a label image."""
    return Hierarchy(read_score_map(path)) if holds(path, "ucm2") else read_segmentations(path)


def read_segmentations(path: Path) -> Segmentations:
    """BSDS's truth, a `segs` file, or a label image, in which each colour or value is a region."""
    for variable in ("groundTruth", "segs"):
        if holds(path, variable):
            from scipy.io import loadmat

            with reading(path, f"a cell array `{variable}` of segmentations"):
                cells = loadmat(str(path), variable_names=[variable])[variable].ravel()
                partitions = [
                    cell if variable == "segs" else cell["Segmentation"].item() for cell in cells
                ]
            return Segmentations.of(partitions, path)
    with reading(path, "a label image"):
        lossy = is_jpeg(path)
    if lossy:
        raise UserError(f"{path} is a JPEG, which alters region numbers. Save labels as PNG.")
    return Segmentations.of(read_stored_values(path).codes, path)
