"""A folder of scores replaces only an earlier one of its kind, and only once it is whole."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ppseg_repro.cli.main import run_command
from ppseg_repro.errors import UserError
from ppseg_repro.io.images import write_image
from ppseg_repro.metrics.base import Truth
from ppseg_repro.metrics.masks import MaskScorer
from ppseg_repro.metrics.saliency import SaliencyScorer

MASK = np.pad(np.ones((20, 12), bool), ((2, 18), (20, 8)))


def contents(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        write_image(f"gt/{name}.png", MASK * np.uint8(255))
        write_image(f"pred/{name}.png", np.roll(MASK, 1) * np.uint8(255))
    folders = ["--pred", "pred", "--gt", "gt", "--save_dir", "out"]
    return lambda *flags, command="eval_masks": run_command(command, [*folders, *flags])


@pytest.mark.parametrize(
    "name", ["metrics.json", "per_image.csv", "pr_curve.png", "worst/01_a.png"]
)
def test_a_file_of_the_users_stops_the_command(run, capsys, name):
    Path("out/worst").mkdir(parents=True)
    Path("out", name).write_text('{"mine": 1}')
    assert run() == 1 and name in capsys.readouterr().err
    assert contents() == {Path("out", name): b'{"mine": 1}'}


@pytest.mark.parametrize("listed", [True, False], ids=["listed", "format 1"])
def test_only_its_own_earlier_pictures_are_deleted(run, listed):
    assert run() == 0
    if not listed:
        arrays = {key: value for key, value in np.load("out/counts.npz").items() if key != "files"}
        np.savez("out/counts.npz", **arrays)
    write_image("out/worst/03_mine.png", MASK * np.uint8(9))
    assert run("--worst", "1") == 0
    assert sorted(path.name for path in Path("out/worst").iterdir()) == ["01_a.png", "03_mine.png"]


def test_another_measures_scores_and_a_full_disk_change_nothing(run, file_size_limit):
    assert run() == 0
    before = contents()
    assert run(command="eval_saliency") == 1
    with file_size_limit(5000):
        assert run("--threshold", "0.3", "--worst", "1") == 1
    assert contents() == before
    assert (
        run("--overwrite", command="eval_saliency") == 0 and not Path("out/roc_curve.png").exists()
    )


def test_a_kill_between_two_moves_leaves_a_folder_that_can_be_written_again(run, monkeypatch):
    def dying(path, target, move=Path.replace):
        if target == Path("out/pr_curve.png"):
            raise KeyboardInterrupt
        return move(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", dying)
        assert run() == 130
    assert not Path("out/metrics.json").exists() and run() == 0


def test_plots_come_as_vector_graphics(run):
    assert run("--plot_format", "pdf", "svg") == 0
    assert Path("out/pr_curve.pdf").read_bytes().startswith(b"%PDF")
    assert "<svg" in Path("out/roc_curve.svg").read_text()


def test_check_data_and_compare_leave_the_users_files(run):
    assert run() == 0
    for name in ("report.txt", "comparison.json"):
        Path(name).write_text("mine")
    assert run_command("check_data", ["--images", "pred", "--masks", "gt", "--save_dir", "."]) == 1
    assert run_command("compare", ["out", "out", "--save_dir", "."]) == 1
    assert Path("report.txt").read_text() == Path("comparison.json").read_text() == "mine"


@pytest.mark.parametrize("scorer", [MaskScorer, SaliencyScorer])
@pytest.mark.parametrize(("maps", "sign"), [(1.0 - MASK, "inverted"), (1.0 * MASK.T, "transposed")])
def test_a_scorer_refuses_in_python_what_the_command_refuses(scorer, maps, sign):
    checking = scorer()
    checking.add("a", maps, Truth(MASK))
    with pytest.raises(UserError, match=sign):
        checking.result()
    unchecked = scorer(checked=False)
    unchecked.add("a", maps, Truth(MASK))
    assert unchecked.result().scores[scorer.key] < 0.3


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize("installed", [True, False])
def test_chinese_names_are_told_apart_in_pictures(run, monkeypatch, installed):
    if not installed:
        from ppseg_repro.reports import fonts

        only_latin = fonts._fonts()[:1]
        monkeypatch.setattr(fonts, "_fonts", lambda: only_latin)
        monkeypatch.setattr(fonts, "_best_font", fonts._best_font.__wrapped__)
    pictures = []
    for name in ("舌头", "血管"):
        write_image(f"{name}/{name}.png", np.eye(30, dtype=np.uint8) * 255)
        write_image(f"truth_{name}/{name}.png", np.eye(30, dtype=np.uint8) * 255)
        edges = ["--pred", name, "--gt", f"truth_{name}", "--no_nms", "--save_dir", f"{name}_out"]
        assert run_command("eval_bsds", edges) == 0
        assert run_command("check_data", ["--images", name, "--masks", f"truth_{name}"]) == 0
        files = (f"{name}_out/pr_curve.png", "output/check_data/contact_sheet.png")
        pictures.append([Image.open(file).tobytes() for file in files])
    assert all(first != second for first, second in zip(*pictures, strict=True))
