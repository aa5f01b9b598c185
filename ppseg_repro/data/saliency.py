"""Salient objects: DUTS-TR for training, and U2-Net's six test sets."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from paddleseg.cvlibs import manager

from ppseg_repro.data import bsds
from ppseg_repro.data.base import LabelledPhotos, choose, partial_copy_note, select_split
from ppseg_repro.data.downloads import Archive, Source
from ppseg_repro.data.pipeline import Transform
from ppseg_repro.io.folders import list_files
from ppseg_repro.io.images import image_size
from ppseg_repro.io.pairing import match_files
from ppseg_repro.io.samples import Sample, folder_samples
from ppseg_repro.io.splits import hold_out

_DUTS_SITE = "https://saliencydetection.net/duts/download"
_ECSSD_SITE = "https://www.cse.cuhk.edu.hk/leojia/projects/hsaliency/data/ECSSD"
_DUTS_VAL_SHARE = 0.04
_DUTS_LONG_SIDE = 400
_MASK_SUFFIXES = (".png",)  # Older copies of DUTS-TE have stray .jpg files among the masks.


class SaliencySet(NamedTuple):
    """A source whose `contents` are its photos' folder and its masks', and its full size."""

    source: Source
    size: int

    def samples(self, dataset_root: str | Path | None) -> list[Sample]:
        root = self.source.locate(dataset_root)
        photos, masks = self.source.contents
        return folder_samples(root / photos, root / masks, _MASK_SUFFIXES)


def _duts(name: str, sha256: str) -> Source:
    archive = Archive(f"{_DUTS_SITE}/{name}.zip", sha256)
    return Source(name, (f"{name}-Image", f"{name}-Mask"), wrappers=(name,), archives=(archive,))


DUTS_TR = SaliencySet(
    _duts("DUTS-TR", "ce61e023c8f59d022b4d46981cf16813b83d089242e6489a45630d83962ea058"), 10_553
)
_DUTS_TE = _duts("DUTS-TE", "d9905c33307e1d35c397604a701ed87f019acf060033076eec633f13a2eb8104")
_ECSSD = Source(
    "ECSSD",
    ("images", "ground_truth_mask"),
    archives=(
        Archive(
            f"{_ECSSD_SITE}/images.zip",
            "7d5dce1a21c6d82e2f9617c00ad7eae2de5ded9320e8c59a01b4c731d210ea47",
        ),
        Archive(
            f"{_ECSSD_SITE}/ground_truth_mask.zip",
            "dc0a9f11f2adee2737d95b28f9567a0a5de33f78743447c097ceb4d42f281a31",
        ),
    ),
)
_DUT_OMRON = Source(
    "DUT-OMRON",
    ("DUT-OMRON-image", "pixelwiseGT-new-PNG"),
    by_hand="http://saliencydetection.net/dut-omron/: the photos and the pixel-wise truth.",
)
_HKU_IS = Source(
    "HKU-IS",
    ("imgs", "gt"),
    wrappers=("HKU-IS",),
    by_hand="its authors (Li and Yu 2015), at https://sites.google.com/site/ligb86/hkuis.",
)
_PASCAL_S = Source(
    "PASCAL-S",
    ("imgs/pascal", "masks/pascal"),
    wrappers=("datasets", "salObj/datasets"),
    by_hand="an archived copy of its authors' salObj.zip (Li et al. 2014): "
    "https://web.archive.org/web/http://cbs.ic.gatech.edu/salobj/.",
)
_SOD = Source(
    "SOD",
    ("masks",),
    by_hand="https://github.com/ArcherFMY/sal_eval_toolbox, which has its 300 masks as PNG.",
)
TEST_SETS = {
    source.name: SaliencySet(source, size)
    for source, size in [
        (_DUTS_TE, 5019),
        (_DUT_OMRON, 5168),
        (_HKU_IS, 4447),
        (_ECSSD, 1000),
        (_PASCAL_S, 850),
        (_SOD, 300),
    ]
}


def _sod_samples(dataset_root: str | Path | None, bsds_root: str | Path | None) -> list[Sample]:
    masks = list_files(_SOD.locate(dataset_root) / "masks", _MASK_SUFFIXES)
    folder = bsds.SOURCE.locate(bsds_root) / "images"
    photos = list_files(folder / "train") | list_files(folder / "val")
    partners = match_files(masks, photos, allow_extra=True)
    return [Sample(name, partners[name], mask) for name, mask in masks.items()]


@manager.DATASETS.add_component
class DUTSTrain(LabelledPhotos):
    """DUTS-TR (Wang et al. 2017). A fixed 4% validates; `trainval` is the whole set."""

    TASK = "saliency"

    def __init__(
        self,
        transforms: Sequence[Transform] = (),
        mode: str = "train",
        dataset_root: str | Path | None = None,
    ) -> None:
        choose("mode", mode, ("train", "val", "trainval"))
        train, val, _ = hold_out(DUTS_TR.samples(dataset_root), _DUTS_VAL_SHARE)
        super().__init__(select_split({"train": train, "val": val}, mode), transforms, mode)
        self._found = len(train) + len(val)

    def notes(self) -> list[str]:
        notes = partial_copy_note("DUTS-TR", self._found, DUTS_TR.size)
        long_side = max(max(image_size(sample.image)) for sample in self.samples[:100])
        if long_side < _DUTS_LONG_SIDE:
            notes.append(f"The DUTS-TR photos are shrunk to {long_side} pixels on the long side.")
        return notes


@manager.DATASETS.add_component
class SaliencyTestSet(LabelledPhotos):
    """DUTS-TE, DUT-OMRON, HKU-IS, ECSSD, PASCAL-S or SOD, by `name`.

    SOD labels BSDS500's train and val photos; `bsds_root` is that set's `dataset_root`.
    """

    TASK = "saliency"

    def __init__(
        self,
        transforms: Sequence[Transform] = (),
        mode: str = "test",
        dataset_root: str | Path | None = None,
        name: str = "DUTS-TE",
        bsds_root: str | Path | None = None,
    ) -> None:
        choose("mode", mode, ("test", "val"))
        self.name = choose("name", name, list(TEST_SETS))
        if name == "SOD":
            samples = _sod_samples(dataset_root, bsds_root)
        else:
            samples = TEST_SETS[name].samples(dataset_root)
        super().__init__(samples, transforms, mode)

    def notes(self) -> list[str]:
        return partial_copy_note(self.name, len(self), TEST_SETS[self.name].size)
