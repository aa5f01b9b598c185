import csv
import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from ppseg_repro.cli.main import run_command
from ppseg_repro.io.images import write_image

both_commands = pytest.mark.parametrize("command", ["eval_masks", "eval_saliency"])


def write_set(root, names="abc", shape=(48, 64), alter=lambda levels: levels):
    random = np.random.default_rng(0)
    for name in names:
        field, noise = gaussian_filter(random.normal(size=(2, *shape)), (0, 4, 4))
        levels = (128 + 3000 * (field + noise / 3)).clip(0, 255).astype(np.uint8)
        write_image(root / "gt" / f"{name}.png", (field > 0) * np.uint8(255))
        write_image(root / "pred" / f"{name}.png", alter(levels))
    return root


def run(command, root, *flags, pred="pred", gt="gt", out="out"):
    folders = ["--pred", root / pred, "--gt", root / gt, "--save_dir", root / out]
    return run_command(command, [str(word) for word in (*folders, *flags)])


def scores(command, root, *flags, **folders):
    assert run(command, root, *flags, **folders) == 0
    found = json.loads((root / "out/metrics.json").read_bytes())
    del found["protocol"]
    return found


def test_second_observer_on_drive(real_data, tmp_path):
    drive = real_data / "DRIVE/test"
    folders = {"pred": drive / "2nd_manual", "gt": drive / "1st_manual"}
    found = scores("eval_masks", tmp_path, "--fov", drive / "mask", **folders)
    known = {
        "f1": 0.789059,
        "accuracy": 0.947281,
        "tpr": 0.774637,
        "tnr": 0.972462,
        "iou": 0.651608,
    }
    assert {key: found[key] for key in known} == pytest.approx(known, abs=1e-6)
    assert found["whole_image"]["accuracy"] == pytest.approx(0.963703, abs=1e-6)


def test_dss_on_sod(real_data, reference, tmp_path):
    folders = {"pred": reference / "saliency/DSS_on_SOD", "gt": real_data / "SOD/masks"}
    found = scores("eval_saliency", tmp_path, **folders)
    known = {"max_f": 0.843922, "mae": 0.121322, "s_measure": 0.751368, "weighted_f": 0.718244}
    assert {key: found[key] for key in known} == pytest.approx(known, abs=1e-6)


def test_chase_is_chosen_by_pattern(real_data, tmp_path):
    folders = {"pred": real_data / "CHASE_DB1/*1?_2ndHO.png", "gt": real_data / "CHASE_DB1/*1stHO*"}
    assert scores("eval_masks", tmp_path, "--subset", **folders)["images"] == 4


@both_commands
@pytest.mark.parametrize(
    ("alter", "shape", "flag"),
    [
        (np.invert, (48, 64), "--invert"),
        (np.transpose, (48, 64), "--transpose"),
        (np.transpose, (64, 64), "--transpose"),
    ],
)
def test_altered_maps_name_the_flag_that_restores_them(
    tmp_path, capsys, command, alter, shape, flag
):
    clean = scores(command, write_set(tmp_path / "clean", shape=shape))
    root = write_set(tmp_path / "altered", shape=shape, alter=alter)
    assert run(command, root) == 1
    message = capsys.readouterr().err
    assert flag in message and ".png" in message and not (root / "out").exists()
    assert scores(command, root, flag) == clean
    assert run(command, tmp_path / "clean", flag) == 1


@both_commands
def test_one_inverted_truth_is_named(tmp_path, capsys, command):
    root = write_set(tmp_path, names="abcdef", alter=lambda levels: (levels > 127) * np.uint8(255))
    write_image(root / "gt/b.png", ~np.asarray(Image.open(root / "gt/b.png")))
    assert run(command, root) == 1
    assert "opposites for b.png" in capsys.readouterr().err
    assert scores(command, root, "--no_invert")["images"] == 6


@both_commands
def test_other_sizes_and_partial_sets_need_a_flag(tmp_path, capsys, command):
    root = write_set(tmp_path, alter=lambda levels: levels.repeat(2, 0).repeat(3, 1))
    (root / "pred/b.png").unlink()
    assert run(command, root) == 1
    assert "b.png" in (message := capsys.readouterr().err) and "--subset" in message
    assert run(command, root, "--subset") == 1
    assert "--resize" in capsys.readouterr().err
    found = scores(command, root, "--subset", "--resize")
    assert found["images"] == 2 and found.get("f1", found.get("max_f")) > 0.8


