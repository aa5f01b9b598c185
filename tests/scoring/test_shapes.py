"""HD95, surface Dice, clDice, boundary IoU, and CODToolbox's F- and E-measures."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.io import loadmat

from ppseg_repro.errors import UserError
from ppseg_repro.metrics.base import Truth
from ppseg_repro.metrics.masks import MaskScorer
from ppseg_repro.metrics.saliency import SaliencyScorer
from ppseg_repro.metrics.surfaces import cl_dice, surface_scores
from ppseg_repro.reports.bootstrap import compare_results
from ppseg_repro.scoring.folders import score_saliency
from ppseg_repro.scoring.results import load_result, save_result


def blobs(rng, shape, count=2):
    fields = [ndimage.gaussian_filter(rng.random(shape), 1.5) for _ in range(count)]
    return [each >= np.quantile(each, rng.uniform(0.2, 0.9)) for each in fields]


def box(top, left, side=10):
    mask = np.zeros((40, 30), bool)
    mask[top : top + side, left : left + side] = True
    return mask


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_distances_are_those_of_the_distance_transform(seed, axes):
    rng = np.random.default_rng(seed)
    masks, spacing = (
        blobs(rng, rng.integers(2, 60 // axes**2 + 5, axes)),
        rng.choice([0.4, 1, 1, 3], axes),
    )
    masks[0] = np.asfortranarray(masks[0])
    surfaces = [mask ^ ndimage.binary_erosion(mask) for mask in masks]
    both = [ndimage.distance_transform_edt(~b, spacing)[a] for a, b in (surfaces, surfaces[::-1])]
    expected = max(np.percentile(each, 95) for each in both), (np.concatenate(both) <= 1.3).mean()
    assert surface_scores(*masks, spacing, 1.3) == pytest.approx(expected)


def test_a_missed_object_costs_the_diagonal_and_an_absent_one_nothing():
    empty = np.zeros((40, 30), bool)
    assert surface_scores(empty, box(5, 5), (2, 2)) == (100, 0) and cl_dice(empty, box(5, 5)) == 0
    assert np.isnan([*surface_scores(empty, empty), cl_dice(empty, empty)]).all()
    for arguments in [
        (empty, empty.T),
        (empty * 1.0, empty),
        (empty, empty, [1]),
        (empty, empty, [0, 1]),
    ]:
        with pytest.raises(UserError):
            surface_scores(*arguments)


@pytest.mark.parametrize("axes", [2, 3])
def test_cldice_forgives_width_but_not_a_gap(axes):
    line = np.zeros((44, *[9] * (axes - 1)), bool)
    line[(slice(2, 42), *[4] * (axes - 1))] = True
    half = line.copy()
    half[22:] = False
    assert cl_dice(ndimage.binary_dilation(line), line) > 0.97
    assert cl_dice(half, line) == pytest.approx(2 / 3)


def test_each_class_has_its_distances_in_the_spacings_unit():
    truth = box(2, 2) + 2 * box(20, 10)
    scorer = MaskScorer(num_classes=4, spacing=(0.5, 2), tolerance=0, cldice=True)
    scorer.add("a", box(6, 2) + 2 * box(20, 13), Truth(truth))
    scorer.add("b", truth, Truth(truth))
    scores = scorer.result().scores
    by_class = [each["image_mean_hd95"] for each in scores["classes"].values()]
    np.testing.assert_array_equal(by_class, [math.nan, 2 / 2, 6 / 2, math.nan])
    assert scores["image_mean_hd95"] == 2 and 0.5 < scores["image_mean_surface_dice"] < 1
    assert "image_mean_cldice" in scores["classes"]["1"]


def test_what_is_out_of_view_has_no_distance():
    scorer = MaskScorer()
    scorer.add("a", (box(2, 2) | box(30, 20, 3)) * 1.0, Truth(box(2, 2), box(0, 0, 25)))
    assert scorer.result().scores["image_mean_hd95"] == 0


def results(scorer, shift):
    for index in range(8):
        scorer.add(
            str(index),
            ndimage.gaussian_filter(box(4 + index + shift, 8) * 1.0, 1),
            Truth(box(4 + index, 8)),
        )
    return scorer.result()


@pytest.mark.parametrize(
    ("scorer", "keys"),
    [
        (MaskScorer, "image_mean_hd95 image_mean_surface_dice"),
        (SaliencyScorer, "max_image_mean_f mean_f adaptive_f max_e mean_e adaptive_e boundary_iou"),
    ],
)
def test_each_measure_can_be_compared_after_saving(scorer, keys, tmp_path):
    save_result(results(scorer(), 0), tmp_path)
    near, far = load_result(tmp_path), results(scorer(), 3)
    for key in keys.split():
        found = compare_results([near], [far], key, 200)
        assert found.verdict == "supported"
        assert found.difference == pytest.approx(near.scores[key] - far.scores[key], abs=1e-6)


def test_a_result_without_distances_still_compares_by_the_rest():
    new, other_unit = results(MaskScorer(), 0), results(MaskScorer(spacing=(2, 2)), 3)
    protocol = {key: value for key, value in other_unit.protocol.items() if key != "distances"}
    old = replace(other_unit, protocol=protocol, image_scores={})
    assert compare_results([new], [old], resamples=200).verdict == "supported"
    with pytest.raises(UserError, match="B cannot be compared by 'image_mean_hd95'"):
        compare_results([new], [old], "image_mean_hd95")
    with pytest.raises(UserError, match="distances"):
        compare_results([new], [other_unit])


@given(st.integers(0, 10**6), st.sampled_from(["blob", "blob", "empty", "full"]))
def test_saliency_measures_are_their_definitions(seed, kind):
    rng = np.random.default_rng(seed)
    shape = rng.integers(4, 110, 2)
    guess, truth = blobs(rng, shape)
    truth = {"blob": truth, "empty": truth & False, "full": truth | True}[kind]
    levels = np.uint8(30 + 160 * guess + rng.integers(0, 38, shape))
    levels.flat[:2] = 30, 227  # A prime span, so that no level ties with a threshold.
    values = (levels - 30) / 197

    def f(cut):
        return 1.3 * (cut & truth).sum() / max(0.3 * truth.sum() + cut.sum(), 1e-9)

    def e(cut):
        a, b = cut - cut.mean(), truth - truth.mean()
        aligned = (
            (2 * a * b / (a**2 + b**2 + 1e-16) + 1) ** 2 / 4 if kind == "blob" else cut == truth
        )
        return aligned.sum() / (cut.size - 1)

    depth, adaptive = max(1, round(0.02 * np.hypot(*shape))), min(2 * values.mean(), 1)
    rims = [
        mask ^ ndimage.binary_erosion(mask, np.ones((3, 3)), depth)
        for mask in (values > 0.5, truth)
    ]
    fs, es = (
        [measure(cut(values, t / 255)) for t in range(256)]
        for measure, cut in ((f, np.greater_equal), (e, np.greater))
    )
    scorer = SaliencyScorer(checked=False)
    scorer.add("a", levels, Truth(truth))
    expected = {
        "max_image_mean_f": max(fs),
        "mean_f": np.mean(fs),
        "adaptive_f": f(values >= adaptive),
        "max_e": max(es),
        "mean_e": np.mean(es),
        "adaptive_e": e(values > adaptive),
        "boundary_iou": (rims[0] & rims[1]).sum() / (rims[0] | rims[1]).sum(),
    }
    assert {key: scorer.result().scores[key] for key in expected} == pytest.approx(
        expected, abs=1e-6
    )


def test_codtoolboxs_scores_and_curves(reference):
    folder = reference / "saliency/SINet_on_COD10K"
    result, matlab = (
        score_saliency(folder / "maps", folder / "truth"),
        loadmat(folder / "matlab.mat"),
    )
    keys = {
        "maxFm": "max_image_mean_f",
        "meanFm": "mean_f",
        "adpFm": "adaptive_f",
        "maxEm": "max_e",
        "meanEm": "mean_e",
        "adpEm": "adaptive_e",
    }
    for theirs, ours in keys.items():
        assert result.scores[ours] == pytest.approx(matlab[theirs].item(), abs=1e-6)
    for theirs, ours in {"column_F": "max_image_mean_f", "column_E": "max_e"}.items():
        np.testing.assert_allclose(
            result.image_scores[ours].mean(axis=0), matlab[theirs][0, ::-1], atol=1e-6
        )


def test_the_two_definitions_of_max_f(reference, real_data):
    scores = score_saliency(reference / "saliency/DSS_on_SOD", real_data / "SOD/masks").scores
    assert [scores["max_f"], scores["max_image_mean_f"]] == pytest.approx([0.844, 0.804], abs=5e-4)
