"""The docs' examples run, on tiny stand-ins for the data sets and the reader's files."""

import argparse
import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest
import yaml
from scipy.io import savemat
from scipy.ndimage import gaussian_filter

from ppseg_repro.backend.internals import onnx_obstacle
from ppseg_repro.cli.main import run_command
from ppseg_repro.io.images import write_image
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.scoring.suite import read_suite
from ppseg_repro.studies.files import read_study
from tests.clinic import write_task

ROOT = Path(__file__).parents[1]
PAGES = {
    path.stem: path
    for path in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    if "api" not in path.parts
}
SHORT = ["--iters", "1", "--batch_size", "1", "--no_vdl"]
NARROW = ["--opts", "model.backbone={type: VGG16, widths: [2, 2, 2, 2, 2]}"]
NOT_RUN = ("board", "reproduce", "import_u2net")
"""They serve for ever, train for hours, or need the authors' files. Their flags are parsed."""
BOX = np.pad(np.ones((16, 20), bool), ((6, 10), (8, 12)))
LINE = np.eye(32, 40, dtype=bool)


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page].read_text("utf-8"), re.S | re.M)


def commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        if found := re.match(r"(?:ppseg-repro |python tools/)(\w+)(?:\.py)?(.*)", line):
            yield found[1], shlex.split(found[2], comments=True)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("docs"), np.random.default_rng(0)

    def photo(path):
        write_image(
            root / path,
            random.integers(0, 100, (32, 40, 3), np.uint8) + BOX[..., None] * np.uint8(99),
        )

    def picture(path, values):
        write_image(root / path, (values * 255).astype(np.uint8))

    for split in ("train", "val", "test"):
        photo(f"data/BSDS500/data/images/{split}/{split}.jpg")
        (truth := root / f"data/BSDS500/data/groundTruth/{split}/{split}.mat").parent.mkdir(
            parents=True
        )
        savemat(
            truth,
            {"groundTruth": np.array([{"Boundaries": LINE, "Segmentation": BOX + 1}], object)},
        )
    picture("my_maps/test.png", gaussian_filter(LINE * 2.0, 1))
    picture("my_regions/test.png", BOX)
    for number in range(1, 41):
        split = "test" if number <= 20 else "training"
        photo(f"data/DRIVE/{split}/images/{number:02}_{split}.png")
        picture(f"data/DRIVE/{split}/1st_manual/{number:02}_manual1.png", BOX)
        picture(f"data/DRIVE/{split}/mask/{number:02}_{split}_mask.png", BOX | ~BOX)
    for number in range(1, 21):
        picture(f"out/drive/{number:02}_test.png", BOX)
    for folder in ("out/sod", "data/SOD/masks"):
        picture(f"{folder}/a.png", BOX)
    for name in ("my_data/{}/a", "my_data/{}/b", "my_data/{}/c", "held_out/{}/d"):
        photo(name.format("images") + ".jpg")
        picture(name.format("masks") + ".png", BOX)
    for split, name in (("train", "a"), ("val", "b")):
        (root / f"my_data/{split}.txt").write_text(f"images/{name}.jpg masks/{name}.png")
    for path in ("photo.jpg", "photos/a.jpg", "new_photos/a.jpg"):
        photo(path)
    return root


@pytest.fixture
def reader(stand_ins, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "reader"))
    monkeypatch.setenv("PPSEG_REPRO_DATA", "data")


def follow(page, names=None):
    """Run a page from top to bottom. Its first whole config is the reader's my.yml."""
    photo = np.zeros((32, 40, 3), np.uint8)
    names = {"photo": photo, "rgb_array": photo, **(names or {})}
    for language, text in blocks(page):
        if language == "yaml" and "_base_" in text and not Path("my.yml").exists():
            Path("my.yml").write_text(text)
        if language == "python":
            exec(text, names)
        for name, flags in commands(text) if language in ("sh", "bash") else ():
            if name == "train":
                flags += SHORT + NARROW * ("hed" in " ".join(flags))
            if name not in NOT_RUN:
                assert run_command(name, flags) == 0, (name, flags)
    return names


def test_the_readme(reader, needs_encoder):
    needs_encoder("base")
    assert follow("README")["probabilities"].shape == (32, 40)


