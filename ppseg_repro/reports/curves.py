"""Precision-recall plots, and the curve files of the MATLAB boundary benchmark."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.metrics.base import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINE_STYLES = ("-", "--", ":")
_LEAST_RECALL = 0.01
_COLOURS = 10  # Matplotlib's cycle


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


def plot_pr_curves(curves: Mapping[str, Curve], path: Path, iso_f: bool = True) -> None:
    """Draw each curve under its label. `iso_f` adds lines of equal F and marks each best F."""
    from matplotlib.figure import Figure  # Slow to import, and reading a curve does not need it.

    figure = Figure(figsize=(6, 6), dpi=130)
    axes = figure.add_axes((0.1, 0.09, 0.85, 0.87))
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Recall", ylabel="Precision")
    axes.set(xticks=np.linspace(0, 1, 11), yticks=np.linspace(0, 1, 11))
    axes.grid(color="0.93")
    if iso_f:
        _draw_iso_f_lines(axes)
    lines = []
    for index, curve in enumerate(curves.values()):
        # The precision of a handful of pixels is noise, and that of none is undefined.
        kept = curve.recall >= _LEAST_RECALL
        recall, precision = curve.recall[kept], curve.precision[kept]
        colour, style = f"C{index % _COLOURS}", _LINE_STYLES[index // _COLOURS % len(_LINE_STYLES)]
        lines += axes.plot(recall, precision, style, color=colour, linewidth=1.8, zorder=3)
        if iso_f and kept.any():
            best = np.argmax(recall * precision / (recall + precision))
            axes.plot(recall[best], precision[best], "o", color=colour, markersize=5, zorder=4)
    # Labels are file names: set afterwards, a leading _ does not hide one and $ is not mathtext.
    legend = axes.legend(lines, ["-"] * len(lines), loc="lower left", fontsize=9)
    for text, label in zip(legend.get_texts(), curves, strict=True):
        text.set(text=label, parse_math=False)
    with atomic_path(Path(path)) as temporary:
        figure.savefig(temporary)


def _draw_iso_f_lines(axes: "Axes") -> None:
    for f in np.arange(1, 10) / 10:
        lowest = f / (2 - f)
        recall = np.geomspace(lowest, 1, 100)
        axes.plot(recall, f * recall / (2 * recall - f), color="#a9d3a9", linewidth=0.7)
        axes.text(1.005, lowest, f"F {f:.1f}", color="#4c8c4c", fontsize=7, va="center")
