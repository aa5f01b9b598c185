"""Brings a scan to the spacing and the intensities that a network is trained on."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.scans import MAX_VOXELS, Scan
from ppseg_repro.weights.record import ScanPlan

Floats = NDArray[np.float32]

MARGIN = 3
"""Voxels of 0 around a scan that is predicted, as patches have where they leave it in training."""
FLATTEST = 1e-8
"""The least deviation that a channel is divided by."""


def planned(scan: Scan, plan: ScanPlan, margin: int = 0) -> Floats:
    """C×D×H×W: each channel normalised, resampled, and framed by `margin` zeros."""
    size, channels = planned_size(scan.voxels.shape[1:], scan.spacing, plan), len(plan.windows)
    if len(scan.voxels) != channels:
        raise UserError(f"The scan has {len(scan.voxels)} channels, and the model {channels}.")
    result = np.zeros((channels, *(side + 2 * margin for side in size)), np.float32)
    inside = result[(..., *(slice(margin, margin + side) for side in size))]
    for target, values, window in zip(inside, scan.voxels, plan.windows, strict=True):
        target[...] = resampled(_normalised(values, window), size)
    return result


def without_margin(scores: Any) -> Any:
    """Of an array or a tensor."""
    return scores[:, :, MARGIN:-MARGIN, MARGIN:-MARGIN, MARGIN:-MARGIN]


def planned_size(size: Sequence[int], spacing: Sequence[float], plan: ScanPlan) -> list[int]:
    """The same extent at the plan's spacing."""
    sides = np.multiply(size, spacing) / plan.spacing
    if math.prod(sides) * len(plan.windows) > MAX_VOXELS:
        raise UserError(
            f"At the model's spacing of {plan.spacing} mm, voxels of {tuple(spacing)} mm are past "
            f"the limit of {MAX_VOXELS // 10**6} million."
        )
    return [max(1, round(side)) for side in sides]


def window_scale(window: Sequence[float]) -> tuple[float, float]:
    """The middle, and the unit by which a window runs from -2 to 2."""
    return (window[0] + window[1]) / 2, (window[1] - window[0]) / 4


def _normalised(values: Floats, window: Sequence[float] | None) -> Floats:
    if window:
        middle, unit = window_scale(window)
        result = values.clip(np.float32(window[0]), np.float32(window[1]))
        result -= middle
    else:
        result = values - np.float32(values.mean(dtype=np.float64))
        squares = sum(np.square(plane, dtype=np.float64).sum() for plane in result)
        unit = max(math.sqrt(squares / result.size), FLATTEST)
    result /= np.float32(unit)
    return result


def resampled(values: Floats, size: Sequence[int]) -> Floats:
    """D×H×W, trilinear, with voxel centres at half-integers."""
    depth, height, width = size
    if values.shape[1:] != (height, width):
        planes = np.empty((len(values), height, width), np.float32)
        for plane, target in zip(values, planes, strict=True):
            cv2.resize(np.ascontiguousarray(plane), (width, height), target)
        values = planes
    if len(values) != depth:
        values = cv2.resize(values.reshape(len(values), -1), (height * width, depth))
    return values.reshape(depth, height, width)


def resampled_labels(labels: NDArray[np.uint8], size: Sequence[int]) -> NDArray[np.uint8]:
    """D×H×W, each voxel from the nearest."""
    for axis, (before, after) in enumerate(zip(labels.shape, size, strict=True)):
        if before != after:
            labels = labels.take(((np.arange(after) + 0.5) * before / after).astype(int), axis)
    return labels
