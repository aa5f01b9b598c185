import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import ppseg_repro
from ppseg_repro.cli.main import run_command
from ppseg_repro.metrics.edges import evaluate_edges, suppress_non_maxima
from ppseg_repro.reports.curves import plot_pr_curves
from ppseg_repro.scoring.results import load_result

NAMES = ["a", "b 2", "边缘"]


def save_truth(path, truth):
    cells = np.empty((1, len(truth)), object)
    cells[0] = [{"Boundaries": annotation.astype(np.uint8)} for annotation in truth]
    savemat(path, {"groundTruth": cells})


def save_map(path, array):
    if path.suffix == ".npy":
        np.save(path, array)
    elif path.suffix == ".mat":
        savemat(path, {"ucm2": array})
    else:
        Image.fromarray(array).save(path)


class Job:
    """Folders of maps and truth, and the command on them."""

    def __init__(self, root, scenes, capsys):
        self.pred, self.gt, self.out = root / "pred", root / "gt", root / "out"
        self.maps, self.truths = zip(*scenes, strict=True)
        self.capsys = capsys
        self.gt.mkdir(parents=True)
        for name, truth in zip(NAMES, self.truths, strict=True):
            save_truth(self.gt / f"{name}.mat", truth)
        self.store(".png", lambda levels: levels)

    def store(self, suffix, convert):
        shutil.rmtree(self.pred, ignore_errors=True)
        self.pred.mkdir()
        for name, levels in zip(NAMES, self.maps, strict=True):
            save_map(self.pred / f"{name}{suffix}", convert(levels))

    def arguments(self, *flags):
        return [*map(str, ("--pred", self.pred, "--gt", self.gt, "--save_dir", self.out, *flags))]

    def counts(self, *flags):
        assert run_command("eval_bsds", self.arguments(*flags)) == 0
        return load_result(self.out).counts.tolist()

    def expected(self, **settings):
        return evaluate_edges(self.maps, self.truths, **settings).counts.tolist()

    def refusal(self, *flags):
        assert run_command("eval_bsds", self.arguments(*flags)) == 1
        assert not (self.out / "metrics.json").exists()
        return self.capsys.readouterr().err


@pytest.fixture
def plotted(monkeypatch):
    """The curves that would be plotted; drawing them is slow."""
    curves = {}
    monkeypatch.setattr(
        "ppseg_repro.scoring.output.plot_pr_curves", lambda given, path: curves.update(given)
    )
    return curves


@pytest.fixture
def job(tmp_path, scene, capsys, plotted):
    return Job(tmp_path, map(scene, range(3)), capsys)


def as_ucm2(levels):
    doubled = np.random.default_rng(0).random(np.multiply(levels.shape, 2) + 1)
    doubled[2::2, 2::2] = levels / 255
    return doubled


@pytest.mark.parametrize(
    ("suffix", "convert"),
    [
        (".PNG", lambda levels: np.dstack([levels] * 3)),
        (".png", lambda levels: levels * np.uint16(257)),
        (".tif", lambda levels: levels * np.uint16(257)),
        (".tif", lambda levels: (levels / 255).astype("f4")),
        (".npy", lambda levels: (levels / 255).astype("f4")[None, None]),
        (".mat", lambda levels: levels / 255),
        (".mat", as_ucm2),
    ],
)
def test_every_format_gives_the_clean_files_counts(job, suffix, convert):
    job.store(suffix, convert)
    for litter in "Thumbs.db", "._a.png":
        (job.pred / litter).write_bytes(b"litter")
    assert job.counts() == job.expected()
    assert job.counts("--no_nms") == job.expected(nms=False)


@pytest.mark.parametrize("dark_lines", [False, True])
def test_truth_as_images_of_either_polarity(job, dark_lines):
    job.truths = [truth[0] for truth in job.truths]
    for name, truth in zip(NAMES, job.truths, strict=True):
        (job.gt / f"{name}.mat").unlink()
        Image.fromarray(truth ^ dark_lines).save(job.gt / f"{name}.png")
    assert job.counts() == job.expected()


def test_thinned_maps_need_a_flag(job):
    job.maps = [np.rint(suppress_non_maxima(m / 255) * 255).astype("u1") for m in job.maps]
    job.store(".png", lambda levels: levels)
    message = job.refusal()
    assert "a.png" in message and "--no_nms" in message
    assert job.counts("--no_nms") == job.expected(nms=False)
    assert job.counts("--nms") == job.expected(nms=True)


def test_dark_on_white_maps_need_a_flag(job):
    job.store(".png", lambda levels: 255 - levels)
    message = job.refusal()
    assert "a.png" in message and "--invert" in message
    assert job.counts("--invert") == job.expected()
    assert job.counts("--no_invert") != job.expected()


