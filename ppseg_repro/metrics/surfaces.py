"""How well two masks' surfaces and centre lines agree, in any number of axes."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppseg_repro.errors import UserError

Mask = NDArray[np.bool_]


class SurfaceScores(NamedTuple):
    """Both are NaN if both masks are empty."""

    hd95: float
    """The larger of the two directions' 95th percentiles. If one mask is empty, the diagonal."""
    surface_dice: float
    """The share of both surfaces' voxels that lie within the tolerance of the other surface."""


def surface_scores(
    predicted: ArrayLike,
    truth: ArrayLike,
    spacing: Sequence[float] | None = None,
    tolerance: float = 1.0,
) -> SurfaceScores:
    """HD95 and surface Dice, as MONAI defines them.

    A surface is the voxels of a mask that have a face on its outside or on the array's.

    Args:
        predicted: Booleans.
        truth: Booleans of the same shape.
        spacing: A voxel's size along each axis, in the unit of the distances. By default 1.
        tolerance: The greatest distance that surface Dice forgives.
    """
    masks = _pair(predicted, truth)
    steps = check_spacing(spacing, tolerance, masks[0].ndim)
    if not (masks[0].any() and masks[1].any()):
        if masks[0].any() or masks[1].any():
            return SurfaceScores(math.hypot(*steps * masks[0].shape), 0.0)
        return SurfaceScores(math.nan, math.nan)
    ours, theirs = (_surface(mask) for mask in _framed(*masks))
    both = _distances(ours, theirs, steps), _distances(theirs, ours, steps)
    near = sum(np.count_nonzero(each <= tolerance * (1 + 1e-9)) for each in both)
    return SurfaceScores(
        max(float(np.percentile(each, 95)) for each in both), near / sum(map(len, both))
    )


def cl_dice(predicted: ArrayLike, truth: ArrayLike) -> float:
    """[clDice](https://arxiv.org/abs/2003.07311) of 2-D or 3-D booleans. NaN if both are empty.

    It is the harmonic mean of the shares of each mask's skeleton that lie inside the other mask.
    """
    from skimage.morphology import skeletonize  # Slow to import, and seldom needed.

    masks = _pair(predicted, truth)
    if masks[0].ndim not in (2, 3):
        raise UserError(f"A skeleton takes two or three axes, not {masks[0].ndim}.")
    if not (masks[0].any() or masks[1].any()):
        return math.nan
    shares = []
    for own, other in (masks, masks[::-1]):
        # In three axes, thinning can wipe out a small blob, which is then its own skeleton.
        skeleton = skeletonize(own) != 0
        skeleton = skeleton if skeleton.any() else own
        shares.append(np.count_nonzero(skeleton & other) / max(np.count_nonzero(skeleton), 1))
    return 2 * math.prod(shares) / (sum(shares) or 1)


def check_spacing(
    spacing: Sequence[float] | None, tolerance: float, axes: int
) -> NDArray[np.float64]:
    """The spacing along each axis."""
    steps = np.ones(axes) if spacing is None else np.asarray(spacing)
    if (
        steps.shape != (axes,)
        or steps.dtype.kind not in "uif"
        or not (np.isfinite(steps) & (steps > 0)).all()
    ):
        raise UserError(f"The spacing must be {axes} numbers above 0, one an axis, not {spacing}.")
    if not (isinstance(tolerance, Real) and 0 <= tolerance < math.inf):
        raise UserError(f"The tolerance must be a distance from 0 up, not {tolerance}.")
    return steps.astype(np.float64)


def _pair(predicted: ArrayLike, truth: ArrayLike) -> tuple[Mask, Mask]:
    masks = np.asarray(predicted), np.asarray(truth)
    if (
        masks[0].shape != masks[1].shape
        or not masks[0].ndim
        or any(each.dtype != bool for each in masks)
    ):
        found = " and ".join(f"{each.dtype} of shape {each.shape}" for each in masks)
        raise UserError(f"The masks must be booleans of one shape, and are {found}.")
    return masks


def _framed(*masks: Mask) -> list[Mask]:
    """Cut to the box that holds them all, with an empty voxel on each side."""
    either, box = np.logical_or(*masks), []
    for _ in range(either.ndim):
        used = np.flatnonzero(either.reshape(len(either), -1).any(axis=1))
        box.append(slice(used[0], used[-1] + 1))
        either = either[box[-1]].any(axis=0)
    return [np.pad(np.ascontiguousarray(mask[tuple(box)]), 1) for mask in masks]


def _surface(mask: Mask) -> Mask:
    flat = mask.ravel()
    inner = flat.copy()
    for stride in mask.strides:  # The empty frame keeps a line's end from the next line's start.
        inner[stride:] &= flat[:-stride]
        inner[:-stride] &= flat[stride:]
    return (flat ^ inner).reshape(mask.shape)


def _distances(own: Mask, other: Mask, steps: NDArray[np.float64]) -> NDArray[np.float64]:
    """From each voxel of one surface to the other, in no order. Most have it next to them."""
    open_places, flat, found = np.flatnonzero(own), other.ravel(), []
    offsets = np.indices((3,) * own.ndim).reshape(own.ndim, -1).T - 1
    lengths = np.linalg.norm(offsets * steps, axis=1)
    for nearest in np.argsort(lengths):
        if lengths[nearest] <= 2 * steps.min():  # Nothing beyond the neighbours is nearer.
            touches = flat[open_places + offsets[nearest] @ own.strides]
            found.append(np.full(np.count_nonzero(touches), lengths[nearest]))
            open_places = open_places[~touches]
    if len(open_places):
        from scipy.spatial import cKDTree  # Slow to import.

        targets, points = (
            np.column_stack(np.unravel_index(places, own.shape)) * steps
            for places in (np.flatnonzero(flat), open_places)
        )
        tree = cKDTree(targets, leafsize=32, balanced_tree=False, compact_nodes=False)
        found.append(tree.query(points)[0])
    return np.concatenate(found)
