"""Looks through labelled photos for the faults that spoil training or flatter a score."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import some_of
from ppseg_repro.io.images import QUARTER_TURNS, UPRIGHT, exif_orientation, image_size
from ppseg_repro.io.labels import check_label_size, pixels_per_class, stored_values
from ppseg_repro.io.planes import ARRAY_SUFFIXES
from ppseg_repro.io.samples import Sample

_THUMBNAIL = (16, 16)
_ALIKE = 1.5
"""Thumbnails nearer than this, in grey levels (root mean square), show the same picture."""
_INVERTED_BORDER = 0.9
"""An object seldom covers this much of a photo's border; a background usually does."""
_CAUSES = {
    "empty": "have no foreground",
    "inverted?": "seem inverted, with a white border",
    "turned?": "may not follow their photo's EXIF orientation; see the contact sheet",
}


class Split(NamedTuple):
    """One part of a data set, and how it is read."""

    name: str
    samples: list[Sample]
    num_classes: int
    read_photo: Callable[[Sample], NDArray[np.uint8]]
    read_label: Callable[[Sample], NDArray[Any]]


class Entry(NamedTuple):
    """What is kept of a readable sample."""

    split: Split
    sample: Sample
    size: tuple[int, ...]
    values: str
    pixels: NDArray[Any]
    """For each class."""
    border_share: float
    digest: bytes
    thumbnail: NDArray[np.uint8]


@dataclass
class Report:
    """Faults stop training or spoil its scores; warnings deserve a look."""

    entries: list[Entry] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    flags: dict[Sample, str] = field(default_factory=dict)
    """A word or two for each suspect sample."""


def check_splits(splits: Sequence[Split]) -> Report:
    report = Report()
    for split in splits:
        entries = []
        for sample in tqdm(split.samples, split.name, leave=False, disable=None):
            try:
                entries.append(_inspect(split, sample))
            except UserError as error:
                report.faults.append(str(error))
        report.entries += entries
        if entries:
            _check_labels(split, entries, report)
    _check_duplicates(report)
    return report


def describe_split(split: Split, report: Report) -> str:
    """Its sizes, label values and class balance."""
    entries = [entry for entry in report.entries if entry.split is split]
    heading = f"{split.name}: {len(split.samples)} pairs"
    if not entries:
        return heading
    pixels = np.sum([entry.pixels for entry in entries], axis=0)
    shares = (f"{index}: {n / max(np.sum(pixels), 1):.2%}" for index, n in enumerate(pixels))
    return (
        f"{heading}\n"
        f"  sizes         {_tally([f'{entry.size[1]}×{entry.size[0]}' for entry in entries])}\n"
        f"  label values  {_tally([entry.values for entry in entries])}\n"
        f"  classes       {', '.join(shares)}"
    )


def _tally(kinds: list[str]) -> str:
    return some_of(f"{kind} in {count}" for kind, count in Counter(kinds).most_common())


def _inspect(split: Split, sample: Sample) -> Entry:
    photo, label = split.read_photo(sample), split.read_label(sample)
    check_label_size(sample, label.shape, photo.shape[:2])
    border = np.concatenate([label[0], label[-1], label[:, 0], label[:, -1]])
    return Entry(
        split,
        sample,
        label.shape,
        _describe_values(sample, label, split.num_classes),
        pixels_per_class(label, split.num_classes),
        pixels_per_class(border, split.num_classes)[1] / border.size,
        hashlib.sha256(photo.tobytes()).digest(),
        np.asarray(Image.fromarray(photo).resize(_THUMBNAIL, Image.Resampling.BILINEAR)).ravel(),
    )


def _describe_values(sample: Sample, label: NDArray[Any], num_classes: int) -> str:
    """The file's own values where they differ from the classes read: in two-class images."""
    if sample.label.suffix.lower() == ".mat":
        return "MATLAB data"
    binary = num_classes == 2 and sample.label.is_file()
    values = stored_values(sample.label) if binary else np.unique(label).tolist()
    return "many greys" if binary and len(values) > 4 else "/".join(f"{v:g}" for v in values)


def _check_labels(split: Split, entries: list[Entry], report: Report) -> None:
    suspects = {"empty": [entry for entry in entries if not entry.pixels[1:].any()]}
    if split.num_classes == 2:
        suspects["inverted?"] = [e for e in entries if e.border_share > _INVERTED_BORDER]
    suspects["turned?"] = [entry for entry in entries if _may_be_turned(entry.sample)]
    for flag, found in suspects.items():
        report.flags.update((entry.sample, flag) for entry in found)
        if found:
            names = some_of((entry.sample.label.name for entry in found), shown=20)
            report.warnings.append(
                f"{split.name}: labels that {_CAUSES[flag]} ({len(found)}): {names}"
            )
    absent = np.flatnonzero(sum(entry.pixels for entry in entries) == 0)
    if absent.size:
        report.warnings.append(f"{split.name} has no pixel of class {some_of(absent)}.")


def _may_be_turned(sample: Sample) -> bool:
    """Whether a label drawn on the photo as it is stored would have the right size too."""
    turn = exif_orientation(sample.image) if sample.image.is_file() else UPRIGHT
    if turn == UPRIGHT:
        return False
    if sample.label.suffix.lower() not in ARRAY_SUFFIXES and exif_orientation(sample.label) == turn:
        return False
    height, width = image_size(sample.image)
    return height == width or turn not in QUARTER_TURNS


def _check_duplicates(report: Report) -> None:
    originals: dict[bytes, Entry] = {}
    for entry in report.entries:
        original = originals.setdefault(entry.digest, entry)
        if original is not entry:
            leaks = original.split is not entry.split
            findings = report.faults if leaks else report.warnings
            findings.append(f"{_both(original, entry)} are the same photo.")
            report.flags.update({original.sample: "duplicate", entry.sample: "duplicate"})
    for first, second in _alike_across_splits(list(originals.values())):
        report.warnings.append(f"{_both(first, second)} look like the same photo.")
        report.flags.update({first.sample: "duplicate?", second.sample: "duplicate?"})


def _alike_across_splits(entries: list[Entry]) -> Iterator[tuple[Entry, Entry]]:
    """Copies that were resized or saved again. Only photos of like brightness are compared."""
    entries = sorted(entries, key=lambda entry: entry.thumbnail.mean())
    thumbnails = np.array([entry.thumbnail for entry in entries], np.float32)
    brightness = np.array([thumbnail.mean() for thumbnail in thumbnails])
    for index, end in enumerate(np.searchsorted(brightness, brightness + _ALIKE)):
        distances = np.square(thumbnails[index + 1 : end] - thumbnails[index]).mean(axis=1)
        twins = (entries[index + 1 + step] for step in np.flatnonzero(distances < _ALIKE**2))
        if twin := next((t for t in twins if t.split is not entries[index].split), None):
            yield entries[index], twin


def _both(first: Entry, second: Entry) -> str:
    return " and ".join(f"{entry.sample.image} ({entry.split.name})" for entry in (first, second))
