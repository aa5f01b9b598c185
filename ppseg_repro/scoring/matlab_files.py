"""The text files of the MATLAB boundary benchmark."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import write_text
from ppseg_repro.io.ownership import refuse_saving_among
from ppseg_repro.metrics.base import Curve, Result
from ppseg_repro.metrics.edges.scores import best_point, curve_of, f_measure

CURVE_FILE = "eval_bdry_thr.txt"
_SUMMARY_COLUMNS = "ods_threshold ods_recall ods_precision ods ois_recall ois_precision ois ap"


def write_matlab_files(result: Result, folder: Path) -> None:
    """Write an edge result as the benchmark's own scripts would."""
    best = [best_point(curve_of(counts)) for counts in result.counts]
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


def read_matlab_curve(path: Path) -> Curve:
    """Read `eval_bdry_thr.txt`: rows of threshold, recall, precision and F.

    Published curves often drop the first column; they get evenly spaced thresholds.
    """
    wrong = f"{path}: not a curve, whose rows are [threshold] recall precision F, all in [0, 1]"
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
        rows = np.array([line.split() for line in lines if line.strip()], dtype=float)
    except ValueError as error:
        raise UserError(wrong) from error
    if rows.ndim != 2 or rows.shape[1] not in (3, 4) or not ((rows >= 0) & (rows <= 1)).all():
        raise UserError(wrong)
    thresholds = rows[:, 0] if rows.shape[1] == 4 else np.linspace(0, 1, len(rows) + 2)[1:-1]
    return Curve(thresholds, precision=rows[:, -2], recall=rows[:, -3])


def read_overlays(paths: Sequence[Path], own_label: str, save_dir: Path) -> dict[str, Curve]:
    """Each curve under its method's name, or under its path where that name is taken."""
    files = [path / CURVE_FILE if path.is_dir() else path for path in paths]
    refuse_saving_among((file for file in files if file.name == CURVE_FILE), save_dir)
    curves: dict[str, Curve] = {}
    for file in files:
        method = file.stem.removesuffix("_bdry_thr")
        label = file.absolute().parent.name if file.name == CURVE_FILE else method
        curves[str(file) if label in (own_label, *curves) else label] = read_matlab_curve(file)
    return curves


def ranked(curves: Mapping[str, Curve]) -> dict[str, Curve]:
    """The curves from the best down, each label led by its ODS."""
    scores = sorted(((best_point(curve).f, name) for name, curve in curves.items()), reverse=True)
    return {f"ODS {f:.3f}  {name}": curves[name] for f, name in scores}


def _write_rows(path: Path, rows: Iterable[Sequence[float]], layout: str) -> None:
    write_text(path, "".join(layout % tuple(row) + "\n" for row in rows))
