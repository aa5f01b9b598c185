"""Scores thinned edge maps with pyEdgeEval."""

import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from operator import itemgetter
from typing import Any

from pyEdgeEval.common.binary_label import calculate_metrics
from pyEdgeEval.common.binary_label.evaluate_boundaries import (
    evaluate_boundaries_threshold_multiple_gts,
)
from pyEdgeEval.common.utils import check_thresholds
from pyEdgeEval.datasets.bsds import load_bsds_gt_boundaries
from skimage.io import imread
from skimage.util import img_as_float

from benchmarks.script import serve


def count(pair: tuple[str, str], thresholds: int) -> tuple[float, Any]:
    """The seconds that one map takes, and its counts. pyEdgeEval's loader takes only 8 bits."""
    start = time.perf_counter()
    counts = evaluate_boundaries_threshold_multiple_gts(
        check_thresholds(thresholds),
        img_as_float(imread(pair[0])),
        load_bsds_gt_boundaries(pair[1]),
    )
    return time.perf_counter() - start, counts


def measure(pairs: list[tuple[str, str]], thresholds: int, processes: int) -> dict[str, Any]:
    with ProcessPoolExecutor(processes) as pool:
        seconds, counts = zip(*pool.map(partial(count, thresholds=thresholds), pairs), strict=True)
    samples = [{"name": str(place), "counts": each} for place, each in enumerate(counts)]
    _, _, scores = calculate_metrics(itemgetter("counts"), thresholds, samples, nproc=1)
    return {"seconds": sum(seconds), "scores": {"ods": scores["ODS_f1"], "ois": scores["OIS_f1"]}}


if __name__ == "__main__":
    serve(measure)