def test_ones_are_a_mask_among_masks_but_black_among_maps(tmp_path):
    root = write_set(tmp_path, alter=lambda levels: (levels > 127) * np.uint8(255))
    clean = scores("eval_masks", root)
    ones = np.asarray(Image.open(root / "pred/a.png")) // 255
    write_image(root / "pred/a.png", ones)
    assert scores("eval_masks", root) == clean
    write_image(write_set(root) / "pred/a.png", ones)
    scores("eval_masks", root)
    with (root / "out/per_image.csv").open() as table:
        assert next(csv.DictReader(table))["tp"] == "0"


@both_commands
def test_outputs_keep_names_as_text_whatever_the_workers(tmp_path, command):
    root = write_set(tmp_path, names=["=1+1", "$x^$", "舌, 1"])
    assert scores(command, root, "--workers", 1) == scores(
        command, root, "--workers", 3, "--worst", 2
    )
    with (root / "out/per_image.csv").open(encoding="utf-8-sig") as table:
        rows = list(csv.DictReader(table))
    assert [row["name"] for row in rows] == ["$x^$", "'=1+1", "舌, 1"]
    rows.sort(key=lambda row: row.get("f1") or row["s_measure"])
    expected = [f"0{rank}_{row['name'].lstrip(chr(39))}" for rank, row in enumerate(rows[:2], 1)]
    assert sorted(path.stem for path in (root / "out/worst").iterdir()) == expected
    assert Image.open(root / "out/pr_curve.png").size == (780, 780)


def test_three_classes_and_the_colours_of_errors(tmp_path):
    write_image(tmp_path / "gt/a.png", np.array([[0, 1, 0, 2, 1, 255]], np.uint8))
    write_image(tmp_path / "pred/a.png", np.array([[0, 0, 1, 2, 2, 1]], np.uint8))
    found = scores("eval_masks", tmp_path, "--num_classes", 3)
    assert [found["classes"][index]["iou"] for index in "012"] == pytest.approx([1 / 3, 0, 1 / 2])
    picture = np.asarray(Image.open(tmp_path / "out/worst/01_a.png").convert("RGB"))
    black, blue, orange, white, yellow, grey = picture[0, :6].tolist()
    assert (black, white, grey) == ([0] * 3, [255] * 3, [60] * 3)
    assert (blue, orange, yellow) == ([86, 180, 233], [213, 94, 0], [240, 228, 66])


def test_inverted_field_of_view_is_refused(tmp_path, capsys):
    root = write_set(tmp_path, names="a")
    write_image(root / "fov/a.png", np.pad(np.zeros((44, 60), np.uint8), 2, constant_values=255))
    assert run("eval_masks", root, "--fov", root / "fov") == 1
    assert "looks inverted" in capsys.readouterr().err


@both_commands
def test_nothing_is_written_among_the_inputs(tmp_path, command):
    root = write_set(tmp_path)
    assert run(command, root, out="pred") == 1
    assert len(list((root / "pred").iterdir())) == 3


def test_memory_does_not_grow_with_the_set(tmp_path):
    def peak(count):
        root = write_set(tmp_path / str(count), names="a", shape=(300, 300))
        for index in range(count):
            for folder in (root / "pred", root / "gt"):
                (folder / f"{index}.png").write_bytes((folder / "a.png").read_bytes())
        tracemalloc.start()
        assert run("eval_masks", root, "--workers", 1) == 0
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    few, many = peak(10), peak(110)
    assert many - few < 100 * 300 * 300 / 4


def test_commands_import_no_heavy_library():
    commands = ", ".join(f"ppseg_repro.cli.{name}" for name in ("eval_masks", "eval_saliency"))
    code = f"import sys, {commands}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"paddle", "cv2", "matplotlib", "scipy", "numba"} & set(loaded.stdout.split())


def write_outlined_set(root, objects, empty):
    """Perfect predictions for truth of 0 and 1 with an ignored border; the empty ones first."""
    for index in range(empty + objects):
        labels = np.pad(np.zeros((20, 30), np.uint8), 2, constant_values=255)
        labels[8:14, 8:14] = index >= empty
        write_image(root / "gt" / f"{index}.png", labels)
        write_image(root / "pred" / f"{index}.png", (labels == 1) * np.uint8(255))
    return root


def test_255_is_ignored_also_in_the_masks_that_have_no_object(tmp_path):
    assert scores("eval_masks", write_outlined_set(tmp_path, objects=2, empty=1))["f1"] == 1


def test_a_set_whose_255_could_be_either_needs_a_flag(tmp_path, capsys):
    root = write_outlined_set(tmp_path, objects=1, empty=3)
    assert run("eval_masks", root) == 1
    assert "3.png" in (message := capsys.readouterr().err) and "--ignore_255" in message
    assert scores("eval_masks", root, "--ignore_255")["f1"] == 1
