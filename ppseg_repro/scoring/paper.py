"""A paper's table and plots, from saved results. Nothing is scored again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ppseg_repro.errors import UserError
from ppseg_repro.io.ownership import Recogniser, refuse_foreign
from ppseg_repro.io.yaml_files import refuse_unknown
from ppseg_repro.metrics.base import Curve, lower_is_better
from ppseg_repro.metrics.edges.scores import best_point
from ppseg_repro.metrics.saliency_cuts import BETA_SQUARED, f_measure
from ppseg_repro.reports.curves import PLOT_FORMATS, is_plot, plot_f_curves, plot_pr_curves
from ppseg_repro.reports.score_table import TABLE_FORMATS, Column, ScoreTable, is_table
from ppseg_repro.reports.tables import score_title
from ppseg_repro.scoring.entries import Entry, by_set, of_one_set, read_entries

BSDS500_TEST = {"truth_pixels": 3_059_750, "max_dist": 0.0075, "thinning": True}
BSDS500_HUMAN = 0.7240, 0.9014
"""Recall and precision on that truth, as `eval_bsds --human` gives them. A test holds that."""

_USUAL_SCORES = {
    "EdgeScorer": ("ods", "ois", "ap"),
    "RegionScorer": ("covering_ods", "pri_ods", "vi_ods"),
    "MaskScorer": ("f1", "iou"),
    "VolumeScorer": ("image_mean_dice", "image_mean_hd95"),
    "SaliencyScorer": ("max_f", "mae", "s_measure"),
}


def write_table(
    results: Sequence[str | Path],
    output: str | Path,
    keys: Sequence[str] = (),
    digits: int = 3,
    same_protocol: bool = False,
    overwrite: bool = False,
) -> ScoreTable:
    """Write methods by sets, as `.md`, `.tex` or `.csv`.

    Args:
        results: Result folders, folders of those, or MATLAB's curve files; `NAME=path` names one.
        output: The file.
        keys: The scores, as `metrics.json` names them. By default, each task's usual ones.
        digits: The decimals shown.
        same_protocol: Take MATLAB's files to be of the first result's set and protocol.
        overwrite: Replace a file that this function did not write.
    """
    output = checked_output(output, TABLE_FORMATS, is_table, "table", overwrite)
    if not 1 <= digits <= 6:
        raise UserError(f"--digits must be from 1 to 6, not {digits}.")
    sets = by_set(read_entries(results), same_protocol)
    entries = [entry for group in sets.values() for entry in group]
    known = [
        key for each in entries for key, value in each.scores.items() if isinstance(value, float)
    ]
    refuse_unknown(keys, dict.fromkeys(known), "a score of these results")
    columns = []
    for name, group in sets.items():
        for key in keys or _USUAL_SCORES.get(group[0].metric, [*group[0].scores][:1]):
            if values := {_label(each): each.scores[key] for each in group if key in each.scores}:
                columns.append(Column(name, score_title(key), lower_is_better(key), values))
    notes = [
        f"{name}: protocol {'; '.join(protocols)}."
        for name, group in sets.items()
        if (
            protocols := dict.fromkeys(
                each.result.protocol["name"]
                for each in group
                if each.result and "name" in each.result.protocol
            )
        )
    ]
    humans = [_label(each) for each in entries if each.is_human]
    table = ScoreTable([*dict.fromkeys(map(_label, entries))], columns, notes, humans, digits)
    table.write(output)
    return table


def write_plot(
    results: Sequence[str | Path],
    output: str | Path,
    curve: Literal["pr", "f"] = "pr",
    same_protocol: bool = False,
    overwrite: bool = False,
) -> None:
    """Draw the results of one set as `.pdf`, `.svg` or `.png`. See `write_table`.

    `curve` is precision against recall, or F against the threshold.
    """
    output = checked_output(output, PLOT_FORMATS, is_plot, "plot", overwrite)
    refuse_unknown([curve], ("pr", "f"), "a kind of curve")
    entries = of_one_set(read_entries(results), same_protocol)
    beta_squared = BETA_SQUARED if entries[0].metric == "SaliencyScorer" else 1
    scored = sorted(((_best_f(each), each) for each in entries), key=lambda pair: -pair[0])
    curves = {
        f"[F={f:.3f}] {_label(each)}": _curve(each) for f, each in scored if not each.is_human
    }
    if curve == "f":
        plot_f_curves(curves, [output], beta_squared)
        return
    humans = [
        (each.scores["ods_recall"], each.scores["ods_precision"])
        for each in entries
        if each.is_human
    ]
    protocols = (each.result.protocol for each in entries if each.result)
    if any(BSDS500_TEST.items() <= each.items() for each in protocols):
        humans.append(BSDS500_HUMAN)
    plot_pr_curves(curves, [output], beta_squared, next(iter(humans), None))


def checked_output(
    output: str | Path, formats: Sequence[str], is_ours: Recogniser, job: str, overwrite: bool
) -> Path:
    """The path, if it has one of the formats and holds nothing of the user's."""
    path = Path(output)
    if path.suffix.lower().removeprefix(".") not in formats or path.is_dir():
        raise UserError(f"{path} must be a file whose name ends in .{', .'.join(formats)}.")
    if not overwrite:
        refuse_foreign([path], is_ours, job, "--output, or pass --overwrite")
    return path


def _label(entry: Entry) -> str:
    maps = entry.result and entry.result.protocol.get("best_of")
    return f"{entry.method} (best of {maps})" if maps else entry.method


def _curve(entry: Entry) -> Curve:
    if entry.curve is None:
        raise UserError(f"{entry.path} has no curve: only edges, saliency and two-class masks do.")
    return entry.curve


def _best_f(entry: Entry) -> float:
    curve = _curve(entry)
    if entry.metric == "SaliencyScorer":
        return float(f_measure(curve.precision, curve.recall).max())
    return best_point(curve).f
