"""Methods by sets, as Markdown, LaTeX or CSV. Names stay text in each."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ppseg_repro.io.atomic import write_text
from ppseg_repro.reports import markdown
from ppseg_repro.reports.tables import write_rows

TABLE_FORMATS = ("md", "tex", "csv")

_MARK = "Written by ppseg-repro table."
_LATEX = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    # At a row's start these would be read as part of the line break before it.
    "[": "{[}",
    "*": "{*}",
}


class Column(NamedTuple):
    """One score on one set."""

    dataset: str
    score: str
    lower_is_better: bool
    values: dict[str, float]
    """By method. One that is not scored is left out."""


class ScoreTable(NamedTuple):
    """What a paper's table holds."""

    methods: Sequence[str]
    columns: Sequence[Column]
    notes: Sequence[str] = ()
    unranked: Sequence[str] = ()
    """Rows that take no place, such as the human score."""
    digits: int = 3

    def write(self, path: Path) -> None:
        """In the format of the path's suffix."""
        if path.suffix.lower() == ".csv":
            heading = ["Method", *(f"{each.dataset} {each.score}" for each in self.columns)]
            rows = (
                [name, *(each.values.get(name, math.nan) for each in self.columns)]
                for name in self.methods
            )
            write_rows(path, [heading, *rows])
        else:
            write_text(path, self.latex() if path.suffix.lower() == ".tex" else self.markdown())

    def markdown(self) -> str:
        """The best in bold, and the second in italics."""
        heading = [
            markdown.plain(f"{each.dataset} {each.score}") + " ↓" * each.lower_is_better
            for each in self.columns
        ]
        rows = self._rows(markdown.plain, ("**{}**", "*{}*"), "–")
        parts = [markdown.table(["Method", *heading], rows), *map(markdown.plain, self.notes)]
        return "\n\n".join([*parts, f"<!-- {_MARK} -->\n"])

    def latex(self) -> str:
        """A `tabular` for booktabs, with the best in bold and the second underlined."""
        spans, rules, first = [""], [], 2
        for dataset, columns in groupby(self.columns, lambda each: each.dataset):
            width = len(list(columns))
            spans.append(rf"\multicolumn{{{width}}}{{c}}{{{_latex(dataset)}}}")
            rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
            first += width
        heading = [
            _latex(each.score) + r" $\downarrow$" * each.lower_is_better for each in self.columns
        ]
        rows = self._rows(_latex, (r"\textbf{{{}}}", r"\underline{{{}}}"), "--")
        lines = [
            f"% {_MARK} It needs the package booktabs.",
            *(f"% {' '.join(note.split())}" for note in self.notes),
            rf"\begin{{tabular}}{{l{'c' * len(self.columns)}}}",
            r"\toprule",
            " & ".join(spans) + r" \\",
            " ".join(rules),
            " & ".join(["Method", *heading]) + r" \\",
            r"\midrule",
            *(" & ".join(row) + r" \\" for row in rows),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"

    def _rows(
        self, text: Callable[[str], str], places: tuple[str, str], blank: str
    ) -> list[list[str]]:
        columns = [self._cells(column, places, blank) for column in self.columns]
        return [[text(name), *cells] for name, *cells in zip(self.methods, *columns, strict=True)]

    def _cells(self, column: Column, places: tuple[str, str], blank: str) -> list[str]:
        """Places go by the printed digits, so equal figures are marked alike."""
        shown = {
            name: f"{value:.{self.digits}f}"
            for name, value in column.values.items()
            if not math.isnan(value)
        }
        ranked = {name: figure for name, figure in shown.items() if name not in self.unranked}
        best = sorted(set(ranked.values()), key=float, reverse=not column.lower_is_better)
        marks = dict(zip(best, places, strict=False)) if len(ranked) > 1 else {}
        return [
            marks.get(ranked.get(name, ""), "{}").format(shown.get(name, blank))
            for name in self.methods
        ]


def is_table(path: Path) -> bool:
    """Whether `ScoreTable` wrote this file."""
    text = path.read_text("utf-8-sig")
    if path.suffix.lower() != ".csv":
        return (
            _MARK in text
            and text.rstrip().endswith((f"{_MARK} -->", r"\end{tabular}"))
            and text[0] in "|%"
        )
    return text.startswith("Method,") and re.search(r",\d+\.\d{6}\b", text) is not None


def _latex(text: str) -> str:
    return "".join(_LATEX.get(letter, letter) for letter in " ".join(text.split())).replace(
        "--", "-{}-"
    )
