"""The text files of the MATLAB benchmarks for boundaries and regions."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ppseg_repro.errors import UserError
from ppseg_repro.io.images import reading
from ppseg_repro.metrics.base import Curve, Result
from ppseg_repro.metrics.edges.protocol import even_thresholds
from ppseg_repro.metrics.edges.scores import best_point, curve_of
from ppseg_repro.metrics.ranking import f_measure
from ppseg_repro.metrics.registry import scorer_class

CURVE_FILE = "eval_bdry_thr.txt"
_SUMMARY_COLUMNS = "ods_threshold ods_recall ods_precision ods ois_recall ois_precision ois ap"


def write_matlab_files(result: Result, folder: Path) -> None:
    """Write an edge result as the benchmark's own scripts would."""
    assert result.curve is not None
    thresholds, precision, recall = result.curve
    best = [best_point(curve_of(counts, thresholds)) for counts in result.counts]
    for name, counts in zip(result.names, result.counts, strict=True):
        rows = zip(thresholds.tolist(), *counts.T.tolist(), strict=True)
        _write_rows(folder / f"{name}_ev1.txt", rows, "%10g" + " %10d" * 4)
    numbered = [(number, *point) for number, point in enumerate(best, start=1)]
    _write_rows(folder / "eval_bdry_img.txt", numbered, "%10d" + " %10g" * 4)
    pooled = zip(thresholds, recall, precision, f_measure(precision, recall), strict=True)
    _write_rows(folder / CURVE_FILE, pooled, "%10g" + " %10g" * 3)
    summary = [result.scores[column] for column in _SUMMARY_COLUMNS.split()]
    _write_rows(folder / "eval_bdry.txt", [summary], "%10g" + " %10g" * 7)


def write_region_files(result: Result, folder: Path) -> None:
    """The same for a result of `RegionScorer`."""
    count = result.counts.shape[1]
    levels = (
        even_thresholds(count) if result.protocol["levels"] == "thresholds" else range(1, count + 1)
    )
    curves = scorer_class(result.metric).curves(result.counts.mean(axis=0))
    images = (result.per_image[key] for key in ("threshold", "covering", "covering_precision"))
    tables: dict[str, list[Any]] = {
        "cover": [
            [result.scores[f"covering_{key}"] for key in ("threshold", "ods", "ois", "best")]
        ],
        "cover_th": list(zip(levels, curves["covering"], strict=True)),
        "cover_img": [(number, *row) for number, row in enumerate(zip(*images, strict=True), 1)],
        "RI_VOI": [
            [
                result.scores[f"{name}_{key}"]
                for name in ("pri", "vi")
                for key in ("threshold", "ods", "ois")
            ]
        ],
        "RI_VOI_thr": list(zip(levels, curves["pri"], curves["vi"], strict=True)),
    }
    for name, rows in tables.items():
        _write_rows(folder / f"eval_{name}.txt", rows, " ".join(["%10g"] * len(rows[0])))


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
    if (
        rows.ndim != 2
        or rows.shape[1] not in (3, 4)
        or not ((rows >= 0).all() and (rows[:, -3:] <= 1).all())
    ):
        raise UserError(wrong)
    thresholds = rows[:, 0] if rows.shape[1] == 4 else np.linspace(0, 1, len(rows) + 2)[1:-1]
    return Curve(thresholds, precision=rows[:, -2], recall=rows[:, -3])


def read_matlab_scores(curve_file: Path) -> dict[str, float]:
    """ODS, OIS and AP from the `*_bdry.txt` beside a curve; without that, the curve's own ODS."""
    summary = curve_file.with_name(curve_file.name.replace("_bdry_thr", "_bdry"))
    if summary == curve_file or not summary.is_file():
        return {"ods": best_point(read_matlab_curve(curve_file)).f}
    with reading(summary, "MATLAB's summary of an edge result"):
        values = [float(each) for each in summary.read_text("utf-8-sig").split()]
        ods, _, _, ois, ap = values[2:7] if len(values) == 7 else values[3:8]
    return {"ods": ods, "ois": ois, "ap": ap}


def ranked(curves: Mapping[str, Curve]) -> dict[str, Curve]:
    """The curves from the best down, each label led by its ODS."""
    scores = sorted(((best_point(curve).f, name) for name, curve in curves.items()), reverse=True)
    return {f"ODS {f:.3f}  {name}": curves[name] for f, name in scores}


def _write_rows(path: Path, rows: Iterable[Sequence[float]], layout: str) -> None:
    """Plainly, as the folder is hidden until it is whole."""
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes("".join(layout % tuple(row) + "\n" for row in rows).encode())
