"""Scores thinned edge maps with pyEdgeEval, on one core."""

import time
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


def measure(pairs: list[tuple[str, str]], thresholds: int) -> dict[str, Any]:
    # Its own loader takes only 8-bit maps.
    def count(sample: dict[str, str]) -> Any:
        return evaluate_boundaries_threshold_multiple_gts(
            check_thresholds(thresholds),
            img_as_float(imread(sample["name"])),
            load_bsds_gt_boundaries(sample["truth"]),
        )

    start = time.perf_counter()
    samples = [{"name": edge_map, "truth": truth} for edge_map, truth in pairs]
    _, _, scores = calculate_metrics(count, thresholds, samples, nproc=1)
    return {
        "seconds": time.perf_counter() - start,
        "scores": {"ods": scores["ODS_f1"], "ois": scores["OIS_f1"]},
    }


if __name__ == "__main__":
    serve(measure)
