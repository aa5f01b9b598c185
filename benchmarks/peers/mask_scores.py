"""Scores probability maps with scikit-learn, pixels pooled inside the field of view."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.metrics import confusion_matrix, roc_auc_score

from benchmarks.script import serve


def grey(path: str) -> NDArray[np.uint8]:
    return np.asarray(Image.open(path).convert("L"))


def measure(triples: list[tuple[str, str, str]]) -> dict[str, Any]:
    score_parts, truth_parts = [], []
    for prediction, mask, field_of_view in triples:
        inside = grey(field_of_view) > 127
        score_parts.append(grey(prediction)[inside])
        truth_parts.append(grey(mask)[inside] > 127)
    scores, truth = np.concatenate(score_parts), np.concatenate(truth_parts)
    # One confusion matrix is much faster than a call for each score.
    tn, fp, fn, tp = confusion_matrix(truth, scores > 127).ravel()
    return {
        "auc": roc_auc_score(truth, scores),
        "f1": 2 * tp / (2 * tp + fp + fn),
        "accuracy": (tp + tn) / truth.size,
    }


if __name__ == "__main__":
    serve(measure)
