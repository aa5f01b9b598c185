"""The region benchmark against its definitions and MATLAB's output."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from scipy.io import savemat
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score, rand_score

from ppseg_repro.cli.main import run_command
from ppseg_repro.io.segmentations import Hierarchy
from ppseg_repro.metrics.base import Truth
from ppseg_repro.metrics.regions import RegionScorer
from ppseg_repro.scoring.regions import score_regions


def scored(prediction, truth, **settings):
    scorer = RegionScorer(**settings)
    scorer.add("a", prediction, Truth(truth))
    return scorer.result()


def best_ious(truth, regions):
    masks = [regions == each for each in np.unique(regions)]
    true = [truth == each for each in np.unique(truth)]
    return np.array([g.sum() * max((g & r).sum() / (g | r).sum() for r in masks) for g in true])


@given(st.integers(0, 10**6))
def test_the_measures_are_their_definitions(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 9, 2)
    levels, truth = rng.integers(-2, 4, (3, *shape)) * 1000, rng.integers(0, 3, (2, *shape))
    covered = np.array([np.concatenate([best_ious(g, each) for g in truth]) for each in levels])

    def vi(a, b):
        spreads = (entropy(np.unique(each, return_counts=True)[1]) for each in (a, b))
        return (sum(spreads) - 2 * mutual_info_score(a, b)) / np.log(2)

    pri, vis = (
        [np.mean([measure(g.ravel(), each.ravel()) for g in truth]) for each in levels]
        for measure in (rand_score, vi)
    )
    scores = scored(levels, truth).scores
    assert [
        scores[key] for key in ("covering_ods", "covering_best", "pri_ods", "vi_ods")
    ] == pytest.approx(
        [covered.sum(1).max() / truth.size, covered.max(0).sum() / truth.size, max(pri), min(vis)]
    )


@given(st.integers(0, 10**6))
def test_merging_gives_what_labelling_each_level_gives(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(1, 12, 2)
    ucm2 = rng.integers(0, 40, (2 * height + 1, 2 * width + 1)).clip(0, 10) / 10 - 0.01
    ucm2[1::2, 1::2], truth = 0, rng.integers(0, 3, (2, height, width))
    ucm2 = ucm2.clip(0) ** 2
    levels = [ndimage.label(ucm2 <= t, np.ones((3, 3)))[0][1::2, 1::2] for t in np.arange(1, 8) / 8]
    np.testing.assert_allclose(
        scored(Hierarchy(ucm2), truth, thresholds=7).counts, scored(levels, truth).counts, atol=1e-9
    )


@pytest.fixture
def folders(tmp_path):
    labels = np.random.default_rng(0).integers(0, 4, (3, 4)).repeat(5, 0).repeat(5, 1)
    for name in ("pred", "gt"):
        (tmp_path / name).mkdir()
    Image.fromarray(labels.astype(np.uint8)).save(tmp_path / "gt/a.png")
    return labels, tmp_path / "pred", tmp_path / "gt"


@pytest.mark.parametrize("form", ["grey", "deep", "colour", "npy", "mat"])
def test_labels_are_read_however_they_are_saved(form, folders):
    labels, pred, gt = folders
    colours = np.uint8([[0, 0, 0], [255, 0, 0], [0, 130, 0], [0, 130, 1]])
    pictures = {
        "grey": np.uint8(255 - labels),
        "deep": np.uint16(labels * 256),
        "colour": colours[labels],
    }
    if form in pictures:
        Image.fromarray(pictures[form]).save(pred / "a.png")
    elif form == "npy":
        np.save(pred / "a.npy", labels + 0.0)
    else:
        savemat(pred / "a.mat", {"labels": labels})
    scores = score_regions(pred, gt).scores
    assert [scores[key] for key in ("covering_ods", "pri_ods", "vi_ods")] == pytest.approx(
        [1, 1, 0], abs=1e-9
    )


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.jpg", lambda path: Image.new("L", (20, 15)).save(path), "JPEG"),
        ("a.npy", lambda path: np.save(path, np.full((15, 20), 0.5)), "whole numbers"),
        ("a.png", lambda path: Image.new("L", (15, 20)).save(path), "transposed"),
        ("a.mat", lambda path: savemat(path, {"ucm2": np.ones((31, 41))}), "no ucm2"),
        ("a.mat", lambda path: savemat(path, {"ucm2": np.zeros((15, 20))}), "41×31"),
        ("a.mat", lambda path: savemat(path, {"segs": "text"}), "segmentations"),
        ("a.mat", lambda path: path.write_bytes(b"MATLAB"), "MATLAB file"),
    ],
)
def test_a_bad_file_is_named(name, write, cause, folders, capsys):
    _, pred, gt = folders
    write(pred / name)
    assert run_command("eval_regions", ["--pred", str(pred), "--gt", str(gt)]) == 1
    message = capsys.readouterr().err
    assert cause in message and name in message


@pytest.mark.parametrize(
    ("maps", "expected"), [("ucm2", "ucm2-regions-eval"), ("segs", "segs-eval")]
)
def test_matlabs_files(maps, expected, reference, tmp_path, capsys):
    bench = reference / "edges/bench"
    flags = [
        "--pred",
        bench / maps,
        "--gt",
        bench / "groundTruth",
        "--thresholds",
        5,
        "--save_dir",
        tmp_path,
    ]
    assert run_command("eval_regions", [*map(str, flags)]) == 0
    files = sorted((bench / expected).glob("eval_[cR]*"))
    assert len(files) == 5
    for file in files:
        np.testing.assert_allclose(np.loadtxt(tmp_path / file.name), np.loadtxt(file), atol=1e-5)
    assert run_command("compare", [str(tmp_path), str(tmp_path), "--key", "vi_ois"]) == 0
    assert "1.1156" in capsys.readouterr().out
