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
from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import list_files
from ppseg_repro.io.pairing import match_files
from ppseg_repro.io.samples import Sample, folder_samples
from ppseg_repro.io.splits import shuffled_by_name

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
_BRIND = Source("BRIND", ("train_gt/gt_all", "test_gt"), by_hand="https://github.com/xavysp/BRIND.")
_SIZES = {"train": 200, "val": 100, "trainval": 300, "test": 200}


@manager.DATASETS.add_component
class BSDS500(LabelledPhotos):
    """The official split: 200 train, 100 val and 200 test photos.

    Args:
        labels: `majority` trains on the pixels that more than half of the annotators marked,
            `mean` on the share who marked each.
        held_out: if given, only this many of the val photos validate, and `trainval` has the rest.
    """

    TASK = "edges"
    scale_by = "photo"

    def __init__(
        self,
        transforms: Sequence[Transform] = (),
        mode: str = "train",
        dataset_root: str | Path | None = None,
        labels: str = "majority",
        held_out: int | None = None,
    ) -> None:
        self.labels = choose("labels", labels, ("majority", "mean"))
        if held_out is not None and not 0 < held_out <= _SIZES["val"]:
            raise UserError(f"`held_out` is {held_out}; it must be from 1 to {_SIZES['val']}")
        names = ("train", "val") if choose("mode", mode, list(_SIZES)) == "trainval" else (mode,)
        root = SOURCE.locate(dataset_root)
        splits = {name: self._samples(root, name) for name in names}
        found = sum(map(len, splits.values()))
        self._notes = partial_copy_note(f"BSDS500 {mode}", found, _SIZES[mode])
        if held_out and "val" in splits:
            held = shuffled_by_name(splits["val"])[:held_out]
            splits["val"] = [each for each in splits["val"] if (each in held) == (mode == "val")]
        super().__init__([each for split in splits.values() for each in split], transforms, mode)

    def _samples(self, root: Path, split: str) -> list[Sample]:
        return folder_samples(root / "images" / split, root / "groundTruth" / split, (".mat",))

    def read_label(self, sample: Sample) -> NDArray[Any]:
        share = super().read_label(sample)
        return share if self.labels == "mean" else (share > 0.5).astype(np.uint8)

    def notes(self) -> list[str]:
        return self._notes


@manager.DATASETS.add_component
class BRIND(BSDS500):
    """Every visible edge of BSDS500's photos (Pu et al. 2021), in the same split.

    `bsds_root` is that set's `dataset_root`.
    """

    scale_by = "none"  # A fine edge is one at any scale, and shrinking a photo would lose it.

    def __init__(
        self,
        transforms: Sequence[Transform] = (),
        mode: str = "train",
        dataset_root: str | Path | None = None,
        labels: str = "mean",
        held_out: int | None = None,
        bsds_root: str | Path | None = None,
    ) -> None:
        self._drawings = _BRIND.locate(dataset_root)
        super().__init__(transforms, mode, bsds_root, labels, held_out)

    def _samples(self, root: Path, split: str) -> list[Sample]:
        photos = list_files(root / "images" / split)
        drawings = list_files(self._drawings / _BRIND.contents[split == "test"])
        partners = match_files(photos, drawings, allow_extra=True)
        return [Sample(name, photo, partners[name]) for name, photo in photos.items()]
