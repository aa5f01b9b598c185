import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from ppseg_repro.errors import UserError
from ppseg_repro.metrics.base import Curve, Truth
from ppseg_repro.metrics.edges import EdgeScorer, evaluate_edges, suppress_non_maxima
from ppseg_repro.metrics.edges.scores import best_point
from ppseg_repro.scoring.output import Output
from ppseg_repro.scoring.results import load_result


def test_nms_keeps_a_ridges_crest_and_fades_the_border():
    ridge = np.tile(0.8 * np.exp(-((np.arange(41) - 20) ** 2) / 18), (30, 1))
    thin = suppress_non_maxima(ridge)
    assert np.flatnonzero(thin.any(axis=0)).tolist() == [20]
    assert suppress_non_maxima(np.uint8(255 * ridge)) == pytest.approx(thin, abs=0.005)
    assert thin[:6, 20] == pytest.approx(thin[15, 20] * np.arange(6) / 5, abs=1 / 255)


def test_best_f_may_lie_between_thresholds():
    point = best_point(Curve(np.array([0.2, 0.4]), np.array([0.2, 1]), np.array([1, 0.2])))
    assert point == pytest.approx((0.3, 0.6, 0.6, 0.6), abs=0.005)


def test_scores_of_counts_worked_out_by_hand():
    counts = np.array([[[8, 10, 8, 20], [4, 10, 4, 4]], [[10, 10, 10, 10], [2, 10, 2, 2]]])
    counts[0, 0, 3] = 35  # The pooled curve runs from (R .9, P .4) to (R .3, P 1).
    scores = EdgeScorer.summarise(counts)
    assert scores["ods"] == pytest.approx(0.65, abs=1e-4)
    assert scores["ois"] == pytest.approx(2 * 0.7 / 1.7)
    assert scores["ap"] == pytest.approx(61 * 0.7 / 100, abs=0.005)
    assert scores["r50"] == pytest.approx(0.8)
    assert EdgeScorer.scores_of(EdgeScorer.terms(counts).mean(axis=0)) == pytest.approx(scores)


def test_r50_is_not_decided_by_the_last_few_pixels():
    counts = np.array([[[90, 100, 90, 150], [50, 100, 50, 60], [1, 100, 1, 2], [0, 100, 0, 0]]])
    assert EdgeScorer.summarise(counts)["r50"] == 0.9
    assert EdgeScorer.summarise(counts * [1, 1, 1, 3])["r50"] == 0


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (3, 70), (64, 64)])
def test_an_untrained_models_maps_are_scored(shape):
    generator = np.random.default_rng(0)
    noise = generator.random(shape, np.float32)
    scorer = EdgeScorer()
    for index, edge_map in enumerate([noise * 0, noise * 0 + 1, noise, 1 - noise**9]):
        scorer.add(f"{index}", edge_map, Truth(generator.random((2, *shape)) < 0.1 * index))
    scores = scorer.result().scores
    assert all(0 <= value <= 1.01 for value in scores.values())


def test_the_scorer_streams_and_saves(scene, tmp_path):
    maps, truths = zip(*map(scene, range(12)), strict=True)
    scorer, buffer = EdgeScorer(workers=2), np.empty(maps[0].shape, np.float32)
    for index, (edge_map, truth) in enumerate(zip(maps, truths, strict=True)):
        buffer[:] = edge_map / 255
        scorer.add(f"scene{index}", buffer, Truth(truth))
        if index == 3:
            assert len(scorer.result().names) == 4
    Output(tmp_path).save(scorer.result())
    saved, expected = load_result(tmp_path), evaluate_edges(iter(maps), iter(truths), workers=1)
    assert np.array_equal(saved.counts, expected.counts)
    assert saved.scores == expected.scores
    assert EdgeScorer.summarise(saved.counts).items() <= saved.scores.items()


def test_arrays_that_would_be_scored_wrongly_are_refused(scene):
    edge_map, truth = scene(0)
    for maps, truths, message in [
        ([255 - edge_map], [truth], "map 0 looks dark on white.*invert=True"),
        ([suppress_non_maxima(edge_map / 255)], [truth], "already thinned.*nms=False"),
        ([edge_map], [truth, truth], "no map number 1"),
        ([edge_map, edge_map], [truth], "no truth number 1"),
        ([edge_map.T], [truth], "transposed"),
        ([edge_map], [truth.mean(axis=0)], "not binary"),
        ([edge_map - 9.0], [truth], "logits"),
        ([(edge_map > 99).astype("u1")], [truth], "as booleans"),
        ([edge_map], [~truth], "mostly boundary"),
        ([], [], "no edge maps"),
    ]:
        with pytest.raises(UserError, match=message):
            evaluate_edges(maps, truths)
    inverted = evaluate_edges([255 - edge_map], [truth], invert=True)
    assert np.array_equal(inverted.counts, evaluate_edges([edge_map], [truth]).counts)


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((3001, 3000), {}, "9 megapixels"),
        ((1000, 1000), {"thresholds": 999}, "0.9 megapixels"),
        ((1000, 1000), {"max_dist": 0.01}, "100 million possible matches"),
        ((9, 9), {"max_dist": 4}, "share of the image's diagonal"),
        ((9, 9), {"max_dist": float("nan")}, "max_dist is nan"),
        ((9, 9), {"thresholds": 0}, "from 1 to 1000"),
        ((9, 9), {"workers": 0}, "at least 1"),
    ],
)
def test_limits(shape, settings, message):
    with pytest.raises(UserError, match=message):
        EdgeScorer(**settings).add("big", np.zeros(shape, "f4"), Truth(np.ones(shape, bool)))


def test_python_callers_are_told_of_transposed_maps_as_the_command_tells():
    truth = np.zeros((60, 60), bool)
    truth[10:50, 15] = truth[20, 15:40] = True
    blurred = gaussian_filter(truth.T * 1.0, 1)
    with pytest.raises(UserError, match="transpose=True"):
        evaluate_edges([blurred], [truth])
    assert evaluate_edges([blurred], [truth], transpose=True).scores["ods"] > 0.9
