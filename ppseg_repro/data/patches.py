"""Training transforms for volumes. They get a scan that is already normalised and resampled."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from paddleseg.cvlibs import manager

from ppseg_repro.data.pipeline import Item, ScanTransform
from ppseg_repro.errors import UserError
from ppseg_repro.io.classes import IGNORE_INDEX
from ppseg_repro.runtime import cached_jit

_FLIPS = {"inferior_superior": 0, "posterior_anterior": 1, "left_right": 2}


@manager.TRANSFORMS.add_component
class RandomPatch(ScanTransform):
    """Cuts a turned, scaled and mirrored patch in one resampling.

    Outside the scan a patch is 0, and its labels are ignored.

    Args:
        size: Voxels from inferior to superior, from posterior to anterior, and from left to right.
        foreground: The share of patches that are centred on a voxel of a class drawn at random,
            as far as the scan's border allows.
        rotation: Up to this many degrees about each axis.
        scale: The range of the magnification.
        stretch: Each axis is further magnified by up to this share, either way.
        shift: Up to this many voxels along each axis.
        flips: Any of `left_right`, `posterior_anterior` and `inferior_superior`.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        foreground: float = 0.33,
        rotation: float = 0,
        scale: Sequence[float] = (1, 1),
        stretch: float = 0,
        shift: float = 0,
        flips: Sequence[str] = (),
    ) -> None:
        self.size = np.array([size] * 3 if isinstance(size, int) else size)
        if self.size.shape != (3,) or self.size.dtype.kind != "i" or self.size.min() < 1:
            raise UserError(f"RandomPatch's size is one or three whole numbers, not {size}.")
        if not (0 <= foreground <= 1 and 0 <= stretch < 1 and 0 < scale[0] <= scale[1]):
            raise UserError(
                "RandomPatch takes foreground from 0 to 1, stretch below 1, and scale as "
                "[lowest, highest] above 0."
            )
        if isinstance(flips, str) or not set(flips) <= set(_FLIPS):
            raise UserError(f"RandomPatch's flips is a list of {', '.join(_FLIPS)}, not {flips}.")
        self.foreground, self.rotation, self.scale = foreground, rotation, scale
        self.stretch, self.shift, self.flips = stretch, shift, [_FLIPS[each] for each in flips]

    def __call__(self, item: Item) -> Item:
        steps = self._steps(np.array(item["spacing"]))
        start = self._centre(item) - steps @ (self.size - 1) / 2
        if not np.any(steps - np.round(steps)):  # Then whole voxels are copied, unblurred.
            start = np.round(start)
        image = np.zeros((len(item["img"]), *self.size), np.float32)
        label = np.full(self.size, IGNORE_INDEX, np.uint8)
        _resample(item["img"], item["label"], steps, start, image, label)
        return item | {"img": image, "label": label, "foreground": []}

    def _steps(self, spacing: NDArray[np.float64]) -> NDArray[np.float64]:
        """Its columns are the patch's axes in the scan's voxels. It turns in millimetres."""
        zoom = np.random.uniform(self.scale[0], self.scale[1]) * (
            1 + np.random.uniform(-1, 1, 3) * self.stretch
        )
        zoom[self.flips] *= np.random.choice([-1, 1], len(self.flips))
        steps = np.diag(spacing / zoom)
        for axes in ([0, 1], [0, 2], [1, 2]):
            angle = math.radians(np.random.uniform(-self.rotation, self.rotation))
            cos, sin = math.cos(angle), math.sin(angle)
            steps[axes] = np.array([[cos, -sin], [sin, cos]]) @ steps[axes]
        return steps / spacing[:, None]

    def _centre(self, item: Item) -> NDArray[np.float64]:
        middle = (np.array(item["label"].shape) - 1) / 2
        room = np.maximum(middle - (self.size - 1) / 2, 0)
        centre = middle + np.random.uniform(-1, 1, 3) * room
        if item["foreground"] and np.random.random() < self.foreground:
            places = item["foreground"][np.random.randint(len(item["foreground"]))]
            centre = places[np.random.randint(len(places))].clip(middle - room, middle + room)
        return centre + np.random.uniform(-1, 1, 3) * self.shift


@cached_jit(error_model="numpy")
def _resample(
    scan: np.ndarray,
    labels: np.ndarray,
    steps: np.ndarray,
    start: np.ndarray,
    image: np.ndarray,
    label: np.ndarray,
) -> None:
    """Trilinear. A voxel's class is the one with the most weight among its eight neighbours."""
    votes, corners, shares = np.zeros(256), np.empty((3, 2), np.int64), np.empty((3, 2))
    for z, y, x in np.ndindex(label.shape):
        inside = True
        for axis in range(3):
            at = start[axis] + steps[axis, 0] * z + steps[axis, 1] * y + steps[axis, 2] * x
            low, last = math.floor(at), labels.shape[axis] - 1
            inside &= -0.5 <= at <= last + 0.5
            corners[axis, 0], corners[axis, 1] = max(low, 0), min(low + 1, last)
            shares[axis, 0], shares[axis, 1] = low + 1 - at, at - low
        if not inside:
            continue
        best = 0.0
        for i, j, k in np.ndindex(2, 2, 2):
            a, b, c = corners[0, i], corners[1, j], corners[2, k]
            weight, index = shares[0, i] * shares[1, j] * shares[2, k], labels[a, b, c]
            for channel in range(len(scan)):
                image[channel, z, y, x] += weight * scan[channel, a, b, c]
            votes[index] += weight
            if votes[index] > best:
                best, label[z, y, x] = votes[index], index
        for i, j, k in np.ndindex(2, 2, 2):
            votes[labels[corners[0, i], corners[1, j], corners[2, k]]] = 0


@manager.TRANSFORMS.add_component
class RandomIntensity(ScanTransform):
    """Changes each channel's values, in units of the normalised scan.

    Args:
        brightness: Adds up to this, either way.
        contrast: Multiplies by up to this share more or less.
        noise: Half of the patches get Gaussian noise with a deviation of up to this.
    """

    def __init__(self, brightness: float = 0, contrast: float = 0, noise: float = 0) -> None:
        self.brightness, self.contrast, self.noise = brightness, contrast, noise

    def __call__(self, item: Item) -> Item:
        gain, offset = np.random.uniform(-1, 1, (2, len(item["img"]), 1, 1, 1)).astype(np.float32)
        image = item["img"] * (1 + self.contrast * gain) + self.brightness * offset
        if (deviation := np.random.uniform(-1, 1) * self.noise) > 0:
            generator = np.random.default_rng(np.random.randint(2**31))
            image += deviation * generator.standard_normal(image.shape, np.float32)
        return item | {"img": image}
