"""Retinal vessels: DRIVE, STARE and CHASE_DB1. The first observer's labels are the truth."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray
from paddleseg.cvlibs import manager

from ppseg_repro.data.base import LabelledPhotos, select_split
from ppseg_repro.data.downloads import Archive, Source
from ppseg_repro.data.pipeline import Transform
from ppseg_repro.errors import UserError
from ppseg_repro.io.masks import read_mask
from ppseg_repro.io.samples import Sample, first_existing
from ppseg_repro.metrics.base import Truth

_STARE_SITE = "https://cecas.clemson.edu/~ahoover/stare/probing"


class RetinalPhotos(LabelledPhotos):
    """A small set whose split names every photo, so that a copy is whole or refused."""

    scale_by = "retina"
    SOURCE: ClassVar[Source]
    SPLITS: ClassVar[dict[str, list[str]]]
    SURROUND_RED: ClassVar[int]
    """The red level that parts the lit retina from its surround, in a set without such masks."""

    def __init__(
        self,
        transforms: Sequence[Transform] = (),
        mode: str = "train",
        dataset_root: str | Path | None = None,
    ) -> None:
        names = select_split(self.SPLITS, mode)
        root = self.SOURCE.locate(dataset_root)
        super().__init__([self.find_sample(root, name) for name in names], transforms, mode)

    def find_sample(self, root: Path, name: str) -> Sample:
        """The files of the photo that the split calls `name`."""
        raise NotImplementedError

    def read_truth(self, sample: Sample) -> Truth:
        if sample.region:
            return Truth(self.read_label(sample), read_mask(sample.region))
        region = field_of_view(self.read_photo(sample), self.SURROUND_RED)
        return Truth(self.read_label(sample), region)


def field_of_view(photo: NDArray[np.uint8], surround_red: int) -> NDArray[np.bool_]:
    """The lit disc of a fundus photo: the convex hull of its largest red region."""
    lit = cv2.medianBlur(np.ascontiguousarray(photo[..., 0]), 5) > surround_red
    outlines, _ = cv2.findContours(lit.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    region = np.zeros(lit.shape, np.uint8)
    if outlines:
        cv2.fillConvexPoly(region, cv2.convexHull(max(outlines, key=cv2.contourArea)), 1)
    return region.astype(bool)


@manager.DATASETS.add_component
class DriveVessels(RetinalPhotos):
    """DRIVE (Staal et al. 2004): the official split, its last two training photos validating."""

    SOURCE = Source(
        "DRIVE",
        contents=("training/images", "training/1st_manual", "training/mask"),
        wrappers=("DRIVE", "datasets"),
        by_hand="https://drive.grand-challenge.org/, which needs registration.",
    )
    SPLITS = {
        "train": [f"{number}_training" for number in range(21, 39)],
        "val": ["39_training", "40_training"],
        "test": [f"{number:02}_test" for number in range(1, 21)],
    }

    def find_sample(self, root: Path, name: str) -> Sample:
        number, part = name.split("_")
        labels = root / part / "1st_manual"
        if not labels.is_dir():
            raise UserError(
                f"{labels} is missing. The archive from drive.grand-challenge.org has no test "
                "labels: add those of the original release, or score on `mode: val`."
            )
        return Sample(
            name,
            first_existing(root / part / "images" / name, (".tif", ".png")),
            first_existing(labels / f"{number}_manual1", (".gif", ".png")),
            first_existing(root / part / "mask" / f"{name}_mask", (".gif", ".png")),
        )


@manager.DATASETS.add_component
class StareVessels(RetinalPhotos):
    """STARE (Hoover et al. 2000): the first ten photos train, one of them validating; ten test."""

    SOURCE = Source(
        "STARE",
        contents=("stare-images", "labels-ah"),
        archives=(
            Archive(
                f"{_STARE_SITE}/stare-images.tar",
                "5f7b509b6067cad4f1be84933145d783de9ec087b3eaaf4db0103dd0144dd433",
                into="stare-images",
            ),
            Archive(
                f"{_STARE_SITE}/labels-ah.tar",
                "ebf2f1e17ca955f24579d9edd990e2dae79a5c82def69f0985d8e24f826ddd2f",
                into="labels-ah",
            ),
        ),
    )
    SPLITS = {
        "train": [f"im{number:04}" for number in (1, 2, 3, 4, 5, 44, 77, 81, 82)],
        "val": ["im0139"],
        "test": [f"im{n:04}" for n in (162, 163, 235, 236, 239, 240, 255, 291, 319, 324)],
    }
    SURROUND_RED = 50

    def find_sample(self, root: Path, name: str) -> Sample:
        suffixes = (".ppm.gz", ".ppm")
        return Sample(
            name,
            first_existing(root / "stare-images" / name, suffixes),
            first_existing(root / "labels-ah" / f"{name}.ah", suffixes),
        )


def _both_eyes(children: Sequence[int]) -> list[str]:
    return [f"Image_{child:02}{eye}" for child in children for eye in "LR"]


@manager.DATASETS.add_component
class ChaseVessels(RetinalPhotos):
    """CHASE_DB1 (Fraz et al. 2012), split by child: nine train, one validates, four test."""

    SOURCE = Source(
        "CHASE_DB1",
        contents=("Image_*_1stHO.png",),
        wrappers=("CHASEDB1",),
        by_hand="https://researchinnovation.kingston.ac.uk/files/40659508/CHASEDB1.zip, "
        "in a browser.",
    )
    SPLITS = {
        "train": _both_eyes(range(1, 10)),
        "val": _both_eyes([10]),
        "test": _both_eyes(range(11, 15)),
    }
    SURROUND_RED = 10

    def find_sample(self, root: Path, name: str) -> Sample:
        return Sample(
            name,
            first_existing(root / name, (".jpg",)),
            first_existing(root / f"{name}_1stHO", (".png",)),
        )
