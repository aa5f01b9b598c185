"""Photos paired with their labels."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ppseg_repro.errors import UserError
from ppseg_repro.io import annotations
from ppseg_repro.io.folders import Files, list_files
from ppseg_repro.io.images import QUARTER_TURNS, exif_orientation, image_size
from ppseg_repro.io.labels import list_labels
from ppseg_repro.io.pairing import match_files
from ppseg_repro.io.planes import ARRAY_SUFFIXES
from ppseg_repro.io.score_maps import check_same_size


class Sample(NamedTuple):
    """The files of one labelled photo."""

    name: str
    image: Path
    label: Path
    region: Path | None = None
    """The field of view, where the set has a file for it."""
    group: str | None = None
    """The test group, where the set has them."""


def list_photos_and_labels(
    images: str | Path, labels: str | Path, label_suffixes: Sequence[str] | None = None
) -> tuple[Files, Files]:
    """Both folders' files. Either may lie inside the other. By default any kind of label counts."""
    photos = list_files(images, apart_from=[Path(labels)])
    if label_suffixes:
        return photos, list_files(labels, label_suffixes, [Path(images)])
    return photos, list_labels(labels, [Path(images)])


def pair_samples(photos: Files, labels: Files) -> list[Sample]:
    """Each photo with its label; a file of either kind without a partner is refused."""
    first = next(iter(labels.values()))
    # One COCO file often serves several folders.
    partners = match_files(photos, labels, allow_extra=annotations.stored_in(first) != first)
    samples = [Sample(name, photos[name], label) for name, label in partners.items()]
    if samples[0].image.resolve() == samples[0].label.resolve():
        raise UserError(
            f"{samples[0].image} would be its own label. If photos and labels share a folder, "
            f"choose each by a pattern such as '{samples[0].image.parent / '*.jpg'}'."
        )
    return samples


def folder_samples(
    images: str | Path, labels: str | Path, label_suffixes: Sequence[str] | None = None
) -> list[Sample]:
    """The pairs of two folders."""
    return pair_samples(*list_photos_and_labels(images, labels, label_suffixes))


def files_of(samples: Sequence[Sample]) -> list[Path]:
    """Every photo, label and field of view."""
    return [path for each in samples for path in (each.image, each.label, each.region) if path]


def first_existing(stem: Path, suffixes: Sequence[str]) -> Path:
    """The file that has this path and the first possible of the suffixes."""
    for suffix in suffixes:
        if (path := stem.with_name(stem.name + suffix)).is_file():
            return path
    raise UserError(f"{stem}{' or '.join(suffixes)} is missing, so the data set is incomplete.")


def file_digest(path: Path) -> bytes:
    """SHA-256 of a file, or of one image's part of a COCO file."""
    if annotations.stored_in(path) != path:
        return hashlib.sha256(json.dumps(annotations.annotation_of(path)).encode()).digest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def check_stated_sizes(sample: Sample) -> None:
    """As `check_label_size`, by the files' headers."""
    if annotations.is_annotation(sample.label):
        check_label_size(sample, annotations.drawing_size(sample.label), image_size(sample.image))
    elif sample.label.suffix.lower() not in ARRAY_SUFFIXES:
        check_label_size(sample, image_size(sample.label), image_size(sample.image))


def check_label_size(sample: Sample, label_size: Sequence[int], photo_size: Sequence[int]) -> None:
    """Refuse a label whose height and width are not the upright photo's."""
    if tuple(label_size) == tuple(photo_size):
        return
    fix = turned_fix = "A label must have its photo's size."
    if exif_orientation(sample.image) in QUARTER_TURNS:
        turned_fix = (
            "The photo is turned upright by its EXIF orientation, and the label seems drawn on it "
            "as it is stored. Turn the label the same way, or remove the photo's orientation tag."
        )
    check_same_size(label_size, photo_size, sample.label, sample.image, turned_fix, fix)
