"""Label volumes, and the folders of the Medical Segmentation Decathlon and of nnU-Net."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.classes import BACKGROUND, IGNORE, IGNORE_INDEX, Classes, Declaration, listed
from ppseg_repro.io.folders import SCAN_SUFFIXES, list_files
from ppseg_repro.io.images import reading
from ppseg_repro.io.samples import Sample, pair_samples
from ppseg_repro.io.scans import SCAN_WORKERS, ScanFile, by_case, channel_files
from ppseg_repro.runtime import in_parallel

DESCRIPTION, IMAGES, LABELS = "dataset.json", "imagesTr", "labelsTr"
_HIGHEST = 65535
_ROUNDING = 0.01
"""A header's scale factor leaves whole numbers slightly off."""


class Description(NamedTuple):
    """What a `dataset.json` says."""

    classes: dict[str, Any] | None = None
    """None where they overlap, as nnU-Net's regions do. Each value is then a class."""
    modalities: list[str] | None = None


def read_description(labels: str | Path) -> Description:
    """The `dataset.json` beside a folder of labels, in the Decathlon's form or nnU-Net v2's."""
    path = Path(labels).absolute().parent / DESCRIPTION
    if not (Path(labels).name.startswith("labels") and path.is_file()):
        return Description()
    with reading(path, "a data set's description"):
        content = json.loads(path.read_bytes())
        given = content["labels"]
        if all(key.isdecimal() for key in given):
            given = {name: key for key, name in given.items()}
        channels = content.get("channel_names") or content.get("modality") or {}
        modalities = [channels[key] for key in sorted(channels, key=int)] or None
        if any(isinstance(value, list) for value in given.values()):
            return Description(None, modalities)
        names = {int(value): name for name, value in given.items()}
        classes = {names[value] if value else BACKGROUND: value for value in sorted(names)}
        return Description(classes, modalities)


def scan_samples(images: str | Path, labels: str | Path) -> list[Sample]:
    """The pairs of two folders."""
    scans = list_files(images, SCAN_SUFFIXES, [Path(labels)])
    truths = list_files(labels, SCAN_SUFFIXES, [Path(images)])
    return pair_samples(scans if scans.keys() == truths.keys() else by_case(scans), truths)


def settle_modalities(images: Path, labels: Path, is_ct: bool = False) -> list[str]:
    """A name for each channel: as `dataset.json` has them, or one for all of the first scan's."""
    if described := read_description(labels).modalities:
        return described
    first = scan_samples(images, labels)[0]
    is_joined = not first.name.endswith("_0000")
    files = channel_files(first.image) if is_joined else [ScanFile(first.image)]
    return ["CT" if is_ct else "MRI"] * sum(each.channels for each in files)


def settle_classes(
    folder: str | Path, classes: Declaration | None, num_classes: int | None
) -> dict[str, Any]:
    """Each class's stored values: as declared, as `dataset.json` has them, or as they occur."""
    if classes is not None and not isinstance(classes, Mapping):
        Classes.parse(classes)
        classes = {name if place else BACKGROUND: place for place, name in enumerate(classes)}
    classes = classes or read_description(folder).classes
    if not classes:
        paths = list(list_files(folder, SCAN_SUFFIXES, quietly=True).values())
        values = range(1, num_classes) if num_classes and num_classes > 2 else _marks_in(paths)
        classes = {BACKGROUND: 0} | {str(value): value for value in values or [1]}
        if IGNORE_INDEX in values and len(values) > 1:
            raise UserError(
                f"The labels in {folder} hold {listed([0, *values])}. Declare `classes` (or "
                f"--classes), to say whether 255 is a class or `{IGNORE}: 255`."
            )
    count = len(Classes.parse(classes).names)
    if num_classes not in (None, count):
        raise UserError(
            f"The labels in {folder} have {count} classes, and num_classes is {num_classes}."
        )
    return dict(classes)


def _marks_in(paths: Sequence[Path]) -> list[int]:
    found = in_parallel(values_of, paths, SCAN_WORKERS)
    return sorted({value for values in found for value in values} - {0})


def values_of(path: Path) -> list[int]:
    """The different values in a label volume."""
    return _present(whole_numbers(ScanFile(path)))


def _present(values: NDArray[Any]) -> list[int]:
    seen = np.zeros(int(values.max()) + 1, bool)
    for plane in values:  # Indexing makes 64-bit copies.
        seen[plane] = True
    return np.flatnonzero(seen).tolist()


def one_channel(file: ScanFile) -> NDArray[Any]:
    """D×H×W values."""
    if file.channels > 1:
        raise UserError(f"{file.path} has {file.channels} channels. Labels are one number a voxel.")
    return file.values()[0]


def whole_numbers(file: ScanFile, values: NDArray[Any] | None = None) -> NDArray[Any]:
    """A label volume's D×H×W stored values, of whatever type they were saved."""
    values = one_channel(file) if values is None else values
    if values.dtype.kind == "f":
        values = np.nan_to_num(values)
        if any(np.abs(plane - np.rint(plane)).max() > _ROUNDING for plane in values):
            raise UserError(
                f"{file.path} holds fractions, not labels. Was it resampled with interpolation?"
            )
        np.rint(values, out=values)
    low, high = values.min(), values.max()
    if low < 0 or high > _HIGHEST:
        raise UserError(
            f"{file.path} has values from {low:g} to {high:g}. Labels are 0 to {_HIGHEST}."
        )
    return np.ascontiguousarray(values, np.min_scalar_type(int(high)))


def class_indices(file: ScanFile, classes: Classes) -> NDArray[np.uint8]:
    """D×H×W places among the classes, and 255 for voxels to ignore."""
    values = whole_numbers(file)
    meanings = {value: classes.index_of(value) for value in _present(values)}
    if unknown := [value for value, index in meanings.items() if index is None]:
        raise UserError(f"{file.path} holds {listed(unknown)}, for which no class is declared.")
    if all(value == index for value, index in meanings.items()):
        return values
    table = np.zeros(max(meanings) + 1, np.uint8)
    table[list(meanings)] = list(meanings.values())
    return np.stack([table[plane] for plane in values])


def stored_values(classes: Classes) -> tuple[int, ...]:
    """For each class, the value that stands for it in a prediction: its lowest, or its place."""

    def declared(index: int) -> Iterable[int]:
        yield from (key for key, at in classes.indices.items() if at == index and type(key) is int)
        yield from (span.start for span, at in classes.ranges if at == index)

    return tuple(min(declared(index), default=index) for index in range(len(classes.names)))
