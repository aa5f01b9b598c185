"""BSDS500 (Arbeláez et al. 2011): 500 photos, each outlined by several people."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from paddleseg.cvlibs import manager

from ppseg_repro.data.base import LabelledPhotos, choose, partial_copy_note
from ppseg_repro.data.downloads import Archive, Source
from ppseg_repro.data.pipeline import Transform
from ppseg_repro.io.samples import Sample, folder_samples

SOURCE = Source(
    "BSDS500",
    contents=("images", "groundTruth"),
    wrappers=("data", "BSDS500/data", "BSR/BSDS500/data"),
    archives=(
        Archive(
            "https://www2.eecs.berkeley.edu/Research/Projects/CS/vision/grouping/BSR/BSR_bsds500.tgz",
            "97e49d31764f3912f0c4122707d53062ac9e783ba0f095e447a4d53c1a41af8e",
        ),
    ),
)
_SIZES = {"train": 200, "val": 100, "trainval": 300, "test": 200}


@manager.DATASETS.add_component
class BSDS500(LabelledPhotos):
    """The official split: 200 train, 100 val and 200 test photos.

    Args:
        labels: `majority` trains on the pixels that more than half of the annotators marked,
            `mean` on the share who marked each.
    """

    TASK = "edges"
    scale_by = "photo"

    def __init__(
        self,
        transforms: Sequence[Transform] = (),
        mode: str = "train",
        dataset_root: str | Path | None = None,
        labels: str = "majority",
    ) -> None:
        self.labels = choose("labels", labels, ("majority", "mean"))
        splits = ("train", "val") if choose("mode", mode, list(_SIZES)) == "trainval" else (mode,)
        root = SOURCE.locate(dataset_root)
        samples = [
            sample
            for split in splits
            for sample in folder_samples(
                root / "images" / split, root / "groundTruth" / split, (".mat",)
            )
        ]
        super().__init__(samples, transforms, mode)

    def read_label(self, sample: Sample) -> NDArray[Any]:
        share = super().read_label(sample)
        return share if self.labels == "mean" else (share > 0.5).astype(np.uint8)

    def notes(self) -> list[str]:
        return partial_copy_note(f"BSDS500 {self.mode}", len(self), _SIZES[self.mode])
