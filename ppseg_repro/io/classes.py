"""What a user's labels mean: which values, colours or annotations are which class."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import some_of

IGNORE_INDEX = 255
BACKGROUND, IGNORE, REST = "background", "ignore", "rest"
BLACK = "#000000"

Value = int | str
"""What a label file holds at a pixel: a number, a colour as #rrggbb, or an annotation's name."""
Declaration = Mapping[str, Any] | Sequence[str]
"""`{background: 0, leaf: [1, 2], ignore: 255}`, or just the classes' names in order."""

_RANGE = re.compile(r"(-?\d+)\s*(?:-|–|\.\.)\s*(\d+)")
_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")
_MOST_SUGGESTED = 40
_FEW_INSTANCES = 8


class UnclearLabels(UserError):
    """A label file that could mean more than one thing, so its set needs a declaration."""


@dataclass(frozen=True)
class Classes:
    """Named classes, the background first, and the values that stand for each."""

    names: tuple[str, ...]
    indices: Mapping[Value, int]
    """Empty if the classes are only named."""
    ranges: tuple[tuple[range, int], ...] = ()

    @classmethod
    def parse(cls, declaration: Declaration) -> "Classes":
        """Check a config's `classes`, or the value of `--classes`."""
        if isinstance(declaration, Mapping):
            classes = cls._of_values({str(name): value for name, value in declaration.items()})
        elif isinstance(declaration, list | tuple):
            classes = cls(tuple(map(str, declaration)), {})
        else:
            raise UserError(
                f"classes is {declaration!r}. Write it as {{background: 0, leaf: 1, ignore: 255}}."
            )
        if not 2 <= len(set(classes.names)) == len(classes.names) <= IGNORE_INDEX:
            raise UserError(
                f"classes needs 2 to {IGNORE_INDEX} different names, the background included."
            )
        return classes

    @classmethod
    def _of_values(cls, declaration: dict[str, Any]) -> "Classes":
        names = (BACKGROUND, *(name for name in declaration if name not in (BACKGROUND, IGNORE)))
        indices: dict[Value, int] = {}
        ranges: list[tuple[range, int]] = []
        for name, values in declaration.items():
            index = IGNORE_INDEX if name == IGNORE else names.index(name)
            for value in map(_checked, values if isinstance(values, list) else [values]):
                if indices.setdefault(value, index) != index:
                    raise UserError(f"classes gives {value} to {name} and to another class.")
                if span := _RANGE.fullmatch(str(value)):
                    low, high = int(span[1]), int(span[2])
                    if any(low < other.stop and other.start <= high for other, _ in ranges):
                        raise UserError(f"In classes, the range {value} overlaps another.")
                    ranges.append((range(low, high + 1), index))
        classes = cls(names, indices, tuple(ranges))
        if BACKGROUND not in declaration and classes._listed([0, BLACK]) is None:
            indices.update({0: 0, BLACK: 0})
        return classes

    def index_of(self, *spellings: Value) -> int | None:
        """The class of a pixel, which may go by a number and by a colour. None if it has none."""
        index = self._listed(spellings)
        return self.indices.get(REST) if index is None else index

    def _listed(self, spellings: Sequence[Value]) -> int | None:
        numbers = [each for each in spellings if isinstance(each, int)]
        found = [self.indices[each] for each in spellings if each in self.indices]
        found += [index for span, index in self.ranges if any(each in span for each in numbers)]
        return found[0] if found else None


def _checked(value: Any) -> Value:
    if type(value) not in (int, str):
        raise UserError(
            f"classes holds {value!r}. Give numbers, ranges such as 1-200, annotations' names, "
            "or colours in quotes such as '#ff0000'."
        )
    if isinstance(value, str) and re.fullmatch(r"-?\d+", value):
        return int(value)
    return value.lower() if _COLOUR.fullmatch(str(value)) else value


def listed(values: Iterable[Value]) -> str:
    """Values for a message."""
    ordered = _ordered(values)
    if len(ordered) > 12 and isinstance(ordered[-1], int):
        return f"{len(ordered)} values from {ordered[0]} to {ordered[-1]}"
    return f"the value{'s' * (len(ordered) > 1)} {some_of(ordered, 12)}"


def advice(pixels: Counter[Value], one_class: bool) -> str:
    """Say what a set holds, with a declaration to paste. `pixels` counts each value."""
    text = yaml.safe_dump(
        _suggestion(pixels, one_class),
        default_flow_style=True,
        sort_keys=False,
        allow_unicode=True,
        width=10**6,
    ).strip()
    return (
        f"The set holds {listed(pixels)}. Say what they mean, correcting this as needed:\n"
        f"  on the command line:  --classes {shlex.quote(text)}\n"
        f"  in a config, beside the data's paths:  classes: {text}"
    )


def _suggestion(pixels: Counter[Value], one_class: bool) -> dict[str, Any]:
    commonest = pixels.most_common(1)[0][0]
    ground = next((each for each in (0, BLACK) if each in pixels), commonest)
    others = _ordered(pixels.keys() - {ground})
    numbers = [each for each in others if isinstance(each, int) and each != IGNORE_INDEX]
    # Beside class numbers 255 is a void; beside greys such as 128 it is a class.
    has_void = IGNORE_INDEX in others and bool(numbers) and numbers[0] < 64
    declaration: dict[str, Any] = {BACKGROUND: ground}
    if has_void:
        others.remove(IGNORE_INDEX)
    if one_class or len(others) > _MOST_SUGGESTED:
        declaration["object"] = others if len(others) <= _FEW_INSTANCES else REST
    else:
        declaration |= {_name_for(value, place): value for place, value in enumerate(others, 1)}
    if has_void:
        declaration |= {BACKGROUND: [ground, IGNORE_INDEX]} if one_class else {IGNORE: IGNORE_INDEX}
    return declaration


def _name_for(value: Value, place: int) -> str:
    is_name = isinstance(value, str) and not _COLOUR.fullmatch(value)
    return str(value) if is_name and value != BACKGROUND else f"class_{place}"


def _ordered(values: Iterable[Value]) -> list[Value]:
    return sorted(values, key=lambda value: (isinstance(value, str), value))
