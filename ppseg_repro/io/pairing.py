"""Finds the files that belong to one image, as data sets and tools name them."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import IMAGE_SUFFIXES, list_files, some_of

_ROLE = (
    r"(?:image|img|masks?|labels?|gt|groundtruth|truth|manual\d?|1stHO|2ndHO|ah|vk|fov"
    r"|seg|segmentation|edges?|pred|prediction|prob|sal|fuse|out|output|result)"
)
_ROLE_SUFFIXES = re.compile(rf"(?<=.)(?:[-_. ]{_ROLE})+$", re.IGNORECASE)
_ROLE_PREFIXES = re.compile(rf"^(?:{_ROLE}[-_. ])+(?=.)", re.IGNORECASE)
_DRIVE_SPLIT = re.compile(r"(?<=^\d\d)_(?:test|training)$")


class Pair(NamedTuple):
    name: str
    """The first file's stem."""
    first: Path
    second: Path


def image_key(stem: str) -> str:
    """A stem without the words that say what kind of file it is: `01_test_mask` gives `01`."""
    stem = unicodedata.normalize("NFC", stem)  # macOS stores accents apart from their letters.
    return _DRIVE_SPLIT.sub("", _ROLE_PREFIXES.sub("", _ROLE_SUFFIXES.sub("", stem)))


def pair_folders(
    first: str | Path,
    second: str | Path,
    first_suffixes: Sequence[str] = IMAGE_SUFFIXES,
    second_suffixes: Sequence[str] = IMAGE_SUFFIXES,
    *,
    allow_extra: bool = False,
    extra_fix: str = "",
) -> list[Pair]:
    """Each file of `first` with its one partner in `second`, sorted by name."""
    files = list_files(first, first_suffixes)
    others = list_files(second, second_suffixes)
    partners = match_files(files, others, allow_extra=allow_extra, extra_fix=extra_fix)
    return [Pair(name, path, partners[name]) for name, path in files.items()]


def match_files(
    files: Mapping[str, Path],
    others: Mapping[str, Path],
    *,
    allow_extra: bool = False,
    extra_fix: str = "",
) -> dict[str, Path]:
    """For each stem of `files`, its partner among `others`, both being from `list_files`.

    Others without a partner are refused, with the advice `extra_fix`, unless `allow_extra`.
    """
    if files.keys() == others.keys():
        return {stem: others[stem] for stem in files}
    stems, other_stems = _stems_by_key(files), _stems_by_key(others)
    if not stems.keys() & other_stems.keys():
        stems, other_stems = _without_one_tag(stems, other_stems)
    _refuse_unpaired([files[stems[key]] for key in stems if key not in other_stems], others)
    if not allow_extra:
        extra = [others[other_stems[key]] for key in other_stems if key not in stems]
        _refuse_unpaired(extra, files, extra_fix)
    return {stem: others[other_stems[key]] for key, stem in stems.items()}


def _stems_by_key(files: Mapping[str, Path]) -> dict[str, str]:
    stems: dict[str, str] = {}
    for stem, path in files.items():
        rival = stems.setdefault(image_key(stem), stem)
        if rival != stem:
            ending = path.name[len(os.path.commonprefix([rival, stem])) :]
            raise UserError(
                f"{files[rival]} and {path.name} name the same image, so the pairing is ambiguous. "
                f"Keep one kind in the folder, or choose by a pattern such as "
                f"'{path.parent / ('*' + ending)}'."
            )
    return stems


def _without_one_tag(
    stems: dict[str, str], others: dict[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Drop an ending such as `_mynet` that one side adds to all the other's names.

    Never from both sides: `eye1_left` is not `eye1_right`.
    """
    for side, (tagged, plain) in enumerate([(stems, others), (others, stems)]):
        for tag in _shared_endings(tagged):
            untagged = {key.removesuffix(tag): stem for key, stem in tagged.items()}
            if untagged.keys() & plain.keys():
                return (plain, untagged) if side else (untagged, plain)
    return stems, others


def _shared_endings(keys: Iterable[str]) -> list[str]:
    first, *rest = keys
    endings = [first[mark.start() :] for mark in re.finditer(r"[-_. ](?=\D)", first)]
    return [ending for ending in endings if all(key.endswith(ending) for key in rest)]


def _refuse_unpaired(unpaired: list[Path], others: Mapping[str, Path], fix: str = "") -> None:
    if unpaired:
        example = next(iter(others.values()))
        raise UserError(
            f"{example.parent} has no file for {len(unpaired)} of those in {unpaired[0].parent}: "
            f"{some_of(path.name for path in unpaired)}. Its own are named like {example.name}. "
            f"{fix}".strip()
        )
