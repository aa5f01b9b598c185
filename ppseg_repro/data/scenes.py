"""Generated scenes with known boundaries, for trying the project without a data set."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from paddleseg.cvlibs import manager

from ppseg_repro.data.base import LabelledPhotos, select_split
from ppseg_repro.data.pipeline import Transform
from ppseg_repro.io.fingerprints import Fingerprint, fingerprint
from ppseg_repro.io.images import write_image
from ppseg_repro.io.samples import Sample
from ppseg_repro.metrics.base import Truth

_DEFAULT_COUNTS = {"train": 200, "val": 10, "test": 20}
_LEAST_CONTRAST = 60


@manager.DATASETS.add_component
class GeneratedScenes(LabelledPhotos):
    """Overlapping striped shapes. Outlines are edges and stripes are not, which takes learning.

    Args:
        count: Scenes in a split; by default 200 train, 10 val and 20 test.
        size: A scene's side in pixels.
        seed: With a scene's name, fixes the scene.
    """

    TASK = "edges"

    def __init__(
        self,
        transforms: Sequence[Transform] = (),
        mode: str = "train",
        count: int | None = None,
        size: int = 160,
        seed: int = 0,
    ) -> None:
        splits = {
            split: [f"{split}_{index:03}" for index in range(default if count is None else count)]
            for split, default in _DEFAULT_COUNTS.items()
        }
        samples = [
            Sample(name, Path("images", f"{name}.png"), Path("truth", f"{name}.png"))
            for name in select_split(splits, mode)
        ]
        super().__init__(samples, transforms, mode)
        self.size = size
        self.seed = seed

    def read_photo(self, sample: Sample) -> NDArray[np.uint8]:
        random = self._generator(sample)
        return _paint(_lay_out(random, self.size), random)

    def read_truth(self, sample: Sample) -> Truth:
        return Truth(_outlines(_lay_out(self._generator(sample), self.size))[None])

    def read_label(self, sample: Sample) -> NDArray[np.uint8]:
        return self.read_truth(sample).label[0].astype(np.uint8)

    def fingerprints(self) -> list[Fingerprint | None]:
        return [fingerprint(self.read_photo(sample)) for sample in self.samples]

    def checksum(self) -> str:
        digest = hashlib.sha256()
        for sample in self.samples:
            digest.update(self.read_photo(sample).tobytes())
        return digest.hexdigest()

    def write(self, folder: str | Path) -> None:
        """Write the scenes to `folder/images` and their boundaries to `folder/truth`."""
        for sample in self.samples:
            files = {
                Path(folder, sample.image): self.read_photo(sample),
                Path(folder, sample.label): self.read_label(sample) * np.uint8(255),
            }
            for path, pixels in files.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                write_image(path, pixels)

    def _generator(self, sample: Sample) -> np.random.Generator:
        return np.random.default_rng([self.seed, *sample.name.encode()])


def _lay_out(random: np.random.Generator, size: int) -> NDArray[np.uint8]:
    """Which shape shows at each pixel; 0 is the backdrop."""
    regions = np.zeros((size, size), np.uint8)
    for shape in range(1, random.integers(4, 8)):
        corners = random.choice([3, 4, 5, 40])  # Forty make an ellipse.
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + random.uniform(0, 2 * np.pi)
        unit = np.column_stack([np.cos(angles), np.sin(angles)])
        points = size * (random.uniform(0.1, 0.9, 2) + unit * random.uniform(0.12, 0.35, 2))
        cv2.fillConvexPoly(regions, np.rint(points).astype(np.int32), shape)
    return regions


def _paint(regions: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    photo = np.empty((*regions.shape, 3), np.float32)
    for shape, colour in enumerate(_distinct_colours(random, int(regions.max()) + 1)):
        y, x = np.nonzero(regions == shape)
        angle, frequency = random.uniform(0, np.pi), random.uniform(0.6, 1.4)
        stripes = np.sin(frequency * (x * np.cos(angle) + y * np.sin(angle)))
        photo[y, x] = colour + random.uniform(0, 35) * stripes[:, None]
    noisy = cv2.GaussianBlur(photo, (3, 3), 0.6) + random.normal(0, 4, photo.shape)
    return np.rint(noisy.clip(0, 255)).astype(np.uint8)


def _distinct_colours(random: np.random.Generator, count: int) -> list[NDArray[np.float64]]:
    colours: list[NDArray[np.float64]] = []
    while len(colours) < count:
        colour = random.uniform(35, 220, 3)
        if all(np.linalg.norm(colour - other) > _LEAST_CONTRAST for other in colours):
            colours.append(colour)
    return colours


def _outlines(regions: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Pixels of a shape that have a neighbour lying further back: lines one pixel wide."""
    return cv2.erode(regions, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) < regions
