"""Looks through labelled photos for the faults that spoil training or flatter a score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io import scan_labels
from ppseg_repro.io.annotations import is_annotation
from ppseg_repro.io.classes import Classes, Declaration
from ppseg_repro.io.fingerprints import Fingerprint, copies, fingerprint, fingerprint_file
from ppseg_repro.io.folders import is_scan, some_of
from ppseg_repro.io.images import (
    QUARTER_TURNS,
    UPRIGHT,
    exif_orientation,
    image_size,
    read_photo,
    settle_white_level,
)
from ppseg_repro.io.labels import LabelReader, pixels_per_class, values_in
from ppseg_repro.io.pairing import image_key
from ppseg_repro.io.photos import Photo, as_bytes, check_white_level
from ppseg_repro.io.planes import ARRAY_SUFFIXES
from ppseg_repro.io.samples import Sample, check_label_size, list_photos_and_labels, pair_samples
from ppseg_repro.io.scans import Scan, ScanFile, check_same_grid, read_scan
from ppseg_repro.log import with_progress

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
    class_names: Sequence[str]
    read_photo: Callable[[Sample], Photo | Scan]
    read_label: Callable[[Sample], NDArray[Any]]
    may_repeat: bool = False
    """Whether the recipe asks for its photos to be trained on too."""


class Entry(NamedTuple):
    """What is kept of a readable sample."""

    split: Split
    sample: Sample
    size: tuple[int, ...]
    values: str
    pixels: NDArray[Any]
    """For each class."""
    border_share: float
    fingerprint: Fingerprint | None
    spacing: tuple[float, ...]


@dataclass
class Report:
    """Faults stop training or spoil its scores; warnings deserve a look."""

    splits: Sequence[Split] = ()
    notes: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    flags: dict[Sample, str] = field(default_factory=dict)
    """A word or two for each suspect sample."""


def paired_despite_faults(images: str, masks: str, report: Report) -> list[Sample]:
    """One stray file should not hide what is wrong with the others."""
    photos, labels = list_photos_and_labels(images, masks)
    try:
        return pair_samples(photos, labels)
    except UserError as error:
        report.faults.append(str(error))
    by_key = {image_key(name): path for name, path in labels.items()}
    return [
        Sample(name, path, by_key[image_key(name)])
        for name, path in photos.items()
        if image_key(name) in by_key
    ]


def splits_of(
    named: Sequence[tuple[str, list[Sample]]],
    reader: LabelReader,
    white_level: int | None,
    report: Report,
) -> list[Split]:
    """Lists of samples, to be read as training would read them."""
    samples = [sample for _, samples in named for sample in samples]
    try:
        reader.settle([sample.label for sample in samples])
    except UserError as error:
        report.faults.append(str(error))
    white = check_white_level(white_level) or settle_white_level(each.image for each in samples)
    report.notes += reader.notes + [f"White is {white} in the 16-bit photos."] * bool(white)
    names = reader.class_names or [str(index) for index in range(reader.num_classes)]
    reads = (lambda each: read_photo(each.image, white), lambda each: reader.target(each.label))
    return [Split(name, samples, names, *reads) for name, samples in named]


def scan_splits(
    folders: Sequence[tuple[str, str]],
    classes: Declaration | None,
    num_classes: int | None,
    report: Report,
) -> list[Split]:
    """Folders of scans and of their labels, to be read as training would read them."""
    images, labels = map(Path, folders[0])
    meant = Classes.parse(scan_labels.settle_classes(labels, classes, num_classes))
    modalities = scan_labels.settle_modalities(images, labels)
    report.notes.append(f"The channels are read as {', '.join(modalities)}.")

    def read_label(sample: Sample) -> NDArray[Any]:
        label = ScanFile(sample.label)
        check_same_grid(label, ScanFile(sample.image))
        return scan_labels.class_indices(label, meant)

    reads = (lambda each: read_scan(each.image, len(modalities)), read_label)
    return [Split(a, scan_labels.scan_samples(a, b), meant.names, *reads) for a, b in folders]


def check_splits(splits: Sequence[Split], report: Report) -> None:
    """Read every sample, and add what is found to `report`."""
    report.splits = splits
    for split in splits:
        entries = []
        for sample in with_progress(split.samples, split.name):
            try:
                entries.append(_inspect(split, sample))
            except UserError as error:
                report.faults.append(str(error))
        report.entries += entries
        if entries:
            _check_labels(split, entries, report)
    _check_duplicates(report)


def _inspect(split: Split, sample: Sample) -> Entry:
    photo, label = split.read_photo(sample), split.read_label(sample)
    if not isinstance(photo, Scan):
        check_label_size(sample, label.shape, photo.shape[:2])
    faces = (label.take([0, -1], axis).ravel() for axis in range(label.ndim))
    border = np.concatenate(list(faces))
    return Entry(
        split,
        sample,
        label.shape,
        _describe_values(sample, label),
        pixels_per_class(label, len(split.class_names)),
        pixels_per_class(border, len(split.class_names))[1] / border.size,
        fingerprint_file(sample.image) if isinstance(photo, Scan) else fingerprint(as_bytes(photo)),
        photo.spacing if isinstance(photo, Scan) else (),
    )


def _describe_values(sample: Sample, label: NDArray[Any]) -> str:
    if sample.label.suffix.lower() == ".mat":
        return "MATLAB data"
    stored = (
        scan_labels.values_of(sample.label) if is_scan(sample.label) else values_in(sample.label)
    )
    values = stored or np.unique(label).tolist()
    return "many" if len(values) > 6 else "/".join(map(str, values))


def _check_labels(split: Split, entries: list[Entry], report: Report) -> None:
    suspects = {"empty": [entry for entry in entries if not entry.pixels[1:].any()]}
    if len(split.class_names) == 2:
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
        names = some_of(split.class_names[index] for index in absent)
        report.warnings.append(f"{split.name} has no pixel of class {names}.")


def _may_be_turned(sample: Sample) -> bool:
    """Whether a label drawn on the photo as it is stored would have the right size too."""
    is_photo = sample.image.is_file() and not is_scan(sample.image)
    turn = exif_orientation(sample.image) if is_photo else UPRIGHT
    if turn == UPRIGHT:
        return False
    if is_annotation(sample.label):  # Their tools show the photo upright.
        return False
    if sample.label.suffix.lower() not in ARRAY_SUFFIXES and exif_orientation(sample.label) == turn:
        return False
    height, width = image_size(sample.image)
    return height == width or turn not in QUARTER_TURNS


def _check_duplicates(report: Report) -> None:
    for places in copies([entry.fingerprint for entry in report.entries], resaved=True):
        first, second = (report.entries[place] for place in places)
        prints = [entry.fingerprint.digest for entry in (first, second) if entry.fingerprint]
        is_equal, leaks = prints[0] == prints[1], first.split is not second.split
        if is_equal or leaks:
            findings = report.faults if leaks and not second.split.may_repeat else report.warnings
            verb = "are" if is_equal else "look like"
            findings.append(f"{_both(first, second)} {verb} the same photo.")
            report.flags.update(dict.fromkeys([first.sample, second.sample], "duplicate"))


def _both(first: Entry, second: Entry) -> str:
    return " and ".join(f"{entry.sample.image} ({entry.split.name})" for entry in (first, second))
