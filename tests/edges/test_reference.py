"""Agreement with what the MATLAB benchmark gave on other people's maps."""

import numpy as np
import pytest
from PIL import Image

from ppseg_repro.cli.main import run_command
from ppseg_repro.io.edge_truth import read_edge_truth
from ppseg_repro.io.score_maps import read_score_map
from ppseg_repro.metrics.edges import EdgeScorer, suppress_non_maxima
from ppseg_repro.metrics.edges.checks import looks_dark_on_white, looks_thinned
from ppseg_repro.metrics.edges.scores import best_point, curve_of
from ppseg_repro.scoring.matlab_files import read_matlab_curve
from ppseg_repro.scoring.results import load_result

ODS_OIS_AP = [-5, -2, -1]  # Published summaries lack the first column.


@pytest.fixture
def edges(reference):
    return reference / "edges"


@pytest.fixture
def bsds_truth(real_data):
    return real_data / "BSDS500/data/groundTruth/test"


def score(pred, gt, out, *flags):
    arguments = ["--pred", pred, "--gt", gt, "--save_dir", out, *flags]
    assert run_command("eval_bsds", [*map(str, arguments)]) == 0
    return load_result(out)


def assert_agrees(out, summary_file):
    ours, theirs = np.loadtxt(out / "eval_bdry.txt"), np.loadtxt(summary_file)
    assert ours[ODS_OIS_AP] == pytest.approx(theirs[ODS_OIS_AP], abs=0.0003)


def matlab_counts(edges):
    files = sorted((edges / "ced/eval-0.0075").glob("*_ev1.txt"), key=lambda path: path.name[:-8])
    return np.stack([np.loadtxt(file)[:, 1:] for file in files])


def test_ced(edges, bsds_truth, tmp_path):
    ours = score(edges / "ced/nms", bsds_truth, tmp_path, "--no_nms").counts
    assert_agrees(tmp_path, edges / "ced/eval-0.0075/eval_bdry.txt")
    theirs = matlab_counts(edges)
    assert np.array_equal(ours[..., 1::2], theirs[..., 1::2])
    # MATLAB's random outlier edges only ever cost it matches.
    assert (ours[..., 0] >= theirs[..., 0]).all()


def test_ced_at_half_the_tolerance(edges, bsds_truth, tmp_path):
    score(edges / "ced/nms", bsds_truth, tmp_path, "--no_nms", "--max_dist", 0.00375)
    assert_agrees(tmp_path, edges / "ced/eval-0.00375/eval_bdry.txt")


def test_pidinet_under_default_settings(edges, bsds_truth, tmp_path):
    score(edges / "pidinet/raw", bsds_truth, tmp_path)
    assert_agrees(tmp_path, edges / "pidinet/PiDiNet_bdry.txt")


@pytest.mark.parametrize(("maps", "expected"), [("png", "eval"), ("ucm2", "ucm2-eval")])
def test_the_benchmarks_own_example(edges, tmp_path, maps, expected):
    bench = edges / "bench"
    score(bench / maps, bench / "groundTruth", tmp_path, "--no_nms", "--thresholds", 5)
    assert_agrees(tmp_path, bench / expected / "eval_bdry.txt")


def test_matlabs_counts_give_matlabs_scores(edges):
    counts, folder = matlab_counts(edges), edges / "ced/eval-0.0075"
    scores = EdgeScorer.summarise(counts)
    expected = np.loadtxt(folder / "eval_bdry.txt")[ODS_OIS_AP]
    assert [scores["ods"], scores["ois"], scores["ap"]] == pytest.approx(expected, abs=1e-6)
    best = np.array([best_point(curve_of(image)) for image in counts])
    assert best == pytest.approx(np.loadtxt(folder / "eval_bdry_img.txt")[:, 1:], abs=1e-6)


def test_nms_equals_the_toolboxs_pixel_for_pixel(edges):
    paths = sorted((edges / "pidinet/nms").iterdir())
    assert len(paths) == 20
    for path in paths:
        thin = suppress_non_maxima(read_score_map(edges / "pidinet/raw" / path.name))
        assert np.array_equal(thin, np.asarray(Image.open(path)) / 255), path.name


@pytest.mark.parametrize("folder", ["ced/nms", "pidinet/nms", "bench/png"])
def test_thinned_and_inverted_maps_are_recognised(edges, folder):
    for path in sorted((edges / folder).iterdir())[:20]:
        edge_map = read_score_map(path)
        assert looks_thinned(edge_map) and looks_dark_on_white(1 - edge_map), path.name


def test_wide_ridges_are_recognised_after_nms(edges):
    wide = Image.open(edges / "pidinet/raw/100007.png").resize((1280, 720), Image.BILINEAR)
    assert not looks_thinned(np.asarray(wide) / 255)
    assert looks_thinned(suppress_non_maxima(wide))


def test_nyud_is_dark_on_white(edges, tmp_path):
    maps, truth = edges / "nyud/hed", edges / "nyud/gt"
    assert all(looks_dark_on_white(read_score_map(path)) for path in maps.iterdir())
    assert read_edge_truth(truth / "img_5001.png").mean() < 0.03
    result = score(maps, truth, tmp_path, "--invert", "--subset", "--max_dist", 0.011)
    assert len(result.names) == 3 and result.scores["ods"] > 0.6


def test_published_curves_give_their_ods(edges):
    files = sorted((edges / "published").glob("*_thr.txt"))
    assert len(files) == 7
    for file in files:
        ods = np.loadtxt(file.with_name(file.name.replace("_thr", "")))[2]
        assert best_point(read_matlab_curve(file)).f == pytest.approx(ods, abs=1e-5)
