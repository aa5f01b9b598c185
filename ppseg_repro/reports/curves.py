"""Plots of curves, as PNG, PDF or SVG."""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.metrics.base import Array, Chart, Curve
from ppseg_repro.metrics.ranking import f_measure
from ppseg_repro.reports.fonts import lettering

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOT_FORMATS = ("png", "pdf", "svg")

_INCHES, _DPI = 6, 130
_LINE_STYLES = ("-", "--", ":")
_CREATOR = "ppseg-repro plot"
_LEAST_RECALL = 0.01
_COLOURS = 10  # Matplotlib's cycle


def plot_chart(chart: Chart, paths: Sequence[Path]) -> None:
    """Draw one curve with its marked point into each of `paths`."""
    axes = _unit_square(*chart.labels)
    axes.plot(chart.x, chart.y, linewidth=1.8, clip_on=False)
    axes.plot(*chart.dot, "o", color="C0", clip_on=False)
    axes.text(0.5, 1.01, chart.title, ha="center", va="bottom")
    _save(axes, paths)


def plot_pr_curves(
    curves: Mapping[str, Curve],
    paths: Sequence[Path],
    beta_squared: float = 1,
    human: tuple[float, float] | None = None,
) -> None:
    """Draw each curve under its label, with lines of equal F and a dot at each best F.

    `human` is the annotators' recall and precision.
    """
    axes = _unit_square("Recall", "Precision")
    _draw_iso_f_lines(axes, beta_squared)
    lines, labels, best = [], list(curves), []
    for index, curve in enumerate(curves.values()):
        # The precision of a handful of pixels is noise, and that of none is undefined.
        kept = curve.recall >= _LEAST_RECALL
        recall, precision = curve.recall[kept], curve.precision[kept]
        f = f_measure(precision, recall, beta_squared)
        lines.append(_draw_curve(axes, index, recall, precision, f))
        best.append(f.max(initial=0))
    if human:
        f = f_measure(human[1], human[0], beta_squared)
        place = sum(each > f for each in best)
        lines.insert(place, axes.plot(*human, "*", color="darkgreen", markersize=12, zorder=5)[0])
        labels.insert(place, f"[F={f:.3f}] Human")
    _add_legend(axes, lines, labels, "lower left")
    _save(axes, paths)


def plot_f_curves(curves: Mapping[str, Curve], paths: Sequence[Path], beta_squared: float) -> None:
    """Draw each curve's F against the threshold."""
    axes, lines = _unit_square("Threshold", "F-measure"), []
    for index, curve in enumerate(curves.values()):
        f = f_measure(curve.precision, curve.recall, beta_squared)
        lines.append(
            _draw_curve(axes, index, curve.thresholds / max(curve.thresholds.max(), 1), f, f)
        )
    _add_legend(axes, lines, curves, "lower center")
    _save(axes, paths)


def _draw_curve(axes: "Axes", index: int, x: Array, y: Array, f: Array) -> Any:
    colour, style = f"C{index % _COLOURS}", _LINE_STYLES[index // _COLOURS % len(_LINE_STYLES)]
    if len(f):
        axes.plot(x[f.argmax()], y[f.argmax()], "o", color=colour, markersize=5, zorder=4)
    return axes.plot(x, y, style, color=colour, linewidth=1.8, zorder=3)[0]


def plot_series(
    series: Mapping[str, Sequence[tuple[float, float]]],
    labels: tuple[str, str],
    paths: Sequence[Path],
) -> None:
    """Draw each line through its (count, score) points, with the counts on a log scale."""
    axes = _blank(*labels)
    lines = [axes.plot(*zip(*sorted(points), strict=True), "o-")[0] for points in series.values()]
    counts = sorted({count for points in series.values() for count, _ in points})
    axes.set_xscale("log")
    axes.set_xticks(counts, [f"{count:g}" for count in counts])
    axes.set_position((0.14, 0.09, 0.81, 0.87))
    axes.minorticks_off()
    _add_legend(axes, lines, series, "lower right")
    _save(axes, paths)


def _add_legend(axes: "Axes", lines: Sequence[Any], labels: Iterable[str], place: Any) -> None:
    from matplotlib.font_manager import FontProperties

    # Labels are file names: set afterwards, a leading _ does not hide one and $ is not mathtext.
    legend = axes.legend(lines, ["-"] * len(lines), loc=place, fontsize=9)
    for text, (label, font) in zip(legend.get_texts(), map(lettering, labels), strict=True):
        text.set(text=label, parse_math=False, fontproperties=FontProperties(fname=font, size=9))


def is_plot(path: Path) -> bool:
    """Whether this module drew the file."""
    if path.suffix.lower() != ".png":
        return _CREATOR.encode() in path.read_bytes()
    with Image.open(path) as picture:
        size, software = picture.size, picture.info.get("Software", "")
    return size == (_INCHES * _DPI,) * 2 and software.startswith("Matplotlib")


def _blank(x_label: str, y_label: str) -> "Axes":
    from matplotlib.figure import Figure  # Slow to import, and only saving needs it.

    axes = Figure(figsize=(_INCHES, _INCHES), dpi=_DPI).add_axes((0.1, 0.09, 0.85, 0.87))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(color="0.93")
    return axes


def _unit_square(x_label: str, y_label: str) -> "Axes":
    axes, ticks = _blank(x_label, y_label), np.linspace(0, 1, 11)
    axes.set(xlim=(0, 1), ylim=(0, 1), xticks=ticks, yticks=ticks)
    return axes


def _draw_iso_f_lines(axes: "Axes", beta_squared: float) -> None:
    for f in np.arange(1, 10) / 10:
        recall = np.geomspace(f * beta_squared / (1 + beta_squared - f), 1, 100)
        precision = f * recall / ((1 + beta_squared) * recall - beta_squared * f)
        axes.plot(recall, precision, color="#a9d3a9", linewidth=0.7)
        axes.text(1.005, precision[-1], f"F {f:.1f}", color="#4c8c4c", fontsize=7, va="center")


def _save(axes: "Axes", paths: Sequence[Path]) -> None:
    from matplotlib import rc_context

    # Text stays text, in the kind of font that publishers ask for, and equal plots are equal files.
    with rc_context({"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": _CREATOR}):
        for path in paths:
            date = {".pdf": "CreationDate", ".svg": "Date"}.get(path.suffix.lower())
            metadata = {"Creator": _CREATOR, date: None} if date else None
            drawn = io.BytesIO()  # A failed write would leave Matplotlib's PDF writer in error.
            axes.figure.savefig(drawn, format=path.suffix[1:], metadata=metadata)  # type: ignore[union-attr]
            with atomic_path(path) as temporary:
                temporary.write_bytes(drawn.getvalue())
