"""A study's records, read back for the results page and the model cards."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from ppseg_repro.errors import UserError
from ppseg_repro.metrics.base import Result
from ppseg_repro.reports.tables import score_title
from ppseg_repro.scoring.results import load_result
from ppseg_repro.studies.files import TEST, Figure, Study, read_record


@dataclass(frozen=True)
class Run:
    """One finished arm and seed."""

    folder: Path
    record: dict[str, Any]

    def result(self, scoring: str = TEST) -> Result:
        """Its scores on the test set."""
        return load_result(self.folder / scoring)

    def score(self, figure: Figure) -> float:
        """The one score that a row of the table names."""
        scores: Any = self.result(figure.scoring).scores
        try:
            return float(reduce(lambda inner, key: inner[key], figure.score.split("."), scores))
        except (KeyError, TypeError):
            raise UserError(f"{self.folder / figure.scoring} has no '{figure.score}'.") from None

    @property
    def notes(self) -> list[str]:
        """How its data differed from the original."""
        training = self.record["training"] or {"notes": []}
        return [*dict.fromkeys(training["notes"] + self.result().protocol["prediction"]["notes"])]


def finished_runs(study: Study, arm: str, results_dir: Path) -> list[Run]:
    """An arm's recorded runs, in the order of the seeds."""
    folders = [study.run_folder(results_dir, arm, seed) for seed in study.seeds]
    return [Run(folder, record) for folder in folders if (record := read_record(folder))]


def score_name(figure: Figure) -> str:
    """Such as "AUC, whole image" or "ODS, multi scale"."""
    *places, key = figure.score.split(".")
    details = places[-1:] + [figure.scoring] * (figure.scoring != TEST)
    return ", ".join([score_title(key), *details]).replace("_", " ")
