"""Tables for spreadsheets and for the terminal."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ppseg_repro.io.atomic import write_text

PER_IMAGE_FILE = "per_image.csv"

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_BYTE_ORDER_MARK = "\ufeff"


def write_columns(path: Path, columns: Mapping[str, Iterable[Any]]) -> None:
    """Write a CSV file in which names stay text and undefined scores are empty."""
    text = io.StringIO()
    rows = ([_cell(value) for value in row] for row in zip(*columns.values(), strict=True))
    csv.writer(text).writerows([list(columns), *rows])
    content = text.getvalue()
    # Without the mark, Excel reads Chinese names in the system's code page.
    write_text(path, content if content.isascii() else _BYTE_ORDER_MARK + content)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.6f}"
    return value


def format_scores(rows: Mapping[str, Mapping[str, Any]], keys: Sequence[str]) -> str:
    """A line of scores for each row, under a heading."""
    indent = max(map(len, rows))
    widths = {key: max(len(key), 6) + 2 for key in keys}
    lines = [" " * indent + "".join(key.rjust(widths[key]) for key in keys)]
    for label, scores in rows.items():
        values = (scores.get(key, math.nan) for key in keys)
        cells = ("-" if math.isnan(value) else f"{value:.4f}" for value in values)
        lines.append(label.ljust(indent) + "".join(map(str.rjust, cells, widths.values())))
    return "\n".join(lines)


def format_mask_scores(scores: Mapping[str, Any]) -> str:
    """A `MaskScorer`'s scores: pooled, as a mean over images, and for each class."""
    keys = [key for key in ("f1", "iou", "accuracy", "ppv", "tpr", "tnr", "auc") if key in scores]
    has_view = "whole_image" in scores
    rows = {
        "pooled in view" if has_view else "pooled": scores,
        "mean over images": {key: scores[f"image_mean_{key}"] for key in keys},
        **({"pooled, whole image": scores["whole_image"]} if has_view else {}),
        **{f"class {name}": values for name, values in scores.get("classes", {}).items()},
    }
    return format_scores(rows, keys)
