"""Writes a result as the MATLAB benchmark's text files."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ppseg_repro.io.atomic import write_text
from ppseg_repro.metrics.base import Result
from ppseg_repro.metrics.edges.scores import Point, curve_of, f_measure

CURVE_FILE = "eval_bdry_thr.txt"
_SUMMARY_COLUMNS = "ods_threshold ods_recall ods_precision ods ois_recall ois_precision ois ap"


def write_matlab_files(result: Result, best: Sequence[Point], folder: Path) -> None:
    """`best` is each image's best point."""
    thresholds, precision, recall = curve_of(result.counts.sum(axis=0))
    for name, counts in zip(result.names, result.counts, strict=True):
        rows = zip(thresholds.tolist(), *counts.T.tolist(), strict=True)
        _write_rows(folder / f"{name}_ev1.txt", rows, "%10g" + " %10d" * 4)
    numbered = [(number, *point) for number, point in enumerate(best, start=1)]
    _write_rows(folder / "eval_bdry_img.txt", numbered, "%10d" + " %10g" * 4)
    pooled = zip(thresholds, recall, precision, f_measure(recall, precision), strict=True)
    _write_rows(folder / CURVE_FILE, pooled, "%10g" + " %10g" * 3)
    summary = [result.scores[column] for column in _SUMMARY_COLUMNS.split()]
    _write_rows(folder / "eval_bdry.txt", [summary], "%10g" + " %10g" * 7)


def _write_rows(path: Path, rows: Iterable[Sequence[float]], layout: str) -> None:
    write_text(path, "".join(layout % tuple(row) + "\n" for row in rows))
