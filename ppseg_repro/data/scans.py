"""Labelled NIfTI scans: a user's own, and the Decathlon's hippocampi."""

import math
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from paddleseg.cvlibs import manager

from ppseg_repro.data.base import LabelledPhotos, Pair, partial_copy_note, select_split
from ppseg_repro.data.downloads import Source
from ppseg_repro.data.own import Location, folder_splits, written_path
from ppseg_repro.data.pipeline import Item, Transform
from ppseg_repro.data.scan_plan import planned, planned_size, resampled_labels
from ppseg_repro.data.spill import Spill
from ppseg_repro.errors import UserError
from ppseg_repro.io import scan_labels
from ppseg_repro.io.classes import IGNORE_INDEX, Classes, Declaration
from ppseg_repro.io.folders import SCAN_SUFFIXES, list_files
from ppseg_repro.io.labels import LabelReader
from ppseg_repro.io.samples import Sample
from ppseg_repro.io.scans import Scan, ScanFile, channel_files, check_same_grid, read_scan
from ppseg_repro.io.splits import AUTOMATIC, VAL_SHARE, shuffled_by_name
from ppseg_repro.metrics.base import Truth
from ppseg_repro.weights.record import ScanPlan, Settings

_MEASURED_SCANS, _KEPT_PLACES = 16, 2000
_WINDOW_PERCENTILES = 0.5, 99.5


@manager.DATASETS.add_component
class ScanFolder(LabelledPhotos):
    """A folder of NIfTI scans and one of labels, split as `FolderDataset` splits photos.

    Args:
        classes: What the labels mean. By default, as the `dataset.json` beside them says, or else
            a class for each value.
        modalities: A name for each channel, by default from `dataset.json`. `CT` is brought to a
            window, and any other to z-scores.
        window: The lowest and highest value of CT. By default, nearly all the foreground's.
        spacing: The millimetres that scans are resampled to, in the order of a patch's size. By
            default, the training scans' median.
    """

    AXES = 3

    def __init__(
        self,
        transforms: Sequence[Transform] = (),
        mode: str = "train",
        images: Location = None,
        masks: Location = None,
        val_images: Location = None,
        val_masks: Location = None,
        test_images: Location = None,
        test_masks: Location = None,
        val_share: float = VAL_SHARE,
        group_by: str = AUTOMATIC,
        classes: Declaration | None = None,
        num_classes: int | None = None,
        modalities: Sequence[str] | None = None,
        window: Sequence[float] | None = None,
        spacing: float | Sequence[float] | None = None,
    ) -> None:
        folders = {"": (images, masks), "val_": (val_images, val_masks)}
        folders["test_"] = test_images, test_masks
        self.group_by = group_by
        splits, self.split_notes = folder_splits(
            folders, mode, val_share, group_by, scan_labels.scan_samples, self.subjects
        )
        scans, labels = next(map(written_path, (a, b)) for a, b in folders.values() if a and b)
        settled = _settled(scans, labels, classes, num_classes, modalities, window)
        reader = LabelReader("masks", classes=settled["classes"])
        super().__init__(select_split(splits, mode), transforms, mode, reader)
        self._classes, self.modalities = Classes.parse(settled["classes"]), settled["modalities"]
        self._window = None if window is None else _numbers("window", window, 2)
        self._spacing = None if spacing is None else _numbers("spacing", spacing, 3)
        if self._window and self._window[0] >= self._window[1] or min(self._spacing or [1]) <= 0:
            raise UserError("`window` is [lowest, highest], and `spacing` is above 0.")
        self._spill = Spill()
        self._foregrounds: dict[int, list[NDArray[Any]]] = {}

    def __getitem__(self, index: int) -> Item:
        """`img` C×D×H×W float32 and `label` D×H×W int64, at the plan's spacing."""
        image, label = self._cache.get(index, self._spilled)
        if index not in self._foregrounds:
            self._foregrounds[index] = _places_by_class(label)
        item: Item = {"img": image, "label": label, "spacing": self.plan.spacing}
        item["foreground"] = self._foregrounds[index]
        for transform in self.transforms:
            item = transform(item)
        return {"img": item["img"], "label": item["label"].astype(np.int64)}

    @cached_property
    def plan(self) -> ScanPlan:
        """What these scans, as a training set, settle for every scan that the model sees."""
        median = tuple(np.median(self.checked_spacings(), axis=0).tolist())
        windows = tuple(
            (self._window or self._foreground_window(channel)) if _is_ct(name) else None
            for channel, name in enumerate(self.modalities)
        )
        return ScanPlan(self._spacing or median, windows, scan_labels.stored_values(self._classes))

    def checked_spacings(self) -> list[tuple[float, ...]]:
        """Each scan's, from the headers. A label that lies elsewhere is refused."""
        return [self._label_file(sample).grid.spacing for sample in self.samples]

    def read_photo(self, sample: Sample) -> Scan:
        """The scan as it is stored, but for the order of its axes."""
        return read_scan(sample.image, len(self.modalities))

    def read_label(self, sample: Sample) -> NDArray[np.uint8]:
        return scan_labels.class_indices(self._label_file(sample), self._classes)

    def read_truth(self, sample: Sample) -> Truth:
        spacing = ScanFile(sample.label).grid.spacing
        return Truth(self.read_label(sample), group=sample.group, spacing=spacing)

    def _label_file(self, sample: Sample) -> ScanFile:
        """Checked against its scan, by their headers."""
        label = ScanFile(sample.label)
        check_same_grid(label, channel_files(sample.image, len(self.modalities))[0])
        return label

    def _foreground_window(self, channel: int) -> tuple[float, ...]:
        values = []
        for sample in shuffled_by_name(self.samples)[:_MEASURED_SCANS]:
            voxels = self.read_photo(sample).voxels[channel]
            values += [voxels[tuple(each.T)] for each in _places_by_class(self.read_label(sample))]
        low, high = np.percentile(np.concatenate(values or [[0]]), _WINDOW_PERCENTILES).tolist()
        if low == high:
            raise UserError(
                "The labelled voxels have too few values to set a CT `window`. Give one."
            )
        return low, high

    def _spilled(self, index: int) -> Pair:
        grid = ScanFile(self.samples[index].image).grid
        size = planned_size(grid.size, grid.spacing, self.plan)
        fits = math.prod(size) * (4 * len(self.modalities) + 1) <= self._cache.free
        image, label = self._decode(index) if fits else self._spill.get(index, self._decode)
        return image, label

    def _decode(self, index: int) -> Pair:
        sample = self.samples[index]
        image = planned(self.read_photo(sample), self.plan)
        return image, resampled_labels(self.read_label(sample), image.shape[1:])


