"""Canny's detector (1986) at every threshold, as one score map."""

import math

import cv2
import numpy as np

LEVELS = 100
LOW_TO_HIGH = 0.4
_FULL_STEP = 2**13  # OpenCV takes gradients as 16-bit integers.


def swept_canny(grey: np.ndarray, sigma: float) -> np.ndarray:
    """For an H x W image in [0, 1], the highest upper threshold at which each pixel is an edge.

    A threshold of 1 is the gradient of a step from black to white. Edges at a higher threshold
    are a subset of those at a lower one, so `map >= t` is Canny's result at threshold t.
    """
    gain = _FULL_STEP / _step_gradient(sigma)
    dx, dy = (np.rint(gain * slope).astype(np.int16) for slope in _gradients(grey, sigma))
    survived = np.zeros(grey.shape, np.uint8)
    for level in range(1, LEVELS):
        high = _FULL_STEP * level / LEVELS
        edges = cv2.Canny(dx, dy, LOW_TO_HIGH * high, high, L2gradient=True)
        if not edges.any():
            break
        survived += edges & 1
    # Half a level more keeps each pixel on the right side of its threshold in an 8-bit file.
    return np.where(survived > 0, (survived + 0.5) / LEVELS, 0).astype(np.float32)


def _gradients(grey: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    smooth = cv2.GaussianBlur(grey, (0, 0), sigma)
    return cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1)


def _step_gradient(sigma: float) -> float:
    step = np.repeat(np.array([[0, 1]], np.float32), math.ceil(8 * sigma) + 2, axis=1)
    return float(_gradients(step, sigma)[0].max())
