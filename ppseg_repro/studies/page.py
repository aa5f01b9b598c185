"""The results page, generated from the studies' records."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import write_text
from ppseg_repro.io.ownership import holding, refuse_foreign
from ppseg_repro.io.yaml_files import refuse_unknown
from ppseg_repro.metrics.base import Curve
from ppseg_repro.metrics.registry import SCORERS
from ppseg_repro.metrics.saliency_cuts import BETA_SQUARED
from ppseg_repro.paths import RESULTS
from ppseg_repro.reports.bootstrap import compare_results
from ppseg_repro.reports.curves import is_plot, plot_pr_curves, plot_series
from ppseg_repro.reports.markdown import plain, table
from ppseg_repro.studies.files import EXAMPLE, STUDIES, TEST, Claim, Figure, Study, read_study
from ppseg_repro.studies.records import Run, finished_runs, score_name

Runs = dict[str, list[Run]]

_METHOD = """\
`tools/reproduce.py` wrote this page from the runs' records. Every score is on the test set, from
half-precision weights as they would be shipped. The figures under "Article" and "Best published"
are quoted from their authors, whose splits and protocols may differ. Training times include
validation. Where wall time is above CPU time, the run shared its cores with other work."""


def check_page(page: Path) -> None:
    """Refuse to replace a page that is the user's own."""
    refuse_foreign([page], holding("wrote this page from the runs' records"), "reproduce", "--page")


def write_results_page(studies: Sequence[Study], results_dir: Path, page: Path) -> None:
    """Write `page`, and the plots that it shows into `results_dir`."""
    check_page(page)
    full = [study.at_full_budget() for study in studies]
    in_full = [study for study in full if any(_runs(study, results_dir).values())]
    parts = ["# Results", _METHOD]
    if not in_full:
        parts.append("**No article's own recipe has been run in full.** `--budget full` runs them.")
    for study in [*studies, *in_full]:
        parts += _section(study, results_dir, page)
    write_text(page, "\n\n".join(parts) + "\n")


def _runs(study: Study, results_dir: Path) -> Runs:
    return {arm: finished_runs(study, arm, results_dir) for arm in study.arms}


def _section(study: Study, results_dir: Path, page: Path) -> Iterator[str]:
    runs = _runs(study, results_dir)
    yield f"## {plain(study.title)}{' (the articles’ recipes, in full)' * study.is_full}"
    if study.summary:
        yield plain(study.summary)
    if missing := [
        plain(study.arms[arm].label) for arm in runs if len(runs[arm]) < len(study.seeds)
    ]:
        yield f"**Not yet run{' with every seed' * (len(study.seeds) > 1)}:** {'; '.join(missing)}."
    runs = {arm: found for arm, found in runs.items() if found}
    if not runs:
        return
    if claims := [claim for claim in study.claims if {claim.better, claim.than} <= set(runs)]:
        heading = ["Claim", "Difference", "95% over images", "95% over seeds", "At this budget"]
        yield table(heading, (_claim_row(study, claim, runs) for claim in claims))
    yield _scores_table(study, runs, results_dir)
    if trained := {arm: found for arm, found in runs.items() if found[0].record["training"]}:
        heading = ["Model", "Recipe", "Steps × batch", "Minutes: wall, CPU", "Ran on"]
        yield table(heading, (_training_row(study, arm, found) for arm, found in trained.items()))
    if notes := dict.fromkeys(note for found in runs.values() for note in found[0].notes):
        yield "Altered data:\n\n" + "\n".join(f"- {plain(note)}" for note in notes)
    if any(study.arms[arm].series for arm in runs):
        yield _picture(_plot_series(study, runs, results_dir), "Score by training photos", page)
        return
    yield " ".join(_picture(path, "PR curves", page) for path in _plots(study, runs, results_dir))
    yield "The first test photo, its truth and the prediction:"
    yield table(
        ["Model", "Example"],
        (
            [plain(study.arms[arm].label), _picture(found[0].folder / EXAMPLE, "example", page)]
            for arm, found in runs.items()
        ),
    )


def _claim_row(study: Study, claim: Claim, runs: Runs) -> list[str]:
    if runs[claim.better][0].result().metric not in SCORERS:
        import ppseg_repro.components  # noqa: F401  A scorer of the user's is registered with them.
    sides = ([run.result() for run in runs[arm]] for arm in (claim.better, claim.than))
    found = compare_results(next(sides), next(sides), claim.score)
    intervals = [
        "{:+.4f} to {:+.4f}".format(*each) if each else "one seed"
        for each in (found.interval, found.seed_interval)
    ]
    return [
        plain(f"{study.arms[claim.better].label} beats {study.arms[claim.than].label}"),
        f"{found.difference:+.4f} {score_name(Figure(found.key))}",
        *intervals,
        f"**{found.verdict}**: {found.reason}",
    ]