def _is_ct(modality: str) -> bool:
    return unicodedata.normalize("NFKC", modality).strip(" .").upper() == "CT"


def _numbers(name: str, value: Any, count: int) -> tuple[float, ...]:
    numbers = [value] * count if isinstance(value, int | float) else value
    if len(numbers) != count or not all(
        type(n) in (int, float) and math.isfinite(n) for n in numbers
    ):
        raise UserError(f"`{name}` must be {count} numbers, not {value}.")
    return tuple(map(float, numbers))


def _places_by_class(label: NDArray[np.uint8]) -> list[NDArray[Any]]:
    """For each class that occurs but the background, N×3 indices of voxels from all over it."""
    marked = np.flatnonzero((label != 0) & (label != IGNORE_INDEX))
    classes = label.ravel()[marked]
    of_class = (marked[classes == index] for index in np.unique(classes))
    kept = (each[:: -(-len(each) // _KEPT_PLACES)] for each in of_class)
    return [np.column_stack(np.unravel_index(each, label.shape)) for each in kept]


def _settled(
    images: Path,
    masks: Path,
    classes: Declaration | None,
    num_classes: int | None,
    modalities: Sequence[str] | None,
    window: object,
) -> Settings:
    modalities = modalities or scan_labels.settle_modalities(images, masks, is_ct=bool(window))
    modalities = [modalities] if isinstance(modalities, str) else list(map(str, modalities))
    if window and not any(map(_is_ct, modalities)):
        raise UserError(f"`window` is for CT, and the modalities are {', '.join(modalities)}.")
    classes = scan_labels.settle_classes(masks, classes, num_classes)
    return {"classes": classes, "modalities": modalities}


def own_scans(own: Settings) -> Settings:
    """A config's `own_data` as a `ScanFolder`'s, with its classes and modalities settled."""
    own = dict(own)
    if "dataset_root" in own:
        root = written_path(own.pop("dataset_root"))
        own = {
            "images": str(root / scan_labels.IMAGES),
            "masks": str(root / scan_labels.LABELS),
        } | own
    for prefix in ("", "val_", "test_"):
        if (images := own.get(f"{prefix}images")) and (masks := own.get(f"{prefix}masks")):
            given = (own.get(key) for key in ("classes", "num_classes", "modalities", "window"))
            return own | _settled(written_path(images), written_path(masks), *given)
    raise UserError("own_data needs `dataset_root`, or `images` and `masks`, for scans.")


@manager.DATASETS.add_component
class Hippocampus(ScanFolder):
    """Task 4 of the Medical Segmentation Decathlon (Antonelli et al. 2022): 260 labelled MRI crops.

    Its test labels are not public, so it is tested by `cross_validation`. Cases 2k−1 and 2k seem to
    be one person's two sides, and `group_by: auto` keeps them together.
    """

    SOURCE = Source(
        "Task04_Hippocampus",
        contents=(scan_labels.IMAGES, scan_labels.LABELS),
        wrappers=("Task04_Hippocampus",),
        by_hand="http://medicaldecathlon.com/ (Task04_Hippocampus.tar).",
    )
    NUM_CLASSES = 3

    def __init__(
        self,
        transforms: Sequence[Transform] = (),
        mode: str = "train",
        dataset_root: str | Path | None = None,
    ) -> None:
        root, classes = self.SOURCE.locate(dataset_root), ["background", "anterior", "posterior"]
        folders = root / scan_labels.IMAGES, root / scan_labels.LABELS
        super().__init__(transforms, mode, *folders, classes=classes, modalities=["MRI"])
        self._found = len(list_files(folders[1], SCAN_SUFFIXES))

    def subjects(self, samples: Sequence[Sample], group_by: str) -> list[str]:
        if group_by != AUTOMATIC:
            return super().subjects(samples, group_by)
        return [f"person {(int(each.name.rpartition('_')[2]) + 1) // 2}" for each in samples]

    def notes(self) -> list[str]:
        return partial_copy_note("Task04_Hippocampus", self._found, 260)
