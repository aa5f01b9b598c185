import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from ppseg_repro.errors import UserError
from ppseg_repro.metrics import ranking
from ppseg_repro.metrics.base import Truth
from ppseg_repro.metrics.masks import MaskScorer
from ppseg_repro.scoring.output import Output
from ppseg_repro.scoring.results import load_result

SHAPE = (17, 23)


def scored(predictions, truths, **settings):
    scorer = MaskScorer(**settings)
    for index, (prediction, truth) in enumerate(zip(predictions, truths, strict=True)):
        scorer.add(str(index), prediction, truth)
    return scorer


def by_scikit_learn(scores, labels, threshold=0.5):
    (tn, fp), (fn, tp) = metrics.confusion_matrix(labels, scores >= threshold)
    return {
        "f1": metrics.f1_score(labels, scores >= threshold),
        "iou": tp / (tp + fp + fn),
        "accuracy": (tp + tn) / labels.size,
        "ppv": tp / (tp + fp),
        "tpr": tp / (tp + fn),
        "tnr": tn / (tn + fp),
        "auc": metrics.roc_auc_score(labels, scores),
    }


@given(
    st.integers(0, 2**16),
    st.lists(st.sampled_from([np.uint8, np.uint16]), min_size=1, max_size=3),
    st.sampled_from([0.2, 0.5, 0.77]),
)
def test_scores_equal_scikit_learns_at_any_mix_of_depths(seed, depths, threshold):
    random = np.random.default_rng(seed)
    labels, regions, ignored = random.random((3, len(depths), *SHAPE)) < 0.4
    ignored &= random.random(ignored.shape) < 0.2
    soft = random.normal(0.4 + 0.2 * labels, 0.3).clip(0, 1)
    maps = [
        (one * np.iinfo(depth).max).astype(depth) for one, depth in zip(soft, depths, strict=True)
    ]
    scores = np.array([one / np.iinfo(one.dtype).max for one in maps])
    truths = map(Truth, np.where(ignored, 255, labels), regions)
    ours = scored(maps, truths, threshold=threshold).result().scores
    for found, kept in ((ours, regions & ~ignored), (ours["whole_image"], ~ignored)):
        expected = by_scikit_learn(scores[kept], labels[kept], threshold)
        assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-12)


def test_no_two_levels_share_a_bin():
    bins = ranking.fine_bins(np.arange(65536, dtype=np.uint16))
    assert (np.diff(bins) > 0).all() and bins[0] >= 0 and bins[-1] < ranking.FINE_BINS
    assert np.array_equal(bins[::257], ranking.LEVEL_BINS)


@pytest.mark.parametrize("centre", [0, -20])
def test_auc_of_floats_even_when_they_crowd_against_zero(centre):
    random = np.random.default_rng(0)
    labels = random.random((800, 700)) < 0.1  # More than one block.
    scores = (1 / (1 + np.exp(-random.normal(centre + 4 * labels, 3)))).astype(np.float32)
    auc = scored([scores], [Truth(labels)]).result().scores["auc"]
    assert auc == pytest.approx(metrics.roc_auc_score(labels.ravel(), scores.ravel()), abs=1e-6)


def test_groups_image_means_and_the_saved_result(tmp_path):
    random = np.random.default_rng(1)
    labels, scores = random.random((4, *SHAPE)) < 0.3, random.random((4, *SHAPE))
    scorer = scored(scores, map(Truth, labels, [None] * 4, "1122"))
    Output(tmp_path).save(scorer.result())
    result = load_result(tmp_path)
    assert result.scores == scorer.result().scores
    assert result.protocol == scorer.result().protocol
    group = by_scikit_learn(scores[2:].ravel(), labels[2:].ravel())
    assert result.scores["groups"]["2"]["iou"] == pytest.approx(group["iou"])
    assert result.scores["groups"]["2"]["dice"] == pytest.approx(group["f1"])
    each = [by_scikit_learn(s.ravel(), t.ravel()) for s, t in zip(scores, labels, strict=True)]
    for key in each[0]:
        mean = np.mean([image[key] for image in each])
        assert result.scores[f"image_mean_{key}"] == pytest.approx(mean, abs=1e-5)
    assert result.curve.recall[51] == pytest.approx((scores[labels] >= 0.2).mean(), abs=0.005)
    assert MaskScorer.summarise(result.counts).items() <= result.scores.items()


@pytest.mark.parametrize("as_indices", [False, True])
def test_more_classes_average_over_those_that_occur(as_indices):
    random = np.random.default_rng(2)
    labels = random.choice([0, 1, 3, 255], (2, *SHAPE))
    probabilities = random.random((2, 4, *SHAPE)) * np.array([1, 1, 0, 1])[:, None, None]
    predicted = probabilities.argmax(axis=1)
    maps, settings = (predicted, {"num_classes": 4}) if as_indices else (probabilities, {})
    ours = scored(maps, map(Truth, labels), **settings).result().scores
    pair = labels[labels != 255], predicted[labels != 255]
    assert ours["f1"] == pytest.approx(metrics.f1_score(*pair, average="macro"))
    assert ours["iou"] == pytest.approx(metrics.jaccard_score(*pair, average="macro"))
    assert ours["accuracy"] == pytest.approx(metrics.accuracy_score(*pair))
    assert ours["classes"]["3"]["tpr"] == pytest.approx(
        metrics.recall_score(*pair, average=None)[2]
    )
    assert np.isnan(ours["classes"]["2"]["iou"])


def test_empty_truth(tmp_path):
    empty = np.zeros(SHAPE, bool)
    assert scored([~empty], [Truth(empty)]).result().scores["f1"] == 0
    Output(tmp_path).save(scored([empty], [Truth(empty)]).result())
    scores = load_result(tmp_path).scores
    assert scores["f1"] == scores["accuracy"] == 1 and np.isnan(scores["auc"])


@pytest.mark.parametrize(
    ("prediction", "label", "cause"),
    [
        (np.full(SHAPE, np.nan), np.zeros(SHAPE, int), "NaN"),
        (np.full((3, *SHAPE), np.nan), np.zeros(SHAPE, int), "NaN"),
        (np.zeros(SHAPE).T, np.zeros(SHAPE, int), "transposed"),
        (np.zeros(SHAPE), np.full(SHAPE, 2), "classes 0 to 1"),
        (np.zeros(SHAPE), np.full(SHAPE, 0.5), "classes 0 to 1"),
        (np.zeros(SHAPE), np.eye(*SHAPE, dtype=np.uint8) * 255, "mask > 127"),
    ],
)
def test_bad_arrays_are_refused(prediction, label, cause):
    with pytest.raises(UserError, match=cause):
        scored([prediction], [Truth(label)]).result()
