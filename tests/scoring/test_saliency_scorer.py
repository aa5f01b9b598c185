"""The fast measures against plain statements of their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from ppseg_repro.errors import UserError
from ppseg_repro.metrics.base import Truth
from ppseg_repro.metrics.saliency import SaliencyScorer


def scores_of(prediction, truth):
    scorer = SaliencyScorer()
    scorer.add("image", prediction, Truth(truth))
    return scorer.result().scores


def f_beta(precision, recall):
    return 1.3 * precision * recall / max(0.3 * precision + recall, 1e-12)


def max_f(scores, truth):
    kept = [scores * 255 + 1e-9 >= level for level in range(256)]
    return max(f_beta(truth[mask].mean(), mask[truth].mean()) for mask in kept if mask.any())


def weighted_f(scores, truth):
    error = np.abs(scores - truth)
    distance, nearest = ndimage.distance_transform_edt(~truth, return_indices=True)
    blurred = ndimage.gaussian_filter(error[tuple(nearest)], 5, mode="constant", radius=3)
    hits = (1 - np.minimum(blurred, error))[truth].sum()
    false_alarms = (error * (2 - 0.5 ** (distance / 5)))[~truth].sum()
    return 2 * hits / (hits + false_alarms + truth.sum())


def similarity(x, y):
    if x.min() == x.max() or y.min() == y.max():
        return x.min() == x.max() and y.min() == y.max()
    (x_variance, covariance), (_, y_variance) = np.cov(x.ravel(), y.ravel())
    spread = (x.mean() ** 2 + y.mean() ** 2) * (x_variance + y_variance)
    return 4 * x.mean() * y.mean() * covariance / spread


def s_measure(scores, truth):
    objects = sum(
        x.size * 2 * x.mean() / (x.mean() ** 2 + 1 + (x.std(ddof=1) if x.size > 1 else 0))
        for x in (scores[truth], 1 - scores[~truth])
    )
    y, x = (np.argwhere(truth).mean(axis=0) + 1.5).astype(int)
    quadrants = [np.s_[:y, :x], np.s_[:y, x:], np.s_[y:, :x], np.s_[y:, x:]]
    regions = sum(
        truth[q].size * similarity(scores[q], truth[q]) for q in quadrants if truth[q].size
    )
    return max(0, (objects + regions) / 2 / truth.size)


def relax_f(scores, truth):
    ours, true = (
        mask ^ ndimage.binary_erosion(mask, np.ones((3, 3)), border_value=1)
        for mask in (scores > 0.5, truth)
    )
    near_ours, near_true = (ndimage.distance_transform_edt(~edge) <= 3 for edge in (ours, true))
    return f_beta(near_true[ours].mean(), near_ours[true].mean())


@given(st.integers(0, 2**16), st.integers(1, 40), st.integers(8, 200), st.floats(0.01, 0.9))
def test_measures_follow_their_definitions(seed, height, width, share):
    random = np.random.default_rng(seed)
    field, noise = ndimage.gaussian_filter(random.normal(size=(2, height, width)), (0, 3, 3))
    truth = field > np.quantile(field, 1 - share)
    soft = field + noise / 2
    levels = np.interp(soft, np.quantile(soft, [0.3, 0.9]), [20, 220]).astype(np.uint8)
    scores = (levels - levels.min()) / np.ptp(levels)
    found = scores_of(levels, truth)
    assert found["mae"] == pytest.approx(np.abs(scores - truth).mean(), abs=1e-6)
    for measure in (max_f, weighted_f, s_measure, relax_f):
        assert found[measure.__name__] == pytest.approx(measure(scores, truth), abs=1e-5)


def test_every_depth_gives_the_saved_maps_scores():
    levels = np.random.default_rng(0).integers(9, 200, (20, 30), np.uint8)
    truth = levels > 90
    for same in (levels.astype(np.uint16) * 257, (levels / 255 + 1e-4).astype(np.float32)):
        assert scores_of(same, truth.astype(int)) == scores_of(levels, truth)


@pytest.mark.parametrize(
    ("score", "label", "expected"),
    [
        (0, False, {"max_f": 0, "mae": 0, "weighted_f": 0, "s_measure": 1, "relax_f": 1}),
        (0.2, False, {"mae": 0.2, "s_measure": 0.8}),
        (1, True, {"max_f": 1, "mae": 0, "weighted_f": 1, "s_measure": 1, "relax_f": 1}),
        (0, True, {"mae": 1, "s_measure": 0, "relax_f": 0}),
    ],
)
@pytest.mark.parametrize("shape", [(1, 1), (9, 12)])
def test_flat_maps_and_flat_truth(shape, score, label, expected):
    found = scores_of(np.full(shape, float(score)), np.full(shape, label))
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_truth_must_be_binary():
    with pytest.raises(UserError, match="other than 0 and 1"):
        scores_of(np.zeros((4, 4)), np.full((4, 4), 255))
