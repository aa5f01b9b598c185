"""Labels as annotation tools save them: read rightly, or refused with a declaration that works."""

import base64
import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy import ndimage

from ppseg_repro.cli.main import run_command
from ppseg_repro.io.images import write_image

SIZE = (40, 60)
CORNERS = [(12, 8), (45, 10), (41, 30), (15, 28)]


def polygon():
    canvas = Image.new("1", SIZE[::-1])
    ImageDraw.Draw(canvas).polygon(CORNERS, 1, 1)
    return np.array(canvas)


MASK = polygon()
RING = ndimage.binary_dilation(MASK, iterations=2) & ~MASK
TWO = MASK.astype(np.uint8) + (MASK & (np.arange(60) > 30))
CELLS = (np.cumsum(MASK).reshape(SIZE) // 4 + 1) * MASK
NOISE = np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)


@pytest.fixture
def score(tmp_path, monkeypatch, capsys):
    """The scores of pred/ against gt/, or else the message."""
    monkeypatch.chdir(tmp_path)
    write_image("pred/a.png", MASK * np.uint8(255))
    Path("gt").mkdir()

    def run(*flags, command="eval_masks", gt="gt"):
        folders = ["--pred", "pred", "--gt", gt, "--save_dir", "out"]
        if run_command(command, [*folders, *flags]):
            return capsys.readouterr().err
        return json.loads(Path("out/metrics.json").read_text(encoding="utf-8"))

    return run


def pasted(message):
    return shlex.split(re.search(r"command line: +(.*)", message)[1])


@pytest.mark.parametrize(
    ("labels", "declaration"),
    [
        ((MASK * 15 + RING * 255).astype(np.uint8), None),
        (np.pad(MASK[1:-1, 1:-1] + np.uint8(1), 1, constant_values=255), None),
        (CELLS.astype(np.uint8), None),
        ((CELLS * 7).astype(np.uint16), None),
        (np.where(RING, 255, CELLS % 20 + MASK).astype(np.uint8), "{thing: 1-20, ignore: 255}"),
        (np.array([0, 100, 200], np.uint8)[TWO], "{thing: [100, 200]}"),
        (np.array([(0, 0, 0), (255, 0, 0), (255, 128, 0)], np.uint8)[TWO], "{thing: rest}"),
        (np.array([(0, 0, 0), (0, 0, 1), (0, 0, 2)], np.uint8)[TWO], "{thing: rest}"),
    ],
    ids=["void", "watershed", "cells", "16-bit", "voc objects", "greys", "colours", "one channel"],
)
def test_unclear_truth_is_refused_and_a_declaration_reads_it(score, labels, declaration):
    write_image("gt/a.png", labels)
    message = score()
    assert "a.png" in message and "The set holds" in message
    assert score(*(["--classes", declaration] if declaration else pasted(message)))["f1"] == 1


@pytest.mark.parametrize("values", [(1, 2), ((255, 0, 0), (0, 255, 0))])
def test_files_that_each_show_another_class_are_not_merged_unasked(score, values):
    write_image("pred/b.png", MASK * np.uint8(255))
    for name, value in zip("ab", values, strict=True):
        write_image(f"gt/{name}.png", np.multiply.outer(MASK, value).astype(np.uint8))
    assert "mark different things" in score()
    assert score("--classes", "{thing: rest}")["f1"] == 1


@pytest.mark.parametrize(("command", "key"), [("eval_saliency", "max_f"), ("eval_bsds", "ods")])
def test_the_other_commands_take_the_same_declaration(score, command, key):
    marked = MASK if key == "max_f" else np.eye(*SIZE, dtype=bool)
    write_image("pred/a.png", marked * np.uint8(255))
    write_image(
        "gt/a.png",
        np.where(marked, 15, np.pad(np.zeros((38, 58)), 1, constant_values=255)).astype("u1"),
    )
    flags = ["--no_nms"] * (key == "ods")
    message = score(*flags, command=command)
    assert score(*flags, *pasted(message), command=command)[key] == pytest.approx(1)


@pytest.mark.parametrize("colours", [NOISE, NOISE[..., :1], NOISE[..., :1] // 4 + 100])
def test_a_cut_outs_alpha_is_its_mask(score, colours):
    write_image("gt/a.png", np.dstack([colours, MASK * np.uint8(255)]))
    assert score()["f1"] == 1


def test_names_reach_the_scores_and_predictions_may_be_in_the_truths_colours(score):
    colours = np.array([(255, 255, 255), (0, 0, 200), (200, 0, 0)], np.uint8)
    write_image("gt/a.png", colours[TWO])
    Path("classes.yml").write_text("舌: '#0000C8'\nbackground: '#ffffff'\n=lip: '#c80000'", "utf-8")
    for prediction in (TWO, colours[TWO]):
        write_image("pred/a.png", prediction)
        classes = score("--classes", "classes.yml")["classes"]
        assert {name: each["iou"] for name, each in classes.items()} == {
            "background": 1,
            "舌": 1,
            "=lip": 1,
        }
    assert "iou_舌,iou_=lip" in Path("out/per_image.csv").read_text("utf-8")


def test_predictions_that_may_be_places_or_values_need_their_own_declaration(score):
    for folder in ("gt", "pred"):
        write_image(f"{folder}/a.png", TWO)
    assert "--pred_classes" in score("--classes", "{b: 2, a: 1}")
    assert score("--classes", "{b: 2, a: 1}", "--pred_classes", "{b: 2, a: 1}")["iou"] == 1


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        ("{a: 1, b: 1}", "gives 1 to b"),
        ("{a: 1-5, b: 5-9}", "overlaps"),
        ("{a: 1.5}", "Give numbers"),
        ("{background: 0}", "2 to 255 different names"),
        ("{a: 1}", "the value 2, for which no class"),
    ],
)
def test_a_faulty_declaration_is_named(score, declaration, cause):
    write_image("gt/a.png", TWO)
    assert cause in score("--classes", declaration)


