import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from ppseg_repro.cli.main import run_command


@pytest.fixture
def check(tmp_path, make_pairs, monkeypatch, capsys):
    """Runs the command on a clean train and val split, or on whatever the test made of them."""
    make_pairs(tmp_path / "train", ["a", "b", "舌 $x$"])
    make_pairs(tmp_path / "val", ["v"])
    monkeypatch.chdir(tmp_path)
    folders = ["--images", "train/images", "val/images", "--masks", "train/masks", "val/masks"]

    def run(*flags, source=folders):
        code = run_command("check_data", [*source, "--save_dir", "out", *flags])
        return code, "".join(capsys.readouterr())

    return run


def test_clean_data_is_summarised_with_a_contact_sheet(check, tmp_path):
    code, text = check()
    assert code == 0 and "No faults or warnings" in text
    for fact in ("train/images: 3 pairs", "32×24 in 3", "0/255 in 3", "1: 18.75%"):
        assert fact in text
    assert "#3 train/images/舌 $x$.png" in (tmp_path / "out/report.txt").read_text("utf-8")
    assert Image.open("out/contact_sheet.png").width > 4 * 220


def test_every_fault_is_found_in_one_run(check, tmp_path, save):
    save(tmp_path / "train/images/lonely.png", np.zeros((24, 32)))
    save(tmp_path / "train/masks/a.png", np.zeros((5, 5)))
    (tmp_path / "train/images/b.png").write_bytes(b"cut")
    shutil.copy("train/images/舌 $x$.png", "val/images/v.png")
    code, text = check()
    assert code == 1 and "faults found: 4" in text
    for fact in ("lonely.png", "a.png is 5×5", "b.png is damaged", "are the same photo"):
        assert fact in text


def test_empty_and_inverted_masks_are_warned_of(check, tmp_path, save, square):
    save(tmp_path / "train/masks/a.png", 0 * square)
    save(tmp_path / "train/masks/b.png", 255 - 255 * square)
    code, text = check()
    assert code == 0
    assert "no foreground (1): a.png" in text and "white border (1): b.png" in text


def test_labels_that_may_not_follow_an_exif_orientation_are_named(check, tmp_path, save):
    for name, orientation in {"a": 3, "b": 6}.items():
        exif, path = Image.Exif(), tmp_path / f"train/images/{name}.png"
        exif[274] = orientation
        save(path, Image.open(path), exif=exif)
    code, text = check()
    assert code == 1 and "b.png is 24×32: one is transposed or rotated. The photo is turned" in text
    assert "EXIF orientation; see the contact sheet (1): a.png" in text


def test_a_resaved_copy_in_another_split_is_warned_of(check, tmp_path, save, square):
    y, x = np.mgrid[:24, :32]
    photo = np.dstack([8 * x, 10 * y, 4 * (x + y)])
    save(tmp_path / "train/images/a.png", photo)
    save(tmp_path / "val/images/w.jpg", photo.repeat(4, 0).repeat(4, 1), quality=95)
    save(tmp_path / "val/masks/w.png", square.repeat(4, 0).repeat(4, 1))
    assert "look like the same photo" in check()[1]


def test_classes_are_counted_and_an_absent_one_named(check, tmp_path, save, square):
    for path in tmp_path.glob("*/masks/*"):
        save(path, square * 2)
    text = check("--num_classes", "3")[1]
    assert "0/2 in 3" in text and "2: 18.75%" in text and "no pixel of class 1" in text


def test_list_files_are_checked_for_leaks(check, tmp_path):
    for name in ("train.txt", "val.txt"):
        (tmp_path / name).write_text("train/images/a.png train/masks/a.png\n")
    code, text = check(source=["--lists", "train.txt", "val.txt"])
    assert code == 1 and "(train.txt) and train/images/a.png (val.txt) are the same" in text


def test_a_config_is_checked(check, tmp_path):
    (tmp_path / "mine.yml").write_text("own_data: {images: train/images, masks: train/masks}")
    code, text = check(source=["-c", "mine.yml"])
    assert code == 0 and "train: 2 pairs" in text and "val: 1 pairs" in text


def test_the_report_is_not_written_among_the_data(check, tmp_path):
    code, text = check("--save_dir", "val/masks")
    assert code == 1 and "holds the data" in text
    assert len(list(tmp_path.glob("val/masks/*"))) == 1


def test_folders_need_neither_paddle_nor_opencv():
    script = "import sys, ppseg_repro.cli.check_data; print({'paddle', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
