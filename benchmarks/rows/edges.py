"""eval_bsds.py on real maps: against pyEdgeEval, and against the clock."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import inputs
from benchmarks.bench import Bench, Row
from benchmarks.records import Check, Cost, Goal, Line
from ppseg_repro.io.images import write_image
from ppseg_repro.io.score_maps import read_score_map
from ppseg_repro.metrics.edges import suppress_non_maxima

PEER = Goal("`eval_bsds.py` against pyEdgeEval", "×", at_least=2000)
WHOLE = Goal("`eval_bsds.py` on 200 maps", " s", at_most=6)
NMS = Goal("Time that NMS adds to 200 maps", " s", at_most=1)
CEVAL = Goal("`eval_bsds.py --protocol ceval` on 200 maps", " s", at_most=30)
COMPILATION = Goal("Compilation in the first run of `eval_bsds.py`", " s", at_most=15)
METHOD = """\
The whole command, with 99 thresholds, writing all its files. The maps are those of CED (Wang et
al., thinned) and PiDiNet (Su et al., raw) for BSDS500's test set; their scores are compared with
MATLAB's. Times without a peer are the median of three runs. The time of NMS is the difference
from the same maps thinned beforehand; that of compilation, the difference between an empty cache
and a full one.

pyEdgeEval is run on a sample: CED maps at evenly spaced ranks of their number of edge pixels
(`--edge_sample`), in as many processes as we have threads. The maps' times, without start-up, are
summed, shared evenly among the cores and scaled up to 200 maps, while ours really scores the sample
repeated to 200. Its matcher, like MATLAB's, is randomised, so the scores are only close."""

MAPS = 200
CED = "edges/ced/nms"
PIDINET = "edges/pidinet/raw"


def truth_of(edge_map: Path) -> Path:
    return inputs.data("BSDS500/data/groundTruth/test") / f"{edge_map.stem}.mat"


def job(bench: Bench, maps: Sequence[Path], count: int, truths: Sequence[Path] = ()) -> list[Any]:
    """The arguments that score `count` maps. By default the truth is BSDS500's of the same name."""
    predictions = inputs.link(maps, count, bench.folder())
    truth = inputs.link(truths or [truth_of(path) for path in maps], count, bench.folder())
    return ["--pred", predictions, "--gt", truth]


def real_maps(name: str) -> list[Path]:
    return inputs.files(inputs.reference(name))


def write_levels(path: Path, edge_map: Any) -> Path:
    write_image(path, np.round(edge_map * 255).astype(np.uint8))
    return path


def warm_up(bench: Bench) -> None:
    bench.scores("eval_bsds", *job(bench, real_maps(PIDINET), 1))
    bench.scores("eval_bsds", *job(bench, real_maps(CED), 1), "--no_nms")


def _median_run(bench: Bench, *arguments: object) -> tuple[Cost, dict[str, Any]]:
    return bench.medians(partial(bench.scores, "eval_bsds", *arguments))[0]


def _against_matlab(bench: Bench, scores: dict[str, Any], result_file: str) -> tuple[Check, ...]:
    if bench.smoke:
        return ()
    ods, _, _, ois, ap = np.loadtxt(inputs.reference(result_file))[-5:]
    return (Check.of_scores(scores, {"ods": ods, "ois": ois, "ap": ap}, 3e-4),)


def thinned_maps(bench: Bench) -> list[Line]:
    count = 4 if bench.smoke else MAPS
    cost, scores = _median_run(bench, *job(bench, real_maps(CED), count), "--no_nms")
    checks = _against_matlab(bench, scores, "edges/ced/eval-0.0075/eval_bdry.txt")
    return [Line(WHOLE, "CED, thinned", cost.seconds, cost, checks=checks)]


def raw_maps(bench: Bench) -> list[Line]:
    raw = real_maps(PIDINET)[: 4 if bench.smoke else MAPS]
    folder = bench.folder()
    thin = [
        write_levels(folder / path.name, suppress_non_maxima(read_score_map(path))) for path in raw
    ]
    cost, scores = _median_run(bench, *job(bench, raw, len(raw)))
    without, _ = _median_run(bench, *job(bench, thin, len(raw)), "--no_nms")
    checks = _against_matlab(bench, scores, "edges/pidinet/PiDiNet_bdry.txt")
    return [
        Line(WHOLE, "PiDiNet, with NMS", cost.seconds, cost, checks=checks),
        Line(NMS, "PiDiNet", cost.seconds - without.seconds, cost),
    ]


def thick_maps(bench: Bench) -> list[Line]:
    arguments = job(bench, real_maps(PIDINET), 4 if bench.smoke else MAPS)
    cost, _ = bench.scores("eval_bsds", *arguments, "--protocol", "ceval")
    return [Line(CEVAL, "PiDiNet, one run", cost.seconds, cost)]


def compilation(bench: Bench) -> list[Line]:
    arguments = job(bench, real_maps(PIDINET), 1)
    cache = {"NUMBA_CACHE_DIR": str(bench.folder())}
    score = partial(bench.scores, "eval_bsds", *arguments, variables=cache)
    (first, _), (second, _) = score(), score()
    return [Line(COMPILATION, "One map, with NMS", first.seconds - second.seconds, first)]


def against_peer(bench: Bench) -> list[Line]:
    by_size = sorted(real_maps(CED), key=lambda path: np.count_nonzero(read_score_map(path)))
    size = min(bench.edge_sample, MAPS)
    sample = [by_size[int((part + 0.5) * MAPS / size)] for part in range(size)]
    # A whole number of rounds leaves the pooled scores as the sample's own.
    count, thresholds = (size, 2) if bench.smoke else (MAPS // size * size, 99)
    flags = ["--no_nms", "--workers", bench.threads, "--thresholds", thresholds]
    ours, scores = bench.scores("eval_bsds", *job(bench, sample, count), *flags)
    pairs = [(path, truth_of(path)) for path in reversed(sample)]  # The slowest start first.
    run = replace(bench, threads=1).peer(
        "edge_scores", pairs=pairs, thresholds=thresholds, processes=bench.threads
    )
    peer = Cost(run.report["seconds"] / bench.threads * count / size, run.cost.peak_mb)
    check = Check.of_scores(scores, run.report["scores"], 2e-3)
    names = ", ".join(path.stem for path in sample)
    return [Line.speed_up(PEER, f"{count} maps; the sample is {size} ({names})", ours, peer, check)]


CASES = {
    "peer": against_peer,
    "thinned": thinned_maps,
    "raw": raw_maps,
    "ceval": thick_maps,
    "compilation": compilation,
}
ROW = Row("Edge benchmark", METHOD, CASES, warm_up)
