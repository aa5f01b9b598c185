"""The folder of files that scoring leaves."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import staged
from ppseg_repro.io.folders import COUNTS_FILE
from ppseg_repro.io.ownership import recognises, refuse_foreign
from ppseg_repro.io.yaml_files import refuse_unknown
from ppseg_repro.metrics.base import Curve, Result
from ppseg_repro.reports.curves import PLOT_FORMATS, plot_chart, plot_pr_curves
from ppseg_repro.reports.tables import PER_IMAGE_FILE, write_columns
from ppseg_repro.reports.worst_cases import WORST_FOLDER, is_error_picture
from ppseg_repro.scoring.results import METRICS_FILE, save_result

MAX_WORST = 99
_JOB = "a run of this scoring"
_VERSION_1_NAMES = re.compile(r"per_image\.csv|(pr|roc)_curve\.png|eval_bdry(_thr|_img)?\.txt")


@dataclass(frozen=True)
class Output:
    """Where scores are saved, and with which pictures.

    It replaces only an earlier result of the same kind, and only once the new one is whole.
    """

    folder: Path
    worst: int = 5
    """How many of the worst cases get a picture."""
    plot_formats: Sequence[str] = ("png",)
    """Any of png, pdf and svg."""
    label: str = "this run"
    """The name of an edge result's curve."""
    overlays: Mapping[str, Curve] = field(default_factory=dict)
    """Other curves for an edge result's plot."""
    overwrite: bool = False
    """Whether another model's scores may be replaced."""
    names: Mapping[str, str] = field(default_factory=dict)
    """Entries for the protocol's `prediction`, such as the `method` and `dataset` for tables."""
    accepts: Callable[[Result], None] | None = None
    """Raises if a result may not be saved, as beside `overlays` of another protocol."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", Path(self.folder))
        refuse_unknown(self.plot_formats, PLOT_FORMATS, "a format for plots")
        if not 0 <= self.worst <= MAX_WORST:
            raise UserError(f"--worst must be from 0 to {MAX_WORST}.")

    def check(self, metric: str, prediction: Mapping[str, Any]) -> None:
        """Find out before scoring whether the folder is another job's.

        `prediction` says how the maps were made, as a result's protocol does.
        """
        own = self._own_files()
        refuse_foreign(
            [self.folder / COUNTS_FILE, self.folder / PER_IMAGE_FILE], own.__contains__, _JOB
        )
        refuse_foreign([self.folder / METRICS_FILE], _is_summary, _JOB)
        if self.overwrite or not (self.folder / METRICS_FILE).exists():
            return
        earlier = json.loads((self.folder / METRICS_FILE).read_bytes())
        made = earlier["protocol"].get("prediction", {})
        if earlier["metric"] != metric or not _is_same_model(made, prediction):
            whose = made.get("weights", {}).get("path") or made.get("config") or "other maps"
            raise UserError(
                f"{self.folder} holds the {earlier['metric']} scores of {whose}. "
                "Choose another --save_dir, or replace them with --overwrite."
            )

    def save(self, result: Result, extras: Sequence[Callable[[Path], None]] = ()) -> None:
        """Write the scores, tables and plots. Each of `extras` adds files to a folder."""
        self.check(result.metric, result.protocol.get("prediction", {}))
        if self.accepts:
            self.accepts(result)
        earlier = self._own_files()
        with staged(self.folder) as staging:
            for write in extras:
                write(staging)
            self._write_tables_and_plots(result, staging)
            files = [path.relative_to(staging) for path in staging.rglob("*") if path.is_file()]
            names = sorted({path.as_posix() for path in files} - {COUNTS_FILE, METRICS_FILE})
            save_result(result, staging, names)
            refuse_foreign((self.folder / name for name in names), earlier.__contains__, _JOB)
            kept = {self.folder / name for name in (*names, COUNTS_FILE)}
            for stale in earlier - kept:
                stale.unlink()
            # The list of files moves first, so that a kill leaves none unclaimed.
            for name in (COUNTS_FILE, *names, METRICS_FILE):
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).replace(self.folder / name)

    def _write_tables_and_plots(self, result: Result, folder: Path) -> None:
        def plots(stem: str) -> list[Path]:
            return [folder / f"{stem}.{suffix}" for suffix in self.plot_formats]

        if result.per_image:
            write_columns(folder / PER_IMAGE_FILE, {"name": result.names, **result.per_image})
        for stem, chart in result.charts.items() if self.plot_formats else ():
            plot_chart(chart, plots(stem))
        if result.metric == "RegionScorer":
            from ppseg_repro.scoring import matlab_files  # It brings Numba.

            matlab_files.write_region_files(result, folder)
        if result.metric == "EdgeScorer" and result.curve:
            from ppseg_repro.scoring import matlab_files  # It brings Numba.

            matlab_files.write_matlab_files(result, folder)
            if self.plot_formats and not result.protocol.get("human"):
                curves = matlab_files.ranked({**self.overlays, self.label: result.curve})
                plot_pr_curves(curves, plots("pr_curve"))

    def _own_files(self) -> set[Path]:
        """What an earlier result left here, as its counts list it."""
        counts = self.folder / COUNTS_FILE
        if not recognises(lambda path: bool(_listed_files(path)), counts):
            return set()
        listed = {
            self.folder / name for name in _listed_files(counts) if ".." not in Path(name).parts
        }
        return {path for path in listed if path.is_relative_to(self.folder) and path.is_file()}


def _listed_files(counts: Path) -> list[str]:
    with np.load(counts) as arrays:
        names, _ = arrays["names"].tolist(), arrays["counts"]
        if "files" in arrays:
            return [COUNTS_FILE, *arrays["files"].tolist()]
    # A result may be stored without the list; its files then have their fixed names.
    folder = counts.parent
    fixed = [path.name for path in folder.iterdir() if _VERSION_1_NAMES.fullmatch(path.name)]
    pictures = (folder / WORST_FOLDER).glob("[0-9][0-9]_*.png")
    worst = [
        f"{WORST_FOLDER}/{path.name}" for path in pictures if recognises(is_error_picture, path)
    ]
    return [COUNTS_FILE, *fixed, *worst, *(f"{name}_ev1.txt" for name in names)]


def _is_summary(path: Path) -> bool:
    return {"format_version", "metric", "protocol"} <= set(json.loads(path.read_bytes()))


def _is_same_model(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Maps from files are all one job. A model is itself, or what has since replaced it."""
    if "config" not in earlier or "config" not in now:
        return ("config" in earlier) == ("config" in now)
    before, weights = earlier.get("weights", {}), now["weights"]
    return any(before.get(key) == value for key, value in weights.items())
