"""The test-time operations on NumPy's N×C×H×W arrays."""

from collections.abc import Sequence

import cv2
import numpy as np

from ppseg_repro.data.scan_plan import resampled
from ppseg_repro.data.test_time import Size
from ppseg_repro.errors import UserError
from ppseg_repro.inference.tiles import WHOLE_PIXELS, Floats, empty_scores
from ppseg_repro.io.photos import MAX_PIXELS
from ppseg_repro.metrics.base import Array


class ArrayMaps:
    """See `data.test_time.Maps`. 8-bit photos become floats as late as they can."""

    def floats(self, x: Array) -> Floats:
        """Contiguous float32."""
        return np.ascontiguousarray(x, np.float32)

    def size(self, x: Array) -> Size:
        """Height and width."""
        return x.shape[2:]

    def resize(self, x: Array, size: Size) -> Floats:
        """A large map is shrunk by averaging: interpolation would skip most of its pixels."""
        if x.shape[2:] == tuple(size):
            return self.floats(x)
        if len(size) == 3:
            return self._resize_volumes(x, size)
        height, width = size
        if height * width > MAX_PIXELS:
            raise UserError(
                f"Scaled to {width}×{height}, the image is past the limit of "
                f"{MAX_PIXELS // 10**6} megapixels."
            )
        resized = empty_scores(len(x) * x.shape[1], height, width)
        skips_pixels = x[0, 0].size > max(WHOLE_PIXELS, 4 * height * width)
        method = cv2.INTER_AREA if skips_pixels else cv2.INTER_LINEAR
        for plane, target in zip((plane for image in x for plane in image), resized, strict=True):
            cv2.resize(self.floats(plane), (width, height), target, interpolation=method)
        return resized.reshape(*x.shape[:2], height, width)

    def _resize_volumes(self, x: Array, size: Size) -> Floats:
        volumes = x.reshape(-1, *x.shape[2:])
        if len(volumes) == 1:
            return resampled(self.floats(volumes[0]), size)[None, None]
        resized = empty_scores(len(volumes), *size)
        for volume, target in zip(volumes, resized, strict=True):
            target[...] = resampled(self.floats(volume), size)
        return resized.reshape(*x.shape[:2], *size)

    def rescale(self, x: Array, factor: float) -> Floats:
        """To the nearest whole size."""
        return self.resize(x, [max(1, int(side * factor + 0.5)) for side in x.shape[2:]])

    def flip(self, x: Array, axes: Sequence[int]) -> Array:
        """A view."""
        return np.flip(x, axes)

    def peak(self, x: Array) -> Floats:
        """N×1×1×1."""
        return np.maximum(self.floats(x.max(axis=(1, 2, 3), keepdims=True)), np.float32(1e-6))


ARRAYS = ArrayMaps()
