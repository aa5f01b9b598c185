import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from skimage.morphology import thin

from ppseg_repro.metrics.edges import evaluate_edges
from ppseg_repro.metrics.edges.changes import list_changes
from ppseg_repro.metrics.edges.graph import build_graph, tolerance_disc
from ppseg_repro.metrics.edges.matching import FREE, match_cuts


def weights_between(true_pixels, predicted_pixels, radius):
    distances = cdist(true_pixels, predicted_pixels)
    return np.where(distances <= radius, math.ceil(10000 * radius) - np.rint(100 * distances), 0)


def optimal_weights(truth, cut, radius):
    weights = weights_between(np.argwhere(truth), np.argwhere(cut), radius)
    chosen = weights[linear_sum_assignment(weights, maximize=True)]
    return chosen[chosen > 0]


def matched_weights(truth, cuts, radius):
    """Walk from the last cut to the first, and weigh each pair of the final matching."""
    width = truth.shape[1]
    padded = np.pad(cuts, ((0, 0), (0, 0), (0, 64 - width % 64)))
    changes = list_changes(np.packbits(padded, axis=2, bitorder="little").view("u8"), width)
    seen = changes.seen[-1]
    graph = build_graph(truth, changes.ids, seen, tolerance_disc(radius))
    counts, (mates, _) = match_cuts(graph, changes, np.zeros((len(cuts), seen), np.uint8))
    predicted = np.argwhere(changes.ids >= 0)[np.argsort(changes.ids[changes.ids >= 0])]
    rows = np.flatnonzero(mates[: graph.true_pixels] != FREE)
    columns = mates[rows] - graph.true_pixels
    assert np.array_equal(mates[mates[rows]], rows)
    assert cuts[0][tuple(predicted[columns].T)].all()
    assert counts[-1] == len(rows)
    return weights_between(np.argwhere(truth), predicted, radius)[rows, columns]


@settings(max_examples=200)
@given(
    seed=st.integers(0, 2**32 - 1),
    shape=st.sampled_from([(1, 70), (3, 66), (14, 14), (25, 6)]),
    true_share=st.sampled_from([0, 0.05, 0.2, 0.5, 1]),
    radius=st.sampled_from([0.5, 1, 1.5, 2.2, 4.34, 9]),
    churn=st.sampled_from([0.03, 0.3, 1]),
)
def test_matching_stays_optimal_as_pixels_come_and_go(seed, shape, true_share, radius, churn):
    generator = np.random.default_rng(seed)
    truth = generator.random(shape) < true_share
    cuts = [np.zeros(shape, bool)]
    for _ in range(6):
        fresh = generator.random(shape) < generator.random() * 0.7
        cuts.insert(0, np.where(generator.random(shape) < churn, fresh, cuts[0]))
        found = matched_weights(truth, np.stack(cuts), radius)
        assert (found > 0).all()
        assert found.sum() == optimal_weights(truth, cuts[0], radius).sum()


def test_one_more_match_is_taken_unless_it_shifts_too_long_a_line():
    for length, matches in (50, 50), (150, 149):
        truth, cut = np.zeros((2, 1, 160), bool)
        truth[0, :length] = cut[0, 1 : length + 1] = True
        assert len(matched_weights(truth, cut[None], 1)) == matches


def test_counts_equal_those_of_solving_each_threshold_afresh(scene):
    edge_map, truth = scene(1)
    radius = 0.03 * math.hypot(*edge_map.shape)
    for annotations in truth[1:2], truth:
        result = evaluate_edges([edge_map], [annotations], nms=False, max_dist=0.03, thresholds=12)
        for threshold, counts in zip(result.curve.thresholds, result.counts[0], strict=True):
            cut = thin(edge_map / 255 >= threshold)
            matches = [len(optimal_weights(one, cut, radius)) for one in annotations]
            assert counts[[0, 1, 3]].tolist() == [sum(matches), annotations.sum(), cut.sum()]
            assert max(matches) <= counts[2] <= min(sum(matches), cut.sum())


def test_a_pixel_is_right_if_any_annotator_matches_it():
    truth = np.zeros((2, 60, 80), bool)
    truth[0, 10, 10:30] = truth[1, 11, 10:30] = truth[1, 30, 10:20] = truth[0, 50, 10:15] = True
    edge_map = np.zeros((60, 80))
    edge_map[10, 10:30] = edge_map[31, 10:20] = edge_map[40, 10:17] = 1
    result = evaluate_edges([edge_map], [truth], nms=False, max_dist=0.02, thresholds=1)
    assert result.counts.tolist() == [[[50, 55, 30, 37]]]
