"""Saved results and MATLAB's curves, named for a table or a plot, and held to one protocol."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import some_of
from ppseg_repro.io.ownership import refuse_saving_among
from ppseg_repro.io.pairing import image_key, is_generic_name
from ppseg_repro.metrics.base import Curve, Result
from ppseg_repro.metrics.edges.protocol import PROTOCOLS
from ppseg_repro.reports.bootstrap import protocol_differences
from ppseg_repro.scoring.matlab_files import CURVE_FILE, read_matlab_curve, read_matlab_scores
from ppseg_repro.scoring.results import METRICS_FILE, load_result

_TRUTH_KEYS = ("truth_pixels", "truth_regions", "scored_pixels")
_SETS = {"nyu": "NYUD", "biped": "BIPED", "uded": "UDED", "brind": "BRIND", "multicue": "Multicue"}
_USUAL_SET = "BSDS500"
_NYUD_TOLERANCE, _USUAL_TOLERANCE = PROTOCOLS["nyud"].max_dist, PROTOCOLS["bsds"].max_dist


@dataclass(frozen=True)
class Entry:
    """One method on one set. MATLAB's files give no `result`, and do not say what they are of."""

    method: str
    path: Path
    scores: dict[str, float]
    curve: Curve | None
    result: Result | None = None
    is_named: bool = False
    """Whether the user chose `method`."""

    @property
    def metric(self) -> str:
        """The scorer's name."""
        return self.result.metric if self.result else "EdgeScorer"

    @property
    def is_human(self) -> bool:
        """Whether these are the annotators' scores."""
        return bool(self.result and self.result.protocol.get("human"))

    @property
    def dataset(self) -> str:
        """The set's name as it was recorded, or as the path of a MATLAB file tells it."""
        if self.result is None:
            return _set_in(" ".join(self.path.absolute().parts[-3:]))
        return _recorded(self.result, "dataset") or f"{len(self.result.names)} images"

    @property
    def images(self) -> frozenset[str]:
        """Empty if they are not known."""
        return frozenset(map(image_key, self.result.names if self.result else ()))


def read_entries(sources: Sequence[str | Path]) -> list[Entry]:
    """Each source is a result's folder, a folder of such folders, or a `*_bdry_thr.txt` file.

    `NAME=source` names its method.
    """
    entries = []
    for source in sources:
        name, path = split_name(source)
        found = [_read(each) for each in _results_in(path)]
        entries += [replace(each, method=name, is_named=True) if name else each for each in found]
    return entries


def split_name(source: str | Path) -> tuple[str, Path]:
    """`NAME=path` or a bare path. Either side may hold an =, so the first real path counts."""
    text = str(source)
    splits = [
        ("", text),
        *((text[: at.start()], text[at.end() :]) for at in re.finditer("=", text)),
    ]
    for name, path in splits:
        with suppress(OSError):  # A long name is no path.
            if path and (Path(path).exists() or ("*" in path and "=" not in path)):
                return name, Path(path)
    raise UserError(f"{splits[-1][1]} does not exist.")


def _results_in(path: Path) -> Iterator[Path]:
    if path.is_file() or (path / METRICS_FILE).is_file() or (path / CURVE_FILE).is_file():
        yield path.parent if path.name in (METRICS_FILE, CURVE_FILE) else path
        return
    nested = [each.parent for each in path.rglob(METRICS_FILE)] or list(path.glob("*_bdry_thr.txt"))
    visible = [
        each
        for each in nested
        if not any(part.startswith(".") for part in each.relative_to(path).parts)
    ]
    if not visible:
        raise UserError(
            f"{path} holds no result. Give the --save_dir of val or of an eval command."
        )
    yield from sorted(visible)


def _read(path: Path) -> Entry:
    if (path / METRICS_FILE).is_file():
        result = load_result(path)
        method = _recorded(result, "method") or _method_in(path, _recorded(result, "dataset"))
        return Entry(method, path, result.scores, result.curve, result)
    file = path / CURVE_FILE if path.is_dir() else path
    method = _method_in(path, "") if path.is_dir() else path.stem.removesuffix("_bdry_thr")
    return Entry(method, file, read_matlab_scores(file), read_matlab_curve(file))


def _recorded(result: Result | None, key: str) -> str:
    return result.protocol.get("prediction", {}).get(key, "") if result else ""


def _method_in(folder: Path, dataset: str) -> str:
    """The folder's name, or its parent's where that only names the set or the split."""
    folder = Path(os.path.abspath(folder))  # noqa: PTH100  A link goes by its own name.
    is_vague = folder.name.casefold() == dataset.casefold() or is_generic_name(folder.name)
    return (
        folder.parent.name if is_vague and not is_generic_name(folder.parent.name) else folder.name
    )


def _set_in(text: str) -> str:
    found = (name for word, name in _SETS.items() if re.search(rf"(?<![a-z]){word}", text.lower()))
    return next(found, _USUAL_SET)


