"""Reads boundary ground truth: a BSDS `.mat` file, or an image drawn by one annotator."""

from pathlib import Path

import numpy as np
import scipy.io
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.masks import read_mask


def read_edge_truth(path: Path) -> NDArray[np.bool_]:
    """Annotators×H×W booleans, true on a boundary."""
    path = Path(path)
    if path.suffix.lower() == ".mat":
        return _read_annotators(path)
    bright = read_mask(path)
    # Sets draw boundaries white on black or black on white; either way they are the minority.
    return (~bright if bright.mean() > 0.5 else bright)[None]


def _read_annotators(path: Path) -> NDArray[np.bool_]:
    try:
        cells = scipy.io.loadmat(path, variable_names=["groundTruth"])
    except Exception as error:  # SciPy raises half a dozen types on a damaged file.
        raise UserError(f"{path}: cannot be read as a MATLAB v7 file ({error})") from error
    try:
        maps = [np.asarray(cell["Boundaries"]).item() for cell in cells["groundTruth"].ravel()]
        boundaries = np.stack(maps) > 0
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise UserError(
            f"{path}: not BSDS ground truth, which is a cell array `groundTruth` "
            "of structs whose `Boundaries` have one size"
        ) from error
    return np.ascontiguousarray(boundaries)
