"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def plain(text: object) -> str:
    """`text` on one line, with nothing in it read as markup."""
    return re.sub(r"([\\`*\[\]<>|$]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(str(text).split()))


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table of cells that are Markdown already."""
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows])
