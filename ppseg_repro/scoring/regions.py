"""Scores a folder of segmentations, as `eval_regions` does."""

from pathlib import Path

from ppseg_repro.io.score_maps import SCORE_MAP_SUFFIXES
from ppseg_repro.io.segmentations import read_partitions, read_segmentations
from ppseg_repro.metrics.base import Result, Truth
from ppseg_repro.metrics.regions import RegionScorer
from ppseg_repro.scoring.cases import Case, cases_of_truth, refuse_saving_among_cases, set_name
from ppseg_repro.scoring.output import Output
from ppseg_repro.scoring.run import Example, score


def score_regions(
    pred: str | Path,
    gt: str | Path,
    output: Output | None = None,
    *,
    thresholds: int = 99,
    subset: bool = False,
    workers: int | None = None,
) -> Result:
    """Covering, PRI and VI of a folder of `ucm2` files, `segs` files or label images.

    Args:
        pred: A folder, a file or a pattern.
        gt: The same for the truth: BSDS `.mat` files, or label images.
        output: Where to save. By default nothing is written.
        thresholds: At how many evenly spaced thresholds a `ucm2` is cut.
        subset: Pass over truth that has no prediction.
        workers: Threads. By default, one a core.
    """
    scorer = RegionScorer(thresholds)
    cases = cases_of_truth(Path(pred), Path(gt), SCORE_MAP_SUFFIXES, subset)
    refuse_saving_among_cases(cases, output)

    def load(case: Case) -> Example:
        truth, prediction = read_segmentations(case.truth).labels, read_partitions(case.prediction)
        scorer.check(prediction, truth, case.prediction, case.truth)
        return Example(case.name, prediction, Truth(truth))

    notes = {"dataset": set_name(gt)}
    return score(
        scorer, cases, output, load=load, prediction=notes, workers=workers, count=len(cases)
    )
