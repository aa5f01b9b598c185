"""Holds images out, to validate or as a fold: always the same, and none that training sees."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppseg_repro.errors import UserError
from ppseg_repro.io.fingerprints import copies, fingerprint_files
from ppseg_repro.io.samples import Sample, file_digest

VAL_SHARE = 0.1
AUTOMATIC, UNGROUPED = "auto", "none"

_USUAL_SUBJECTS = re.compile(
    r"(.*?(?<![a-z])(?:patient|subject|person|case|video|vid|clip|seq|sequence|study|scan|slide)"
    r"[-_ ]?\d+)"
    r"|(.+?)[-_. ](?:frame|slice|tile|patch|crop)[-_ ]?\d+"
    r"|(.*\d)[-_]?(?:left|right|l|r|od|os)$"  # A person's two eyes.
    r"|(.+)\.rf\.[0-9a-f]{32}$",  # Roboflow's variants of one photo.
    re.IGNORECASE,
)

_NNUNET_SEED = 12345

NameSubjects = Callable[[Sequence[Sample], str], list[str]]
Link = tuple[int, int]
"""The places of two samples that must stay on one side."""


class Split(NamedTuple):
    """A set in two parts."""

    train: list[Sample]
    val: list[Sample]
    note: str = ""
    """What was kept together."""


def shuffled_by_name(samples: Iterable[Sample]) -> list[Sample]:
    """A random-looking order that is the same on every machine and needs no seed."""

    def digest(sample: Sample) -> bytes:
        name = unicodedata.normalize("NFC", sample.name)  # macOS stores accents decomposed.
        return hashlib.sha256(name.encode(errors="surrogateescape")).digest()

    return sorted(samples, key=digest)


def hold_out(
    samples: Sequence[Sample],
    share: float,
    group_by: str = UNGROUPED,
    name_subjects: NameSubjects | None = None,
) -> Split:
    """Give validation `share` of the groups, and at least one. Equal files are always one group.

    Args:
        samples: The set, in a fixed order.
        share: Between 0 and 1.
        group_by: `none`; or, to keep re-saved copies and each subject's photos together too,
            `auto` or a pattern. See `subjects_of`.
        name_subjects: Stands in for `subjects_of`.
    """
    if not isinstance(share, int | float) or not 0 < share < 1:
        raise UserError(f"`val_share` is {share!r}; it must lie between 0 and 1.")
    leaders, note = _groups(samples, group_by, name_subjects)
    groups = shuffled_by_name(set(leaders))
    held = set(groups[: max(1, round(share * len(groups)))])
    if len(held) == len(groups):
        raise UserError(
            f"{samples[0].image.parent} has too few different photos or subjects to hold some out."
        )
    return _parted(samples, [leader in held for leader in leaders], note)


def split_off_fold(
    samples: Sequence[Sample],
    fold: int,
    folds: int,
    group_by: str,
    name_subjects: NameSubjects | None = None,
) -> Split:
    """One of `folds` parts of the groups, as `val`. Without groups these are nnU-Net's folds."""
    samples = sorted(samples, key=lambda each: unicodedata.normalize("NFC", each.name))
    leaders, note = _groups(samples, group_by, name_subjects)
    groups = list(dict.fromkeys(leaders))
    if len(groups) < folds:
        raise UserError(f"{len(groups)} different images or subjects cannot fill {folds} folds.")
    order = np.random.RandomState(_NNUNET_SEED).permutation(len(groups))
    held = {groups[place] for place in np.array_split(order, folds)[fold]}
    return _parted(samples, [leader in held for leader in leaders], note)


def _parted(samples: Sequence[Sample], held: Sequence[bool], note: str) -> Split:
    train = [sample for sample, side in zip(samples, held, strict=True) if not side]
    return Split(train, [sample for sample, side in zip(samples, held, strict=True) if side], note)


def _groups(
    samples: Sequence[Sample], group_by: str, name_subjects: NameSubjects | None
) -> tuple[list[Sample], str]:
    """The first of each sample's group, and a note of what is kept together."""
    links, note = list(_equal_files(samples)), ""
    if group_by != UNGROUPED:
        links += copies(fingerprint_files([sample.image for sample in samples]), resaved=True)
        subjects = (name_subjects or subjects_of)(samples, group_by)
        if len(set(subjects)) == 1 < len(samples) and group_by == AUTOMATIC:
            note = f"All seem to be of {subjects[0]}, so validation says little of other subjects."
        elif len(set(subjects)) < len(subjects):
            links += _linked(subjects)
            example = Counter(subjects).most_common(1)[0][0]
            note = f"Each of {len(set(subjects))} subjects, such as {example}, stays on one side."
    return [samples[place] for place in _leaders(len(samples), links)], note


def subjects_of(samples: Sequence[Sample], group_by: str) -> list[str]:
    """The patient or video that each photo shows.

    With `auto` that is its subfolder, or else a usual part of its name such as `patient07`. Any
    other `group_by` is a regular expression whose first group, or whole match, names it.
    """
    names = [sample.name for sample in samples]
    if group_by != AUTOMATIC:
        return [_matched(group_by, name) for name in names]
    parts = [name.split("/") for name in names]
    while all(len(each) > 1 and each[0] == parts[0][0] for each in parts):
        parts = [each[1:] for each in parts]
    return [each[0] + "/" if each[1:] else _usual_subject(each[0]) for each in parts]


def _usual_subject(stem: str) -> str:
    found = _USUAL_SUBJECTS.match(stem)
    return found[found.lastindex or 0] if found else stem


def _matched(pattern: str, name: str) -> str:
    try:
        found = re.search(pattern, name)
    except (re.error, TypeError) as error:
        raise UserError(f"`group_by` is auto, none or a regular expression: {error}.") from None
    if not found:
        raise UserError(f"`group_by` is {pattern!r}, which does not match the photo {name!r}.")
    return found[min(found.lastindex or 0, 1)] or ""


def _linked(keys: Iterable[object]) -> Iterator[Link]:
    firsts: dict[object, int] = {}
    return ((firsts.setdefault(key, place), place) for place, key in enumerate(keys))


def _equal_files(samples: Sequence[Sample]) -> Iterator[Link]:
    """Only files of one size need reading."""
    sizes = [sample.image.stat().st_size for sample in samples]
    uses = Counter(sizes)
    return _linked(
        size if uses[size] == 1 else file_digest(sample.image)
        for sample, size in zip(samples, sizes, strict=True)
    )


def _leaders(count: int, links: Iterable[Link]) -> list[int]:
    """For each place, the first that it is linked to, directly or not."""
    leaders = list(range(count))

    def leader(place: int) -> int:
        while leaders[place] != place:
            leaders[place] = leaders[leaders[place]]
            place = leaders[place]
        return place

    for link in links:
        first, second = sorted(map(leader, link))
        leaders[second] = first
    return [leader(place) for place in range(count)]