@given(st.lists(st.integers(0, 65535), min_size=2, max_size=9, unique=True))
def test_any_declared_values_become_their_places(tmp_path_factory, values):
    from ppseg_repro.io.labels import LabelReader

    places, path = np.arange(36).reshape(6, 6) % len(values), tmp_path_factory.mktemp("l") / "a.png"
    write_image(path, np.array(values, np.uint16)[places])
    classes = dict(zip(["background", *"abcdefgh"], values, strict=False))
    assert np.array_equal(LabelReader(classes=classes).truth(path), places)


def labelme(*shapes):
    record = {"shapes": list(shapes), "imagePath": "a.jpg", "imageHeight": 40, "imageWidth": 60}
    Path("gt/a.json").write_text(json.dumps(record), "utf-8-sig")


def test_labelme_files_are_read_among_their_photos(score):
    write_image("gt/a.jpg", NOISE)
    leaf = {"label": "leaf", "points": CORNERS}
    labelme(leaf, {"label": "__ignore__", "points": [(59, 39), (0, 25)], "shape_type": "rectangle"})
    found = score()
    assert found["classes"]["leaf"]["f1"] == 1 and found["protocol"]["scored_pixels"] == 25 * 60

    Image.fromarray(MASK[8:, 12:]).save(stream := io.BytesIO(), "PNG")
    patch = base64.b64encode(stream.getvalue()).decode()
    labelme({"label": "leaf", "points": [(12, 8), (59, 39)], "shape_type": "mask", "mask": patch})
    assert score()["f1"] == 1

    labelme(leaf, {"label": "stem", "points": [(25, 18), (28, 18)], "shape_type": "circle"})
    assert pasted(score())[1] == "{background: 0, leaf: leaf, stem: stem}"
    assert score("--classes", "{plant: [leaf, stem]}")["f1"] == 1


def coco(segmentation):
    content = {
        "images": [{"id": 5, "file_name": "C:\\set\\a.jpg", "height": 40, "width": 60}],
        "annotations": [{"image_id": 5, "category_id": 9, "segmentation": segmentation}],
        "categories": [{"id": 9, "name": "leaf"}, {"id": 1, "name": "unused"}],
    }
    Path("set.json").write_text(json.dumps(content))
    return "set.json"


def test_coco_polygons_and_both_kinds_of_run_lengths(score):
    from pycocotools import mask

    assert score(gt=coco([np.ravel(CORNERS).tolist()]))["f1"] > 0.95
    changes = np.flatnonzero(np.diff(MASK.T.ravel(), prepend=False, append=True))
    packed = mask.encode(np.asfortranarray(MASK))["counts"].decode()
    for counts in (np.diff(changes, prepend=0).tolist(), packed):
        assert score(gt=coco({"size": SIZE, "counts": counts}))["classes"]["leaf"]["f1"] == 1


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        ([], "A box is not a mask"),
        ([[0, 0, 1e9, 0, 0, 1e9]], "far outside"),
        ({"size": SIZE, "counts": [5, 10**6]}, "run lengths"),
        ({"size": [9, 9], "counts": "a2"}, "run lengths"),
        ({"size": SIZE}, "lacks 'counts'"),
    ],
)
def test_faulty_coco_shapes_are_refused_by_their_image(score, segmentation, cause):
    assert re.search(f"set.json/set/a.jpg .*{cause}", score(gt=coco(segmentation)))


def test_subfolders_pair_and_what_is_left_out_is_named(score, capsys):
    for name in ("p1/a", "p2/a"):
        write_image(f"pred/{name}.png", MASK * np.uint8(255))
        write_image(f"gt/{name}.png", MASK * np.uint8(255))
    for path in ("gt/a.png", "gt/old/a.png"):
        write_image(path, MASK * np.uint8(255))
    Path("gt/p1/b.nii.gz").touch()
    Path("gt/p1/loop").symlink_to("..")
    assert score()["images"] == 3
    notes = capsys.readouterr().err
    assert "gt/p1/b.nii.gz" in notes and "gt/old/a.png" in notes
