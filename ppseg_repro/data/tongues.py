"""BioHit's tongue photos: 300 of 768×576 pixels, with masks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from paddleseg.cvlibs import manager

from ppseg_repro.data.base import LabelledPhotos, select_split
from ppseg_repro.data.downloads import Source
from ppseg_repro.data.pipeline import Transform
from ppseg_repro.errors import UserError
from ppseg_repro.io.masks import read_mask
from ppseg_repro.io.samples import Sample, first_existing
from ppseg_repro.io.splits import shuffled_by_name
from ppseg_repro.metrics.base import Truth

# groundtruth/images shows the answer drawn on each photo, and is never read.
SOURCE = Source(
    "TongeImageDataset",
    contents=("dataset", "groundtruth/mask"),
    wrappers=("TongeImageDataset",),
    by_hand="https://github.com/BioHit/TongeImageDataset (`zip -s 0` joins its split zip).",
)
_SPLITS = {
    "train": [number for number in range(1, 301) if number % 10 not in (0, 3, 5)],
    "val": list(range(3, 301, 10)),
    "test": list(range(5, 301, 5)),
}
_TEST_GROUPS = 4
_INVERTED = ("266", "278", "284")
_SUFFIXES = (".bmp", ".png", ".jpg")


@manager.DATASETS.add_component
class BioHitTongues(LabelledPhotos):
    """Every fifth photo tests, in four random groups; those whose number ends in 3 validate.

    Args:
        limit: use only this many of the photos. A smaller set is part of a larger one.
    """

    def __init__(
        self,
        transforms: Sequence[Transform] = (),
        mode: str = "train",
        dataset_root: str | Path | None = None,
        limit: int | None = None,
    ) -> None:
        if limit is not None and limit < 1:
            raise UserError(f"`limit` is {limit}; it must be 1 or more")
        names = map(str, select_split(_SPLITS, mode))
        root = SOURCE.locate(dataset_root)
        samples = [
            Sample(
                name,
                first_existing(root / "dataset" / name, _SUFFIXES),
                first_existing(root / "groundtruth" / "mask" / name, _SUFFIXES),
            )
            for name in names
        ]
        samples = shuffled_by_name(samples)[:limit] if limit else samples
        super().__init__(_grouped(samples) if mode == "test" else samples, transforms, mode)

    def read_label(self, sample: Sample) -> NDArray[np.uint8]:
        return (read_mask(sample.label) ^ _needs_mending(sample)).astype(np.uint8)

    def read_truth(self, sample: Sample) -> Truth:
        return Truth(self.read_label(sample), group=sample.group)

    def notes(self) -> list[str]:
        notes = []
        if mended := [sample.name for sample in self.samples if _needs_mending(sample)]:
            notes.append(f"Inverted tongue masks were mended: {', '.join(mended)}.")
        if any(sample.image.suffix == ".jpg" for sample in self.samples):
            notes.append("The tongue photos are JPEG copies of the original BMP files.")
        return notes


def _needs_mending(sample: Sample) -> bool:
    """Three masks were published black on white; a user's copy may have been mended already."""
    return sample.name in _INVERTED and bool(read_mask(sample.label)[0, 0])


def _grouped(samples: list[Sample]) -> list[Sample]:
    ranks = {sample: rank for rank, sample in enumerate(shuffled_by_name(samples))}
    return [s._replace(group=f"group_{ranks[s] % _TEST_GROUPS + 1}") for s in samples]
