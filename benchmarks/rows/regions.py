"""eval_regions.py against the clock."""

from typing import Any

import numpy as np

from benchmarks import inputs
from benchmarks.bench import Bench, Row
from benchmarks.records import Check, Goal, Line

GOAL = Goal("`eval_regions.py` on 200 `ucm2` files", " s", at_most=10)
METHOD = """\
The whole command, with 99 thresholds, on the five `ucm2` files of the BSDS500 benchmark's
example, repeated. MATLAB's results for them are at five thresholds, so the scores are compared
in a run at five."""


def _job(bench: Bench, count: int) -> list[Any]:
    pred, gt = (
        inputs.link(
            inputs.files(inputs.reference(f"edges/bench/{name}"), [".mat"]), count, bench.folder()
        )
        for name in ("ucm2", "groundTruth")
    )
    return ["eval_regions", "--pred", pred, "--gt", gt]


def measure(bench: Bench) -> list[Line]:
    _, scores = bench.scores(*_job(bench, 5), "--thresholds", 5)
    cover, others = (
        np.loadtxt(inputs.reference(f"edges/bench/ucm2-regions-eval/eval_{name}.txt"))
        for name in ("cover", "RI_VOI")
    )
    check = Check.of_scores(
        scores, {"covering_ods": cover[1], "pri_ods": others[1], "vi_ods": others[4]}, 1e-5
    )
    count = 5 if bench.smoke else 200
    cost, _ = bench.scores(*_job(bench, count))
    return [Line(GOAL, f"{count} hierarchies of 481×321", cost.seconds, cost, checks=(check,))]


ROW = Row("Region measures", METHOD, {"ucm2": measure})
