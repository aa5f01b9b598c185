"""Reads a set's label files as their task and their declaration mean them."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io import annotations
from ppseg_repro.io.classes import (
    BACKGROUND,
    IGNORE,
    IGNORE_INDEX,
    REST,
    Classes,
    Declaration,
    UnclearLabels,
    Value,
    advice,
    listed,
)
from ppseg_repro.io.edge_truth import read_edge_truth
from ppseg_repro.io.folders import IMAGE_SUFFIXES, Files, list_files
from ppseg_repro.io.masks import HALF, WHITE, read_greys, read_labels
from ppseg_repro.io.planes import ARRAY_SUFFIXES, StoredValues, is_jpeg, read_stored_values
from ppseg_repro.io.yaml_files import refuse_unknown
from ppseg_repro.log import note
from ppseg_repro.runtime import in_parallel

Task = Literal["masks", "edges", "saliency"]
TASKS = get_args(Task)
LABEL_SUFFIXES = (*IMAGE_SUFFIXES, *ARRAY_SUFFIXES)

_LABELME_NAMES = {"_background_": 0, "__ignore__": IGNORE_INDEX}
_SAME_PAINT = 48
"""How far one colour's channels may differ from file to file."""


def list_labels(folder: str | Path, apart_from: Collection[Path] = ()) -> Files:
    """The label files of a folder, or the images of a COCO file."""
    folder = Path(folder)
    is_json = folder.suffix.lower() == annotations.JSON and folder.is_file()
    if is_json and not annotations.is_labelme(folder):
        return annotations.list_coco_images(folder)
    drawn = {}
    with suppress(UserError):
        drawn = list_files(folder, [annotations.JSON], apart_from, quietly=True)
    # LabelMe saves its files among the photos, so there the images are not labels.
    drawn = {name: path for name, path in drawn.items() if annotations.is_labelme(path)}
    return drawn or list_files(folder, LABEL_SUFFIXES, apart_from)