def test_the_tutorial(reader, needs_encoder):
    needs_encoder("small")
    follow("own-data")
    assert Path("found/cutout/a.png").is_file() and Path("exported/deploy.yaml").is_file()


def test_the_tutorial_for_scans(reader, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    write_task(Path("my_scans"))
    shutil.copytree("my_scans/imagesTr", "new_scans")
    if onnx_obstacle():
        pytest.skip("ONNX cannot be written here")
    names = follow("scans")
    assert Path("found/scan0.nii.gz").is_file() and Path("exported/model.onnx").is_file()
    np.testing.assert_allclose(names["exported"], names["probabilities"], atol=1e-4)


def test_training_and_prediction(reader):
    follow("training")
    Path("output/sd_unet_drive_fast").rename("output/my")
    assert follow("prediction")["probability"].shape == (32, 40)


def test_scoring(reader):
    flags = [
        "--pred",
        "out/drive",
        "--gt",
        "data/DRIVE/test/1st_manual",
        "--fov",
        "data/DRIVE/test/mask",
    ]
    assert run_command("eval_masks", [*flags, "--save_dir", "scores/drive_baseline"]) == 0
    for name in ("A", "B", "A_seed0", "A_seed1", "B_seed0", "B_seed1"):
        shutil.copytree("scores/drive_baseline", name)
    assert follow("scoring", {"examples": [("a", BOX * 1.0, BOX)]})["result"].scores["f1"] == 1


def test_edges(reader):
    logits = paddle.to_tensor(20 * gaussian_filter(LINE * 1.0, 1)[None, None] - 5)
    truths = ["data/BSDS500/data/groundTruth/test/test.mat"]
    names = follow("edges", {"model": lambda _: logits, "photos": [0], "truth_files": truths})
    assert names["result"].scores["ods"] > 0.8


def test_from_a_model_to_a_paper(reader):
    logits = paddle.to_tensor(20 * gaussian_filter(LINE * 1.0, 1)[None, None] - 5)
    Path("suite.yml").write_text(dict(blocks("paper"))["yaml"])
    follow("paper", {"model": lambda _: logits, "test_photos": [("test", 0)]})
    assert re.search(r"Ours & (0\.[89]|1\.0)", Path("edges.tex").read_text())
    assert Path("bsds500.pdf").is_file() and Path("examples.png").is_file()


@pytest.mark.skipif(bool(onnx_obstacle()), reason="ONNX cannot be written here")
def test_export(reader, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    assert follow("export")["probability"].shape == (32, 40)


def test_adding_a_paper_takes_one_file_and_one_import(reader):
    code = dict(blocks("adding-a-paper"))
    package = shutil.copytree(ROOT / "ppseg_repro", Path("clone/ppseg_repro"))
    for name in ("configs", "weights"):
        Path("clone", name).symlink_to(ROOT / name)
    (package / "models/two_scale.py").write_text(code["python"])
    with (package / "models/__init__.py").open("a") as file:
        file.write("from ppseg_repro.models import two_scale\n")
    Path("configs").mkdir()
    Path("configs/two_scale_drive.yml").write_text(code["yaml"])
    for name, flags in commands(code["sh"]):
        flags += {"train": [*SHORT, "--stock_kernels"], "val": ["--stock_kernels"]}.get(name, [])
        command = [sys.executable, str(ROOT / f"tools/{name}.py"), *flags]
        output = subprocess.check_output(
            command, env=os.environ | {"PYTHONPATH": "clone"}, text=True
        )
        assert "brier" in output


@pytest.mark.parametrize("page", PAGES)
def test_every_command_config_and_link_of_a_page_is_real(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_task(Path("my_scans"), count=1)  # A config of scans takes its classes from them.
    for language, text in blocks(page) if page not in ("paddleseg", "adding-a-paper") else ():
        for name, flags in commands(text) if language in ("sh", "bash") else ():
            parser = argparse.ArgumentParser()
            importlib.import_module(f"ppseg_repro.cli.{name}").add_arguments(parser)
            parser.parse_args(flags)
        if language == "yaml":
            (tmp_path / "example.yml").write_text(text)
            readers = {"arms": read_study, "sets": read_suite}
            read = next((readers[key] for key in yaml.safe_load(text) if key in readers), Recipe)
            read(tmp_path / "example.yml")
    text = PAGES[page].read_text("utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
        ]
