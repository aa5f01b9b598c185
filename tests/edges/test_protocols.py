"""Published settings, the human score, best of several, segmentations and crispness."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.io import savemat
from scipy.optimize import linear_sum_assignment

from ppseg_repro.cli.main import run_command
from ppseg_repro.errors import UserError
from ppseg_repro.metrics.edges import crispness, evaluate_edges, suppress_non_maxima
from ppseg_repro.metrics.edges.protocol import PROTOCOLS, Suppression
from ppseg_repro.scoring.edges import score_annotators, score_edges
from ppseg_repro.scoring.paper import BSDS500_HUMAN, BSDS500_TEST
from ppseg_repro.scoring.results import load_result


def plain_nms(edge_map, settings):
    """The definition, in SciPy and double precision."""

    def smooth(x, radius):
        taps = np.convolve(*[np.ones(radius + 1) / (radius + 1)] * 2)
        return ndimage.convolve(x, np.outer(taps, taps), mode="reflect")

    strength = smooth(edge_map, 1) if settings.smoothing else edge_map
    dy, dx = np.gradient(smooth(strength, 4))
    dyy, dxy = np.gradient(dy)
    angle = np.arctan(dyy * np.sign(-dxy) / (np.gradient(dx, axis=1) + 1e-5))
    rows, columns = np.indices(strength.shape)
    kept = strength.copy()
    for step in {*range(-settings.radius, settings.radius + 1)} - {0}:
        places = rows + step * np.sin(angle), columns + step * np.cos(angle)
        rival = ndimage.map_coordinates(strength, places, order=1, mode="nearest")
        kept[strength * settings.margin < rival] = 0
    for axis, size in zip((rows, columns), strength.shape, strict=True):
        depth = np.minimum(axis, size - 1 - axis)
        kept *= np.where(depth < settings.border, depth / max(settings.border, 1), 1)
    return kept


def save(folder, name, array):
    folder.mkdir(exist_ok=True)
    Image.fromarray(array * np.uint8(255) if array.dtype == bool else array).save(folder / name)
    return folder


def noisy(edge_map):
    return (
        edge_map / 300
        + ndimage.gaussian_filter(np.random.default_rng(0).random(edge_map.shape), 1) / 7
    )


@pytest.mark.parametrize(
    "settings", {each.suppression for each in PROTOCOLS.values()} | {Suppression(border=0)}, ids=str
)
def test_nms_follows_its_settings(settings, scene):
    edge_map = noisy(scene(0)[0])
    wrong = abs(suppress_non_maxima(edge_map, settings) - plain_nms(edge_map, settings)) > 0.003
    assert wrong.mean() < 0.001


def test_crispness_is_the_share_that_nms_leaves(scene):
    edge_map, truth = scene(0)
    edge_map = noisy(edge_map)
    expected = plain_nms(edge_map, Suppression(False, 2)).sum() / edge_map.sum()
    assert crispness(edge_map) == pytest.approx(expected, abs=1e-3)
    result = evaluate_edges([edge_map, 0 * edge_map], [truth, truth])  # A blank map has none.
    assert result.scores["crispness"] == crispness(edge_map)


def test_ceval_matches_every_pixel_of_a_cut(scene):
    edge_map, truth = scene(1)
    result = evaluate_edges([edge_map], [truth[0]], protocol="ceval", thresholds=3, max_dist=0.02)
    for threshold, (matched, _, right, predicted) in zip(
        (0.25, 0.5, 0.75), result.counts[0], strict=True
    ):
        ours, theirs = np.argwhere(edge_map / 255 >= threshold), np.argwhere(truth[0])
        near = np.linalg.norm(ours[:, None] - theirs, axis=2) <= 0.02 * np.hypot(*edge_map.shape)
        most = near[linear_sum_assignment(near, maximize=True)].sum()
        assert (matched, right, predicted) == (most, most, len(ours))


def test_the_output_names_the_protocol_and_each_change(scene, tmp_path, capsys):
    edge_map, truth = scene(0)
    folders = [
        "--pred",
        str(save(tmp_path / "p", "a.png", edge_map)),
        "--gt",
        str(save(tmp_path / "g", "a.png", truth[0])),
    ]

    def scored(*flags):
        assert run_command("eval_bsds", [*folders, *flags, "--save_dir", str(tmp_path / "s")]) == 0
        result = load_result(tmp_path / "s")
        assert f"protocol: {result.protocol['name']};" in capsys.readouterr().out
        return result.protocol["name"], result.counts.tolist()

    default, rcf = scored(), scored("--protocol", "bsds_rcf")
    assert (default[0], rcf[0]) == ("bsds", "bsds_rcf") and default[1] != rcf[1]
    by_parts = scored("--no_nms_smoothing", "--nms_radius", "2")
    assert by_parts == ("bsds with nms_smoothing False, nms_radius 2", rcf[1])
    assert scored("--no_nms", "--no_thinning")[1] == scored("--protocol", "ceval")[1]
    for flags in (
        ["--nms_radius", "0"],
        ["--nms_margin", "nan"],
        ["--no_nms", "--nms_border", "2"],
    ):
        assert run_command("eval_bsds", [*folders, *flags]) == 1
        assert flags[-2][2:] in capsys.readouterr().err


@pytest.mark.parametrize(("whole_map", "whole_truth"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_nyud_is_recognised_and_cropped(whole_map, whole_truth, scene, tmp_path):
    edge_map, truth = scene(0, (480, 640), 1)
    maps, truths = ([each[45:470, 40:600], each] for each in (edge_map, truth[0]))
    pred = save(tmp_path / "p", "img_5001.png", maps[whole_map])
    result = score_edges(
        pred, save(tmp_path / "g", "img_5001.png", truths[whole_truth]), thresholds=5
    )
    expected = evaluate_edges(maps[:1], truths[:1], max_dist=0.011, nms_radius=2, thresholds=5)
    assert result.protocol["name"] == "nyud"
    np.testing.assert_array_equal(result.counts, expected.counts)


def test_nyuds_tolerance_is_never_missed_by_accident(scene, tmp_path):
    edge_map, truth = scene(0, (425, 560), 1)
    with pytest.raises(UserError, match="looks like NYUD"):
        evaluate_edges([edge_map], [truth])
    assert evaluate_edges([edge_map], [truth], protocol="bsds").protocol["max_dist"] == 0.0075
    frame, truth = scene(0, (480, 640), 1)
    other = score_edges(
        save(tmp_path / "p", "a.png", frame), save(tmp_path / "g", "a.png", truth[0])
    )
    assert other.protocol["name"] == "bsds"


def save_truth(path, truth):
    cells = np.empty((1, len(truth)), object)
    cells[0] = [{"Boundaries": each.astype(np.uint8)} for each in truth]
    savemat(path, {"groundTruth": cells})


def test_the_human_score_pools_each_annotator_against_the_rest(scene, tmp_path):
    _, truth = scene(2)
    save_truth(tmp_path / "a.mat", truth)
    rest = [np.delete(truth, index, axis=0) for index in range(3)]
    expected = evaluate_edges(truth, rest, nms=False, thresholds=1, max_dist=0.01)
    result = score_annotators(tmp_path, max_dist=0.01)
    assert 0.2 < result.scores["ods"] == expected.scores["ods"] < 1
    with pytest.raises(UserError, match="one annotator"):
        score_annotators(save(tmp_path / "one", "a.png", truth[0]))


def test_best_of_several_takes_the_best_at_each_threshold_and_says_so(scene, tmp_path):
    edge_map, truth = scene(0)
    gt, maps = (
        save(tmp_path / "g", "a.png", truth[0]),
        [edge_map, edge_map // 2, np.roll(edge_map, 9, 0)],
    )
    folders = [save(tmp_path / str(index), "a.png", each) for index, each in enumerate(maps)]
    singles = [score_edges(folder, gt, thresholds=9).curve for folder in folders]
    best = score_edges(folders[2], gt, best_of=folders[:2], thresholds=9)

    def f(curve):
        return 2 * curve.recall * curve.precision / (curve.recall + curve.precision + 1e-12)

    np.testing.assert_allclose(f(best.curve), np.max([f(each) for each in singles], axis=0))
    assert (best.protocol["name"], best.protocol["best_of"]) == ("bsds, best of 3", 3)


def test_the_human_point(real_data):
    result = score_annotators(real_data / "BSDS500/data/groundTruth/test")
    found = [result.scores[key] for key in ("ods_recall", "ods_precision", "ods")]
    assert found == pytest.approx([*BSDS500_HUMAN, 0.8030], abs=5e-5)
    assert BSDS500_TEST.items() <= result.protocol.items()


def test_pidinet_under_ceval(reference, real_data):
    maps, gt = reference / "edges/pidinet/raw", real_data / "BSDS500/data/groundTruth/test"
    scores = score_edges(maps, gt, protocol="ceval", thresholds=19).scores
    assert scores["ods"] == pytest.approx(0.60, abs=0.01)
    assert scores["crispness"] == pytest.approx(0.2007, abs=5e-5)


def test_segs_score_as_in_matlab(reference, tmp_path):
    bench = reference / "edges/bench"
    flags = ["--pred", bench / "segs", "--gt", bench / "groundTruth", "--save_dir", tmp_path]
    assert run_command("eval_bsds", [*map(str, flags)]) == 0
    for name in ("eval_bdry.txt", "eval_bdry_thr.txt"):
        np.testing.assert_allclose(
            np.loadtxt(tmp_path / name), np.loadtxt(bench / "segs-eval" / name), atol=6e-4
        )
    assert "crispness" not in json.loads((tmp_path / "metrics.json").read_text())