class LabelReader:
    """How one set's label files are read.

    Without declared values it reads only what can mean one thing, in a file and across the files
    that it has read, and otherwise raises `UnclearLabels`. `settle` then looks at the whole set.
    """

    def __init__(
        self,
        task: Task = "masks",
        num_classes: int | None = None,
        classes: Declaration | None = None,
        ignore_255: bool = False,
    ) -> None:
        refuse_unknown([task], TASKS, "a task")
        self.task, self._ignore_255 = task, ignore_255
        self.classes = None if classes is None else Classes.parse(classes)
        declared = len(self.classes.names) if self.classes else None
        self.num_classes = (declared or 2) if num_classes is None else num_classes
        most = IGNORE_INDEX if task == "masks" else 2
        if type(self.num_classes) is not int or not 2 <= self.num_classes <= most:
            raise UserError(
                f"There are {self.num_classes!r} classes. That counts the background, so it is "
                f"2 to {IGNORE_INDEX} for masks, and 2 for edges and saliency."
            )
        if declared not in (None, self.num_classes):
            raise UserError(f"classes names {declared} classes, and num_classes is {num_classes}.")
        if self.classes and task != "masks" and IGNORE_INDEX in self.classes.indices.values():
            raise UserError(f"The {task} measures ignore no pixels. Give those to the background.")
        self.notes: list[str] = []
        self._first_paint: dict[None, tuple[Any, Path]] = {}

    @property
    def class_names(self) -> tuple[str, ...] | None:
        """As declared, or as the annotations read so far name their one class."""
        paint = self._first_paint.get(None, (None,))[0]
        drawn = (BACKGROUND, paint) if isinstance(paint, str) else None
        return self.classes.names if self.classes else drawn

    def target(self, path: Path) -> NDArray[Any]:
        """What training aims at: H×W uint8 class indices, or float32 shares in [0, 1]."""
        if self.task == "edges":
            return self.truth(path).mean(axis=0, dtype=np.float32)
        if self.task == "saliency":
            return self._greys(path) / np.float32(WHITE)
        return self.truth(path)

    def truth(self, path: Path) -> NDArray[Any]:
        """What a prediction is scored against: indices, booleans, or annotators' boundaries."""
        if self.task == "saliency":
            return self._greys(path) > HALF
        if self.task == "edges":
            if annotations.is_annotation(path):
                raise UserError(f"{path} holds shapes. Edges are read from images and .mat files.")
            return (self._indices(path) == 1)[None] if self._declares else read_edge_truth(path)
        if self._declares or annotations.is_annotation(path):
            return self._indices(path)
        if self.num_classes > 2:
            return read_labels(path, self.num_classes)
        if self._ignore_255:
            raise UnclearLabels(f"{path} has more than one value beside 0 and {IGNORE_INDEX}.")
        return (self._greys(path) >= HALF).view(np.uint8)

    def settle(self, paths: Sequence[Path]) -> None:
        """Read the whole set, and refuse it with a declaration to paste if it is unclear."""
        unclear = next(filter(None, in_parallel(self._unclear, paths)), None)
        if unclear is None:
            return
        files = [counts for counts in in_parallel(_count_values, paths) if counts]
        pixels = sum(files, Counter[Value]())
        if (foreground := self._paddleseg_foreground(files, pixels.keys())) is not None:
            name = self.classes.names[1] if self.classes else "foreground"
            self.classes = Classes.parse({BACKGROUND: 0, name: foreground, IGNORE: IGNORE_INDEX})
            self.notes.append(f"Masks are read as 0 and {foreground}, with 255 ignored.")
            return
        flag = "\nIf 255 only marks pixels to ignore, --ignore_255 says so too."
        hint = flag * (pixels.keys() == {0, 1, IGNORE_INDEX})
        found = advice(pixels, one_class=self.task != "masks") if pixels else ""
        raise UserError(f"{unclear} {found}{hint}")

    def settling[T](self, paths: Sequence[Path], work: Callable[[], T]) -> T:
        """Do `work`, which reads the set. Only if it proves unclear is it settled and done anew."""
        with suppress(UnclearLabels):
            return work()
        self.settle(paths)
        for each in self.notes:
            note(each)
        return work()

    @property
    def _declares(self) -> bool:
        return bool(self.classes and self.classes.indices)

    def _unclear(self, path: Path) -> UnclearLabels | None:
        try:
            self.truth(path)
        except UnclearLabels as error:
            return error
        except UserError:  # The file is refused by name when it is used.
            pass
        return None

    def _paddleseg_foreground(
        self, files: list[Counter[Value]], values: Collection[Value]
    ) -> Value | None:
        """The one class of a set in PaddleSeg's form, which is 0 and 1 with 255 ignored."""
        marks = set(values) - {0, IGNORE_INDEX}
        if self.task != "masks" or self.num_classes > 2 or self._declares or len(marks) > 1:
            return None
        if self._ignore_255:
            return min(marks, default=1)
        marked = [file for file in files if file.keys() - {0}]
        is_usual = 2 * sum(1 in file for file in marked) >= len(marked)
        return 1 if marks == {1} and 0 in values and is_usual else None

    def _greys(self, path: Path) -> NDArray[np.uint8]:
        if self._declares or annotations.is_annotation(path):
            return (self._indices(path) == 1) * np.uint8(WHITE)
        levels, paint = read_greys(path, graded=self.task == "saliency")
        self._hold_to_one_paint(paint, path)
        return levels

    def _hold_to_one_paint(self, paint: Any, path: Path) -> None:
        """Files that each show one class may still show different ones."""
        if paint is None:
            return
        first, other = self._first_paint.setdefault(None, (paint, path))  # Atomic among threads.
        both_colours = isinstance(first, tuple) and isinstance(paint, tuple)
        if (
            np.abs(np.subtract(first, paint)).max() > _SAME_PAINT
            if both_colours
            else first != paint
        ):
            raise UnclearLabels(f"{other} and {path} mark different things: {first} and {paint}.")

    def _indices(self, path: Path) -> NDArray[np.uint8]:
        codes, spellings = _stored_values(path)
        is_drawn = annotations.is_annotation(path)
        table = np.zeros(max(spellings) + 1, np.uint8)
        unknown = []
        for code, names in spellings.items():
            index = self._drawn_index(code, names, path) if is_drawn else self._index(names)
            table[code] = index or 0
            unknown += [names[0]] * (index is None)
        if unknown:
            raise UnclearLabels(f"{path} holds {listed(unknown)}, for which no class is declared.")
        has_rest = self.classes and REST in self.classes.indices
        if has_rest and not is_drawn and is_jpeg(path):
            raise UserError(f"{path} is a JPEG, whose noise `rest` would take in. Give ranges.")
        return table[codes]

    def _index(self, spellings: Sequence[Value]) -> int | None:
        return self.classes.index_of(*spellings) if self.classes else None

    def _drawn_index(self, code: int, spellings: Sequence[Value], path: Path) -> int | None:
        name = str(spellings[0])
        if code == 0 or name in _LABELME_NAMES:
            return _LABELME_NAMES.get(name, 0)
        if self._declares:
            return self._index(spellings)
        if self.classes and name in self.classes.names:
            return self.classes.names.index(name)
        if self.num_classes > 2:
            return None
        self._hold_to_one_paint(name, path)
        return 1


def _stored_values(path: Path) -> StoredValues:
    if not annotations.is_annotation(path):
        return read_stored_values(path)
    codes, names = annotations.read_drawing(path)
    spellings: dict[int, tuple[Value, ...]] = {
        code: (name, int(name)) if name.isdecimal() else (name,)
        for code, name in enumerate(names, 1)
    }
    return StoredValues(codes, {0: (0,), **spellings})


def _count_values(path: Path) -> Counter[Value]:
    with suppress(UserError):
        codes, spellings = _stored_values(path)
        pixels = np.bincount(codes.ravel(), minlength=max(spellings) + 1)
        values = {names[0]: max(int(pixels[code]), 1) for code, names in spellings.items()}
        return Counter({key: count for key, count in values.items() if key not in _LABELME_NAMES})
    return Counter()


def values_in(path: Path) -> list[Value]:
    """The different values in a label file, before they are given a meaning."""
    return list(_count_values(path))


def pixels_per_class(target: NDArray[Any], num_classes: int) -> NDArray[Any]:
    """Ignored pixels count for no class, and a soft label's in part for both."""
    if target.dtype == np.float32:
        foreground = target.sum(dtype=np.float64)
        return np.array([target.size - foreground, foreground])
    return np.bincount(target.ravel(), minlength=num_classes)[:num_classes]
