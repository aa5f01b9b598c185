"""Photos paired with their labels, and a split of them that never changes."""

import hashlib
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import IMAGE_SUFFIXES
from ppseg_repro.io.pairing import pair_folders


class Sample(NamedTuple):
    """The files of one labelled photo."""

    name: str
    image: Path
    label: Path
    region: Path | None = None
    """The field of view, where the set has a file for it."""
    group: str | None = None


def folder_samples(
    images: str | Path, labels: str | Path, label_suffixes: Sequence[str] = IMAGE_SUFFIXES
) -> list[Sample]:
    """Each photo with its label; a file of either kind without a partner is refused."""
    return [Sample(*pair) for pair in pair_folders(images, labels, IMAGE_SUFFIXES, label_suffixes)]


def first_existing(stem: Path, suffixes: Sequence[str]) -> Path:
    """The file that has this path and the first possible of the suffixes."""
    for suffix in suffixes:
        if (path := stem.with_name(stem.name + suffix)).is_file():
            return path
    raise UserError(f"{stem}{' or '.join(suffixes)} is missing, so the data set is incomplete.")


def shuffled_by_name(samples: Sequence[Sample]) -> list[Sample]:
    """A random-looking order that is the same on every machine and needs no seed."""

    def digest(sample: Sample) -> bytes:
        name = unicodedata.normalize("NFC", sample.name)  # macOS stores accents decomposed.
        return hashlib.sha256(name.encode(errors="surrogateescape")).digest()

    return sorted(samples, key=digest)


def hold_out(samples: Sequence[Sample], share: float) -> tuple[list[Sample], list[Sample]]:
    """Split into training and validation samples; the latter get `share`, and at least one."""
    held = set(shuffled_by_name(samples)[: max(1, round(share * len(samples)))])
    return [s for s in samples if s not in held], [s for s in samples if s in held]
