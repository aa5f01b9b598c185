"""Scores saliency maps with PySODMetrics, as its own example does."""

from typing import Any

import cv2
import py_sod_metrics

from benchmarks.script import serve

BETA_SQUARED = 0.3


def measure(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    measures = [
        py_sod_metrics.Fmeasure(),
        py_sod_metrics.Emeasure(),
        py_sod_metrics.MAE(),
        py_sod_metrics.Smeasure(),
        py_sod_metrics.WeightedFmeasure(),
    ]
    for pair in pairs:
        prediction, truth = (cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in pair)
        for each in measures:
            each.step(prediction, truth)
    results = {name: value for each in measures for name, value in each.get_results().items()}
    # Its own max F averages F over images; the papers take F of the mean precision and recall.
    precision, recall = results["pr"]["p"], results["pr"]["r"]
    f = (1 + BETA_SQUARED) * precision * recall / (BETA_SQUARED * precision + recall)
    return {
        "max_f": f.max(),
        "max_image_mean_f": results["fm"]["curve"].max(),
        "adaptive_f": results["fm"]["adp"],
        "mae": results["mae"],
        "weighted_f": results["wfm"],
        "s_measure": results["sm"],
    }


if __name__ == "__main__":
    serve(measure)
