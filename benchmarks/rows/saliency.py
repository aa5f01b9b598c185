"""eval_saliency.py against PySODMetrics."""

from functools import partial
from pathlib import Path

from benchmarks import inputs
from benchmarks.bench import Bench, Row
from benchmarks.records import Check, Goal, Line

GOAL = Goal("`eval_saliency.py` against PySODMetrics", "×", at_least=5)
METHOD = """\
Whole processes, start-up included, on the maps of DSS (Hou et al.) for SOD, repeated for the
larger job. PySODMetrics computes the F- and E-measures in all their forms, MAE, weighted F and
S-measure; it has no threads of its own. Its E-measure cuts with ≥ where MATLAB's and ours cut
with >, so that one is not compared. Ours also computes relaxed F and boundary IoU, and writes its
tables, plots and pictures of the worst cases."""


def _folders(bench: Bench, count: int) -> tuple[Path, Path]:
    maps = inputs.files(inputs.reference("saliency/DSS_on_SOD"))
    masks = [inputs.data("SOD/masks") / path.name for path in maps]
    return inputs.link(maps, count, bench.folder()), inputs.link(masks, count, bench.folder())


def warm_up(bench: Bench) -> None:
    maps, masks = _folders(bench, 2)
    bench.scores("eval_saliency", "--pred", maps, "--gt", masks)


def measure(count: int, bench: Bench) -> list[Line]:
    count = 5 if bench.smoke else count
    maps, masks = _folders(bench, count)
    pairs = list(zip(inputs.files(maps), inputs.files(masks), strict=True))
    (ours, scores), peer = bench.medians(
        partial(bench.scores, "eval_saliency", "--pred", maps, "--gt", masks),
        partial(bench.peer, "saliency_scores", pairs=pairs),
    )
    check = Check.of_scores(scores, peer.report, 1e-4)
    return [Line.speed_up(GOAL, f"{count:,} maps of 481×321", ours, peer.cost, check)]


CASES = {"small": partial(measure, 300), "large": partial(measure, 900)}
ROW = Row("Saliency measures", METHOD, CASES, warm_up)
