"""Finds the files that belong to one image, as data sets and tools name them."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import Files, note_unread, some_of

_ROLE = (
    r"(?:images?|img|masks?|labels?|gt|groundtruth|truth|manual\d?|1stHO|2ndHO|ah|vk|fov"
    r"|seg|segmentation|edges?|pred|prediction|prob|sal|fuse|out|output|result)"
)
_ROLE_SUFFIXES = re.compile(rf"(?<=.)(?:[-_. ]{_ROLE})+$", re.IGNORECASE)
_ROLE_PREFIXES = re.compile(rf"^(?:{_ROLE}[-_. ])+(?=.)", re.IGNORECASE)
_DRIVE_SPLIT = re.compile(r"(?<=^\d\d)_(?:test|training)$")
_ROLE_ALONE = re.compile(_ROLE, re.IGNORECASE)
_GENERIC = re.compile(
    rf"{_ROLE}|(?:test|val|train|training|data|all|eval|nms|raw|png|ucm2|segs|scores?|maps?|1st|2nd)",
    re.IGNORECASE,
)
_NNUNET_CHANNEL = re.compile(r"_000(\d)$")


def image_key(name: str) -> str:
    """A name without the words that say what kind of file it is: `01_test_mask` gives `01`."""
    *folders, stem = unicodedata.normalize("NFC", name).split("/")  # macOS stores accents apart.
    stem = _DRIVE_SPLIT.sub("", _ROLE_PREFIXES.sub("", _ROLE_SUFFIXES.sub("", stem)))
    parts = [*folders, stem]
    return "/".join(part for part in parts if not _ROLE_ALONE.fullmatch(part)) or "/".join(parts)


def is_generic_name(folder: str) -> bool:
    """Whether a folder's name, such as `test_gt` or `*.png`, names neither a set nor a method."""
    words = re.split(r"[-_. ]+", folder)
    return "*" in folder or all(_GENERIC.fullmatch(word) for word in words)


def match_files(
    files: Files, others: Files, *, allow_extra: bool = False, extra_fix: str = ""
) -> Files:
    """For each name of `files`, its partner among `others`, both being from `list_files`.

    Others without a partner are refused, with the advice `extra_fix`, unless `allow_extra`.
    """
    files, others = without_stray_folders(files, others)
    if files.keys() == others.keys():
        return {name: others[name] for name in files}
    stems, other_stems = keyed_alike(files, others)
    _refuse_unpaired([files[stems[key]] for key in stems if key not in other_stems], others)
    if not allow_extra:
        extra = [others[other_stems[key]] for key in other_stems if key not in stems]
        _refuse_unpaired(extra, files, extra_fix)
    return {stem: others[other_stems[key]] for key, stem in stems.items()}


def without_stray_folders(files: Files, others: Files) -> tuple[Files, Files]:
    """Where both sides have files at the top, a subfolder that only one has is not of the set."""
    tops = [
        {name.partition("/")[0] if "/" in name else "" for name in side} for side in (files, others)
    ]
    if not all("" in each for each in tops):
        return files, others
    kept = []
    for side in (files, others):
        strays = {
            name for name in side if "/" in name and name.partition("/")[0] not in tops[0] & tops[1]
        }
        note_unread(
            [side[name] for name in sorted(strays)], "in subfolders that the other side lacks"
        )
        kept.append({name: path for name, path in side.items() if name not in strays})
    return kept[0], kept[1]


def keyed_alike(files: Files, others: Files) -> tuple[dict[str, str], dict[str, str]]:
    """Each side's names, under keys that are equal for the files of one image."""
    sides = _stems_by_key(files), _stems_by_key(others)
    for loosen in (_without_channel, _without_one_tag, _without_folders):
        if not sides[0].keys() & sides[1].keys():
            sides = loosen(*sides)
    return sides


def _stems_by_key(files: Files) -> dict[str, str]:
    stems: dict[str, str] = {}
    for stem, path in files.items():
        rival = stems.setdefault(image_key(stem), stem)
        if rival != stem:
            ending = path.name[len(os.path.commonprefix([files[rival].stem, path.stem])) :]
            raise UserError(
                f"{files[rival]} and {path.name} name the same image, so the pairing is ambiguous. "
                f"Keep one kind in the folder, or choose by a pattern such as "
                f"'{path.parent / ('*' + ending)}'."
            )
    return stems


def _without_channel(
    stems: dict[str, str], others: dict[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """nnU-Net ends a photo's name, and not its label's, in the number of its channel."""
    for side, (photos, labels) in enumerate([(stems, others), (others, stems)]):
        cases = {_NNUNET_CHANNEL.sub("", key): stem for key, stem in photos.items()}
        if cases.keys() & labels.keys():
            if later := [photos[key] for key in photos if not key.endswith("_0000")]:
                raise UserError(
                    f"{later[0]} is not channel 0000. Channels in files of their own are not "
                    "read: join them as RGB, or choose one by a pattern such as '*_0000.png'."
                )
            return (labels, cases) if side else (cases, labels)
    return stems, others


def _without_folders(
    stems: dict[str, str], others: dict[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """One side may keep in one folder what the other sorts into several."""
    bare = [
        {key.rpartition("/")[2]: stem for key, stem in side.items()} for side in (stems, others)
    ]
    one_is_flat = any(not any("/" in key for key in side) for side in (stems, others))
    is_unique = (len(bare[0]), len(bare[1])) == (len(stems), len(others))
    return (bare[0], bare[1]) if one_is_flat and is_unique else (stems, others)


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


def _refuse_unpaired(unpaired: list[Path], others: Files, fix: str = "") -> None:
    if unpaired:
        example = next(iter(others.values()))
        raise UserError(
            f"{example.parent} has no file for {len(unpaired)} of those in {unpaired[0].parent}: "
            f"{some_of(path.name for path in unpaired)}. Its own are named like {example.name}. "
            f"{fix}".strip()
        )