def _scores_table(study: Study, runs: Runs, results_dir: Path) -> str:
    rows = []
    for name, found in runs.items():
        arm = study.arms[name]
        for number, figure in enumerate(_figures(study, name, found)):
            scores = [run.score(figure) for run in found]
            mean, target = float(np.mean(scores)), figure.target
            rows.append(
                {
                    "Model": plain(arm.label) * (number == 0),
                    "Score": plain(score_name(figure)),
                    "Article": plain(figure.article or ""),
                    "This recipe" if figure.beside else "Measured": f"**{mean:.4f}**",
                    "Each seed": ", ".join(f"{each:.4f}" for each in scores) * (len(scores) > 1),
                    "Our record": _published(study, name, figure, results_dir),
                    "Our recipe": _beside(figure, study, results_dir),
                    "Target": f"{target}: {'met' if mean >= target else '**missed**'}"
                    if target
                    else "",
                    "Best published": plain(figure.best or ""),
                }
            )
    order = dict.fromkeys(key for keys in zip(*rows, strict=True) for key in keys)
    heading = [key for key in order if any(row.get(key) for row in rows)]
    return table(heading, ([row.get(key, "") for key in heading] for row in rows))


def _published(study: Study, arm: str, figure: Figure, results_dir: Path) -> str:
    """For a bundled study that the user has run again, the figure that came with the package."""
    is_rerun = study.folder.resolve() == STUDIES and results_dir.resolve() != RESULTS
    return _mean_score(finished_runs(study, arm, RESULTS), figure) if is_rerun else ""


def _beside(figure: Figure, study: Study, results_dir: Path) -> str:
    if not figure.beside:
        return ""
    name, _, arm = figure.beside.partition("/")
    sibling = study.folder / f"{name}.yml"
    other = read_study(sibling if sibling.is_file() else name)
    refuse_unknown([arm], other.arms, f"an arm of the study {name}")
    runs = finished_runs(other, arm, results_dir) or finished_runs(other, arm, RESULTS)
    return _mean_score(runs, figure)


def _mean_score(runs: list[Run], figure: Figure) -> str:
    return f"{np.mean([run.score(figure) for run in runs]):.4f}" if runs else ""


def _training_row(study: Study, name: str, runs: list[Run]) -> list[str]:
    arm, config = study.arms[name], runs[0].record["config"]
    minutes = (
        np.mean([run.record["training"][key] for run in runs]) / 60
        for key in ("seconds", "cpu_seconds")
    )
    kind = "the article's, in full" if study.is_full else "short budget"
    return [
        plain(arm.label),
        f"{plain(Path(arm.config).stem)} ({kind})",
        f"{config['iters']:,} × {config['batch_size']}",
        ", ".join(f"{each:.1f}" for each in minutes),
        plain("; ".join(runs[0].record["hardware"].values())),
    ]


def _plots(study: Study, runs: Runs, results_dir: Path) -> Iterator[Path]:
    """One plot for each kind of score and each set, of each arm's first seed."""
    plots: dict[tuple[str, str], tuple[str, dict[str, Curve]]] = {}
    for name, (run, *_) in runs.items():
        for scoring in (TEST, *study.arms[name].scorings):
            result = run.result(scoring)
            label = study.arms[name].label + f", {scoring.replace('_', ' ')}" * (scoring != TEST)
            if result.curve is not None:
                data = result.metric, result.protocol["prediction"]["data_sha256"]
                plots.setdefault(data, (name, {}))[1][label] = result.curve
    sets = Counter(metric for metric, _ in plots)
    for (metric, _), (arm, labelled) in plots.items():
        kind = metric.removesuffix("Scorer").lower() + f"_{arm}" * (sets[metric] > 1)
        path = results_dir / study.name / f"pr_{kind}.png"
        refuse_foreign([path], is_plot, "reproduce", "--results_dir")
        plot_pr_curves(labelled, [path], BETA_SQUARED if metric == "SaliencyScorer" else 1)
        yield path


def _plot_series(study: Study, runs: Runs, results_dir: Path) -> Path:
    lines: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for name, found in runs.items():
        if (series := study.arms[name].series) and (training := found[0].record["training"]):
            figure = _figures(study, name, found)[0]
            mean = float(np.mean([run.score(figure) for run in found]))
            lines[series].append((training["images"], mean))
    if not lines:
        raise UserError(f"{study.name}: the arms of a series must be trained models.")
    path = results_dir / study.name / "series.png"
    refuse_foreign([path], is_plot, "reproduce", "--results_dir")
    plot_series(lines, ("Labelled photos", score_name(figure)), [path])
    return path


def _figures(study: Study, arm: str, runs: list[Run]) -> list[Figure]:
    return study.arms[arm].figures or [Figure(next(iter(runs[0].result().scores)))]


def _picture(path: Path, text: str, page: Path) -> str:
    return f"![{text}]({quote(Path(os.path.relpath(path, page.parent)).as_posix())})"
