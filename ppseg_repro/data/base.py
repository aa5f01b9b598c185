"""What every data set shares: the decoded cache, the transform chain and the data's record."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

from ppseg_repro.data.pipeline import Item, Transform, apply_transforms, check_transforms
from ppseg_repro.errors import UserError
from ppseg_repro.io.classes import IGNORE_INDEX
from ppseg_repro.io.fingerprints import Fingerprint, fingerprint_files
from ppseg_repro.io.images import read_precise_photo
from ppseg_repro.io.labels import LabelReader, Task, pixels_per_class
from ppseg_repro.io.photos import Photo
from ppseg_repro.io.samples import Sample, file_digest
from ppseg_repro.io.score_maps import check_same_size
from ppseg_repro.io.splits import subjects_of
from ppseg_repro.metrics.base import Truth

CACHE_BYTES = 2**30
"""The most that one data set keeps decoded, in each process that loads from it."""

Pair = tuple[Photo, NDArray[Any]]


class PairCache:
    """Keeps what it has decoded until it is full. Under shuffling, evicting would gain nothing."""

    def __init__(self, capacity: int) -> None:
        self.free = capacity
        self._pairs: dict[int, Pair] = {}

    def get(self, index: int, decode: Callable[[int], Pair]) -> Pair:
        """The read-only photo and label at `index`."""
        if index in self._pairs:
            return self._pairs[index]
        pair = decode(index)
        for array in pair:
            array.flags.writeable = False
        size = sum(array.nbytes for array in pair)
        if size <= self.free:
            self.free -= size
            self._pairs[index] = pair
        return pair


def choose(name: str, value: str, choices: Sequence[str]) -> str:
    """`value`, if a config may give it for the key `name`."""
    if value not in choices:
        raise UserError(f"`{name}` is {value!r}; it must be one of {', '.join(choices)}")
    return value


def select_split[T](splits: Mapping[str, list[T]], mode: str) -> list[T]:
    """The samples of one split, or of `trainval`: train and val together."""
    both = {"trainval": splits["train"] + splits["val"]} if {"train", "val"} <= set(splits) else {}
    modes = {**splits, **both}
    return modes[choose("mode", mode, list(modes))]


class LabelledPhotos(paddle.io.Dataset):
    """A data set. A subclass lists its samples, and its `TASK` says how their labels are read."""

    TASK: Task = "masks"
    AXES = 2
    NUM_CLASSES = 2
    IMG_CHANNELS = 3
    IGNORE_INDEX = IGNORE_INDEX
    scale_by = "none"
    """What weights that are trained on it record as their scale: "retina", "photo" or "none"."""
    white_level: int | None = None
    """The stored value of white in its 16-bit photos."""
    split_notes: Sequence[str] = ()
    """How it was split, where it does that itself."""

    def __init__(
        self,
        samples: list[Sample],
        transforms: Sequence[Transform],
        mode: str,
        reader: LabelReader | None = None,
    ) -> None:
        super().__init__()
        if not samples:
            raise UserError(f"{type(self).__name__} has no photos in its {mode} split")
        self.samples = samples
        self.transforms = list(transforms or [])
        check_transforms(self.transforms, self.AXES)
        self.mode = mode
        self.reader = reader or LabelReader(self.TASK, self.NUM_CLASSES)
        self.num_classes = self.reader.num_classes
        self.ignore_index = self.IGNORE_INDEX
        self._cache = PairCache(CACHE_BYTES)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Item:
        """PaddleSeg's dictionary: `img` C×H×W float32, `label` H×W int64, or float32 if soft."""
        photo, label = self._cache.get(index, self._decode)
        if self.mode in ("train", "trainval"):
            return apply_transforms(self.transforms, photo, label, self.num_classes)
        # PaddleSeg's own evaluation wants a hard 1×H×W label at the photo's size.
        hard = label > 0.5 if label.dtype == np.float32 else label
        return {**apply_transforms(self.transforms, photo), "label": hard[None].astype(np.int64)}

    def restrict(self, samples: list[Sample], mode: str) -> None:
        """Become another split of the same images, before any is loaded."""
        self.samples, self.mode, self.split_notes = samples, mode, ()

    def subjects(self, samples: Sequence[Sample], group_by: str) -> list[str]:
        """The patient or video that each sample shows."""
        return subjects_of(samples, group_by)

    @property
    def class_names(self) -> tuple[str, ...] | None:
        """The background's name and the others', where the labels have names."""
        return self.reader.class_names

    def read_photo(self, sample: Sample) -> Any:
        """H×W×3 RGB from 0 to 255, or a `Scan`."""
        return read_precise_photo(sample.image, self.white_level)

    def fingerprints(self) -> list[Fingerprint | None]:
        """What each photo is known by, in the samples' order."""
        return fingerprint_files([sample.image for sample in self.samples])

    def read_label(self, sample: Sample) -> NDArray[Any]:
        """What training aims at: H×W uint8 class indices, or float32 shares in [0, 1]."""
        return self.reader.target(sample.label)

    def read_truth(self, sample: Sample) -> Truth:
        """What a prediction is scored against."""
        return Truth(self.reader.truth(sample.label), group=sample.group)

    def notes(self) -> list[str]:
        """What a result on this data must say: mended labels, an altered or partial copy."""
        return list(self.split_notes)

    def checksum(self) -> str:
        """SHA-256 over the samples' names and files, wherever they are stored."""
        digest = hashlib.sha256()
        for sample in self.samples:
            digest.update(sample.name.encode(errors="surrogateescape"))
            for path in filter(None, (sample.image, sample.label, sample.region)):
                digest.update(file_digest(path))
        return digest.hexdigest()

    def class_frequencies(self) -> NDArray[np.float64]:
        """Each class's share of the labelled pixels; a soft label counts in part for both."""
        return self._pixels_per_class / self._pixels_per_class.sum()

    @cached_property
    def _pixels_per_class(self) -> NDArray[np.float64]:
        counts = [pixels_per_class(self.read_label(s), self.num_classes) for s in self.samples]
        return np.sum(counts, axis=0, dtype=np.float64)

    def _decode(self, index: int) -> Pair:
        sample = self.samples[index]
        photo, label = self.read_photo(sample), self.read_label(sample)
        check_same_size(label.shape, photo.shape[:2], sample.label, sample.image)
        return np.ascontiguousarray(photo), np.ascontiguousarray(label)


def partial_copy_note(name: str, found: int, expected: int) -> list[str]:
    """A note if a set does not have the original's number of photos."""
    if found == expected:
        return []
    return [f"This copy of {name} has {found:,} photos; the original has {expected:,}."]
