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


_TITLES = {
    **{
        key: key.upper()
        for key in (
            "ods",
            "ois",
            "ap",
            "r50",
            "mae",
            "auc",
            "ppv",
            "tpr",
            "tnr",
            "hd95",
            "pri",
            "vi",
            "f",
            "e",
            "f1",
        )
    },
    "iou": "IoU",
    "dice": "Dice",
    "cldice": "clDice",
    "s": "S",
    "relax": "relaxed",
}


def score_title(key: str) -> str:
    """A key of metrics.json as papers spell it: `max_f` is "max F"."""
    title = " ".join(_TITLES.get(word, word) for word in key.split("_"))
    return title.replace("S measure", "S-measure")


def write_columns(path: Path, columns: Mapping[str, Iterable[Any]]) -> None:
    """Write a CSV file in which names stay text and undefined scores are empty."""
    write_rows(path, [list(columns), *zip(*columns.values(), strict=True)])


def write_rows(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    """The same, by rows."""
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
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
    widths = {key: max(len(key), 6 + 3 * (key == "hd95")) + 2 for key in keys}
    lines = [" " * indent + "".join(key.rjust(widths[key]) for key in keys)]
    for label, scores in rows.items():
        values = (scores.get(key, math.nan) for key in keys)
        cells = ("-" if math.isnan(value) else f"{value:.4f}" for value in values)
        lines.append(label.ljust(indent) + "".join(map(str.rjust, cells, widths.values())))
    return "\n".join(lines)


def format_mask_scores(scores: Mapping[str, Any]) -> str:
    """A `MaskScorer`'s scores: pooled, as a mean over images, and for each class."""
    keys = [key for key in ("f1", "iou", "accuracy", "ppv", "tpr", "tnr", "auc") if key in scores]
    shapes = [key for key in ("hd95", "surface_dice", "cldice") if f"image_mean_{key}" in scores]
    keys = ["dice"] * ("image_mean_dice" in scores) + keys
    has_view = "whole_image" in scores
    rows = {
        "pooled in view" if has_view else "pooled": {**scores, "dice": math.nan},
        "mean over images": {key: scores[f"image_mean_{key}"] for key in keys + shapes},
        **({"pooled, whole image": scores["whole_image"]} if has_view else {}),
        **{
            f"class {name}": {key.removeprefix("image_mean_"): each for key, each in values.items()}
            for name, values in scores.get("classes", {}).items()
        },
    }
    return format_scores(rows, keys + shapes)
