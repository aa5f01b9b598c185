"""Photos paired with their labels, and a split of them that never changes."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import IMAGE_SUFFIXES
from ppseg_repro.io.pairing import pair_folders

VAL_SHARE = 0.1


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
    pairs = pair_folders(images, labels, IMAGE_SUFFIXES, label_suffixes)
    if pairs[0].first.samefile(pairs[0].second):
        raise UserError(
            f"{pairs[0].first} would be its own label. If photos and labels share a folder, "
            f"choose each by a pattern such as '{pairs[0].first.parent / '*.jpg'}'."
        )
    return [Sample(*pair) for pair in pairs]


def files_of(samples: Sequence[Sample]) -> list[Path]:
    return [path for each in samples for path in (each.image, each.label, each.region) if path]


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


def hold_out_with_copies(
    samples: Sequence[Sample], share: float
) -> tuple[list[Sample], list[Sample]]:
    """As `hold_out`, but copies of one photo stay on one side, so that none validates itself."""
    if not isinstance(share, int | float) or not 0 < share < 1:
        raise UserError(f"`val_share` is {share!r}; it must lie between 0 and 1.")
    originals = _originals(samples)
    rest, held = map(set, hold_out(list(set(originals.values())), share))
    if not rest:
        raise UserError(f"{samples[0].image.parent} has too few different photos to hold some out.")
    return [s for s in samples if originals[s] in rest], [
        s for s in samples if originals[s] in held
    ]


def _originals(samples: Sequence[Sample]) -> dict[Sample, Sample]:
    """For each sample, the first whose photo has the same bytes. Few files need reading."""
    sizes = {sample: sample.image.stat().st_size for sample in samples}
    uses = Counter(sizes.values())
    firsts: dict[int | bytes, Sample] = {}
    return {
        sample: firsts.setdefault(size if uses[size] == 1 else file_digest(sample.image), sample)
        for sample, size in sizes.items()
    }


def file_digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()
