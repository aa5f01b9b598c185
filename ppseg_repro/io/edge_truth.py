"""Reads boundary ground truth: a BSDS `.mat` file, or an image drawn by one annotator."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import IMAGE_SUFFIXES
from ppseg_repro.io.images import reading
from ppseg_repro.io.masks import read_mask

EDGE_TRUTH_SUFFIXES = (".mat", *IMAGE_SUFFIXES)


def read_edge_truth(path: str | Path) -> NDArray[np.bool_]:
    """Annotators×H×W booleans, true on a boundary."""
    if Path(path).suffix.lower() == ".mat":
        return as_edge_truth(_read_annotators(path), path)
    bright = read_mask(path)
    # Sets draw boundaries white on black or black on white; either way they are the minority.
    return (~bright if bright.mean() > 0.5 else bright)[None]


def as_edge_truth(boundaries: ArrayLike, name: str | Path) -> NDArray[np.bool_]:
    """A copy as annotators×H×W booleans, from an H×W or annotators×H×W array of two values."""
    stack = np.asarray(boundaries)
    if stack.ndim not in (2, 3) or stack.size == 0 or stack.dtype.kind not in "buif":
        raise UserError(f"{name} holds {stack.dtype} of shape {stack.shape}, not annotators×H×W.")
    marked = np.not_equal(stack, 0, order="C")
    if stack.dtype != bool and (marked & (stack != stack.max())).any():
        raise UserError(f"{name} is not binary. Give each annotator's boundaries, not their mean.")
    return marked.reshape(-1, *stack.shape[-2:])


def _read_annotators(path: str | Path) -> NDArray[np.generic]:
    from scipy.io import loadmat  # Slow to import, and images do not need it.

    with reading(path, "a MATLAB file"):
        variables = loadmat(str(path), variable_names=["groundTruth"])
    try:
        cells = variables["groundTruth"].ravel()
        # MATLAB stores columns first; stacking the transposes copies whole blocks.
        return np.stack([cell["Boundaries"].item().T for cell in cells]).swapaxes(1, 2)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"{path} is not BSDS ground truth, which is a cell array `groundTruth` "
            "of structs whose `Boundaries` have one size."
        ) from error