@pytest.mark.parametrize("shape", [(72, 100), (90, 90)])
def test_transposed_maps_need_a_flag(tmp_path, scene, capsys, plotted, shape):
    job = Job(tmp_path, [scene(seed, shape) for seed in range(3)], capsys)
    expected = job.counts()
    shutil.rmtree(job.out)
    job.store(".png", np.transpose)
    message = job.refusal()
    assert "a.png" in message and "--transpose" in message
    assert job.counts("--transpose") == expected


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda scores: np.where(scores > 0.5, np.nan, scores), "NaN"),
        (lambda scores: 12 * scores - 6, "sigmoid"),
        (lambda scores: 255 * scores, "outside [0, 1]"),
        (lambda scores: scores[1:], "100×71"),
    ],
)
def test_a_bad_map_stops_the_run_by_name(job, spoil, cause):
    (job.pred / "b 2.png").unlink()
    np.save(job.pred / "b 2.npy", spoil(job.maps[1] / 255))
    message = job.refusal()
    assert "b 2.npy" in message and cause in message


@pytest.mark.parametrize("file", ["pred/a.png", "gt/a.mat"])
def test_a_truncated_file_stops_the_run_by_name(job, tmp_path, file):
    path = tmp_path / file
    path.write_bytes(path.read_bytes()[:400])
    assert path.name in job.refusal()


def test_a_mat_file_of_something_else_is_not_truth(job):
    savemat(job.gt / "a.mat", {"groundTruth": np.eye(4)})
    assert "a.mat is not BSDS ground truth" in job.refusal()


def test_a_partial_set_is_never_scored_silently(job):
    (job.pred / "a.png").rename(job.pred / "other.png")
    assert "a.mat" in job.refusal()
    assert job.counts("--subset") == job.expected()[1:]
    notes = job.capsys.readouterr().err
    assert "a.mat" in notes and "other.png" in notes


def test_results_are_not_written_among_inputs(job):
    assert "holds the data" in job.refusal("--save_dir", job.pred)


def test_files_are_the_same_for_any_number_of_workers(job):
    def written(workers):
        job.counts("--workers", workers)
        return {path.name: path.read_bytes() for path in job.out.iterdir() if path.suffix != ".npz"}

    assert written(1) == written(2) == written(7)


def test_matlab_files_agree_with_the_json(job):
    counts = job.counts("--thresholds", 9, "--max_dist", 0.02)
    metrics = json.loads((job.out / "metrics.json").read_text())
    assert metrics["images"] == 3 and metrics["protocol"]["max_dist"] == 0.02
    summary = np.loadtxt(job.out / "eval_bdry.txt")[[0, 3, 6, 7]]
    keys = ["ods_threshold", "ods", "ois", "ap"]
    assert summary == pytest.approx([metrics[key] for key in keys], abs=1e-6)
    assert np.loadtxt(job.out / "边缘_ev1.txt")[:, 1:].tolist() == counts[2]
    assert np.loadtxt(job.out / "eval_bdry_thr.txt").shape == (9, 4)
    assert np.loadtxt(job.out / "eval_bdry_img.txt")[:, 0].tolist() == [1, 2, 3]


def test_overlays_are_ranked_and_their_names_stay_text(job, tmp_path, plotted):
    published = tmp_path / "_$a^$_bdry_thr.txt"
    published.write_text("0.02 0.02 0.02\r\n0.01 0.03 0.015\r\n")
    job.counts()
    earlier = job.out.rename(tmp_path / "earlier")
    assert "not a curve" in job.refusal("--overlay", earlier / "eval_bdry.txt")
    plotted.clear()
    job.counts("--overlay", published, earlier)
    assert {label.split()[-1] for label in plotted} == {"pred", "earlier", "_$a^$"}
    assert list(plotted)[-1] == "ODS 0.020  _$a^$"
    plot_pr_curves(plotted, [tmp_path / "plot.png"])
    with Image.open(tmp_path / "plot.png") as picture:
        assert picture.size == (780, 780)


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def test_the_command_imports_no_training_framework(job):
    code = (
        "import sys; from ppseg_repro.cli.main import run_command\n"
        "assert run_command('eval_bsds') == 0\n"
        "assert not {'paddle', 'paddleseg', 'cv2', 'torch'} & set(sys.modules)"
    )
    assert "ODS" in run_python(code, *job.arguments())
    assert (job.out / "pr_curve.png").is_file()


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache folder is set by XDG")
@pytest.mark.parametrize("has_user_cache", [True, False])
def test_kernels_run_from_a_read_only_install(tmp_path, has_user_cache):
    package = tmp_path / "ppseg_repro"
    skipped = shutil.ignore_patterns("__pycache__", "weights")
    shutil.copytree(Path(ppseg_repro.__file__).parent, package, ignore=skipped)
    # A file in a folder's place stops even root from writing there.
    (package / "metrics/edges/__pycache__").touch()
    cache = tmp_path / "cache"
    cache.mkdir() if has_user_cache else cache.touch()
    environment = os.environ | {"XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": ""}
    code = (
        "import numpy; from ppseg_repro.metrics.edges.changes import _count_bits\n"
        "print(_count_bits(numpy.array([7], 'u8')))"
    )
    assert run_python(code, cwd=tmp_path, env=environment) == "3\n"
    assert any(tmp_path.glob("cache/**/*.nbi")) == has_user_cache