def by_set(entries: Sequence[Entry], same_protocol: bool = False) -> dict[str, list[Entry]]:
    """The entries under the name of their set. Within a set they must be of one protocol.

    With `same_protocol`, MATLAB's files are taken to be of the first result's set and protocol.
    """
    groups: list[list[Entry]] = []
    for entry in sorted(entries, key=lambda each: each.result is None):
        fitting = (group for group in groups if _same_data(group[0], entry, same_protocol))
        if group := next(fitting, None):
            for other in group:
                _check_protocol(other, entry, same_protocol)
            group.append(entry)
        else:
            groups.append([entry])
    named: dict[str, list[Entry]] = {}
    for group in groups:
        first = next((each for each in group if _recorded(each.result, "dataset")), group[0])
        name = first.dataset
        if name in named and named[name][0].metric != first.metric:
            name = f"{name} ({first.metric.removesuffix('Scorer').lower()} scores)"
        if name in named:
            if named[name][0].images & first.images or not first.images:
                raise _other_data(named[name][0], first)
            name = f"{name} ({first.path.name})"
        named[name] = _told_apart(sorted(group, key=partial(_place, entries)))
    return named


def of_one_set(entries: Sequence[Entry], same_protocol: bool = False) -> list[Entry]:
    """The entries, if they may share a plot."""
    first, *others = by_set(entries, same_protocol).values()
    if others:
        raise _other_data(first[0], others[0][0])
    return first


def _place(entries: Sequence[Entry], entry: Entry) -> int:
    return next(index for index, each in enumerate(entries) if each is entry)


def _same_data(first: Entry, entry: Entry, same_protocol: bool) -> bool:
    if first.metric != entry.metric:
        return False
    if first.result and entry.result:
        truths = (
            [each.protocol.get(key) for key in _TRUTH_KEYS] for each in (first.result, entry.result)
        )
        return first.images == entry.images and next(truths) == next(truths)
    is_nyud = first.result and first.result.protocol["max_dist"] == _NYUD_TOLERANCE
    return same_protocol or entry.dataset == ("NYUD" if is_nyud else _set_in(first.dataset))


def _other_data(first: Entry, entry: Entry) -> UserError:
    if not (first.result and entry.result):
        return UserError(
            f"{first.path} is of {first.dataset}, and {entry.path} of {entry.dataset}. A MATLAB "
            f"file's set is the one that its path names, or else {_USUAL_SET}. If they are of one "
            "set and protocol, pass --same_protocol."
        )
    cause = "their truth or kind of score differs"
    if unpaired := sorted(first.images ^ entry.images):
        cause = f"only one has {some_of(unpaired)}"
    return UserError(f"{first.path} and {entry.path} are of different data: {cause}.")


def _check_protocol(first: Entry, entry: Entry, same_protocol: bool) -> None:
    if first.result and entry.result:
        ours, theirs = first.result.protocol, entry.result.protocol
        # Maps that their authors thinned, hierarchies and people stand beside maps thinned here.
        free = ["human", "levels"] + ["nms"] * (not (ours.get("nms") and theirs.get("nms")))
        if (
            first.is_human
            or entry.is_human
            or "segmentations" in (ours.get("levels"), theirs.get("levels"))
        ):
            free.append("thresholds")
        if differences := protocol_differences(ours, theirs, free):
            raise UserError(
                f"{first.path} and {entry.path} are of different protocols: {differences}."
            )
    elif first.result and not same_protocol:
        ours = first.result.protocol
        tolerance = _NYUD_TOLERANCE if entry.dataset == "NYUD" else _USUAL_TOLERANCE
        if ours["max_dist"] != tolerance or not ours["thinning"] or "best_of" in ours:
            raise UserError(
                f"{first.path} is not of {entry.dataset}'s usual protocol, and {entry.path} is "
                "taken to be. If they are of one protocol, pass --same_protocol."
            )


def _told_apart(entries: list[Entry]) -> list[Entry]:
    """Methods that would have one name get that of their parent folder, or else their path."""
    for rename in (lambda each: each.path.absolute().parent.name, lambda each: str(each.path)):
        uses = Counter(each.method for each in entries)
        entries = [
            each if each.is_named or uses[each.method] == 1 else replace(each, method=rename(each))
            for each in entries
        ]
    name, uses_of_it = Counter(each.method for each in entries).most_common(1)[0]
    if uses_of_it > 1:
        raise UserError(f"Two results on one set are both named '{name}'.")
    return entries


class Overlays:
    """The other curves of `eval_bsds`'s plot."""

    def __init__(
        self, sources: Sequence[Path], own_label: str, save_dir: Path | None, same_protocol: bool
    ) -> None:
        self._entries, self._same_protocol = read_entries(sources), same_protocol
        self._own = Entry(own_label, save_dir or Path(), {}, None, is_named=True)
        if save_dir:
            homes = (each.path / CURVE_FILE if each.result else each.path for each in self._entries)
            refuse_saving_among((file for file in homes if file.name == CURVE_FILE), save_dir)
        _, *named = _told_apart([self._own, *self._entries])
        self.curves = {
            each.method: each.curve for each in named if each.curve and not each.is_human
        }

    def check(self, result: Result) -> None:
        """Refuse a result that may not share a plot with them."""
        of_one_set([replace(self._own, result=result), *self._entries], self._same_protocol)
