"""Runs whose scores could not be trusted stop, and what a run settles goes with its weights."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from PIL import Image

from ppseg_repro import load_model
from ppseg_repro.data.own import FolderDataset
from ppseg_repro.errors import UserError
from ppseg_repro.io.images import write_image
from ppseg_repro.recipes.recipe import Recipe


def own(shop, **data):
    """The tiny recipe on these folders."""
    settings = yaml.safe_load(Path("tiny.yml").read_text())
    for key in ("train_dataset", "val_dataset"):
        settings[key] = {"transforms": settings[key]["transforms"]}
    shop.write_config(yaml.safe_dump(settings | {"own_data": shop.data | data}, sort_keys=False))


def held_out(shop, split="val"):
    folders = shop.write_pairs(Path(split), count=3, size=(25, 25))
    return {f"{split}_{kind}": folder for kind, folder in folders.items()}


def scene(seed, size=(96, 64)):
    return cv2.resize(np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8), size)


@pytest.mark.parametrize("split", ["val", "test"])
@pytest.mark.parametrize(("name", "size"), [("copy.bmp", (96, 64)), ("copy.jpg", (192, 128))])
def test_a_training_photo_among_the_scored_ones_stops_the_run(shop, split, name, size):
    own(shop, **held_out(shop, "val") | (held_out(shop, "test") if split == "test" else {}))
    write_image("data/images/original.png", scene(0))
    write_image("data/masks/original.png", np.zeros((64, 96), np.uint8))
    write_image(f"{split}/images/{name}", cv2.resize(scene(0), size))
    write_image(f"{split}/masks/copy.png", np.zeros(size[::-1], np.uint8))
    message = shop.refusal("train", "--batch_size", 1)
    assert name in message and "original.png" in message
    shop.train("run", "--iters", 1, "--opts", "allow=shared_photos")


def test_val_stops_at_photos_that_the_weights_or_their_start_were_trained_on(shop):
    shop.train("first", "--iters", 2)
    seen = [f"test_dataset.test_{kind}={path}" for kind, path in shop.data.items()]
    seen = ["--opts", "test_dataset.type=FolderDataset", *seen]
    assert "4 of the test photos are trained on" in shop.refusal(
        "val", "--model_path", "first", *seen
    )
    assert "run high" in shop.run("val", "--model_path", "first", *seen, "allow=shared_photos")
    tested = {f"test_{kind}": path for kind, path in shop.data.items()}
    own(shop, **shop.write_pairs(Path("other"), size=(26, 26)), **tested)
    shop.train("second", "--iters", 2, "--opts", "model.pretrained=first")
    assert "4 of the test photos" in shop.refusal("val", "--model_path", "second")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("p{}/frame{}", {}),
        ("all/patient{}_visit{}", {}),
        ("kitchen{}_frame{}", {}),
        ("x{}-{}", {"group_by": r"x(\d+)"}),
    ],
)
def test_one_patients_photos_stay_on_one_side(tmp_path, name, settings):
    for index in range(20):
        path = name.format(*divmod(index, 4)) + ".png"
        write_image(tmp_path / "images" / path, scene(index))
        write_image(tmp_path / "masks" / path, np.zeros((64, 96), np.uint8))
    data = {"images": tmp_path / "images", "masks": tmp_path / "masks", "val_share": 0.3}
    val = {sample.name for sample in FolderDataset(mode="val", **data, **settings).samples}
    subjects = [{name.format(subject, frame) for frame in range(4)} for subject in range(5)]
    assert sorted(len(val & each) for each in subjects) == [0, 0, 0, 4, 4]
    if settings:
        with pytest.raises(UserError, match="has photos in both"):
            FolderDataset(val_images=data["images"], val_masks=data["masks"], **data, **settings)


def test_a_run_stored_without_a_record_of_its_data_keeps_its_split_and_white_level(shop):
    for index, path in enumerate(sorted(Path("data/images").iterdir())):
        name = f"patient{index // 3}_{index}.png"
        write_image(path.with_name(name), np.array(Image.open(path))[..., 0].astype(np.uint16) * 16)
        Path("data/masks", path.name).rename(Path("data/masks", name))
        path.unlink()
    as_it_was = [
        f"{s}_dataset.{k}" for s in ("train", "val") for k in ("group_by=none", "white_level=65535")
    ]
    shop.train("whole", "--opts", *as_it_was)
    state = shop.state(shutil.copytree("whole/iter_2", "run/iter_2"))
    del state["data"]
    state["config"] = Recipe("tiny.yml", ["seed=0"]).settings
    Path("run/iter_2/state.json").write_text(json.dumps(state))
    assert load_model("run/iter_2").trained_white_level == 65535
    shop.run("train", "--resume_model", "run")
    assert shop.tensors("run/iter_6") == shop.tensors("whole/iter_6")


def test_validation_without_any_foreground_chooses_nothing(shop):
    own(shop, **held_out(shop))
    for path in Path("val/masks").iterdir():
        write_image(path, np.zeros((25, 25), np.uint8))
    assert "no validation mask has any foreground" in shop.train("run")
    assert shop.state("run/best_model")["iter"] == 6


def test_after_a_change_of_data_the_best_model_is_scored_again(shop):
    own(shop, **held_out(shop))
    shop.train("run", "--iters", 2)
    state = shop.state("run/best_model")
    state["scores"]["f1"] = 2.0
    Path("run/best_model/state.json").write_text(json.dumps(state))
    write_image("val/masks/0.png", np.zeros((25, 25), np.uint8))
    shop.run("train", "--resume_model", "run")
    best = shop.state("run/best_model")["scores"]["f1"]
    shop.run("val", "--model_path", "run", "--save_dir", "scored")
    assert best == json.loads(Path("scored/metrics.json").read_text())["f1"]

    for kind in ("images", "masks"):
        shutil.move(f"data/{kind}/5.png", f"val/{kind}/5.png")
    assert "5.png" in shop.refusal("train", "--resume_model", "run", "--iters", 8)


def test_a_threshold_is_chosen_only_on_held_out_photos(shop):
    shop.write_config("_base_: quick_start\ntrain_dataset: {count: 2}\nval_dataset: {count: 1}")
    for mode in ("train", "trainval"):
        shop.train(mode, "--iters", 1, "--batch_size", 1, "--opts", f"train_dataset.mode={mode}")
        best = shop.state(f"{mode}/best_model")
        assert best["scores"]["ods_threshold"] != 0.5
        assert best["threshold"] == (best["scores"]["ods_threshold"] if mode == "train" else 0.5)


def test_validation_with_other_pixel_values_than_training_is_refused(shop):
    assert "Give both the same" in shop.refusal(
        "train", "--opts", "val_dataset.transforms.0.std=[1]"
    )


def test_a_recipe_that_would_shrink_the_masks_away_is_refused(shop):
    for index in range(6):
        write_image(f"data/images/{index}.png", scene(index, (512, 384)))
        write_image(f"data/masks/{index}.png", np.eye(384, 512, index, np.uint8) * 255)
    shop.write_config(
        "_base_: unetpp_tongue_fast\nown_data: {images: data/images, masks: data/masks}"
    )
    flags = ["--iters", 1, "--batch_size", 1, "--opts", "model.widths=[2,2,2,2,2]"]
    assert "scores F1 0.00" in shop.refusal("train", *flags)
    assert "scores F1 0.00" in shop.train("run", *flags, "allow=shrinking")


def test_deep_photos_train_at_their_precision_and_the_weights_record_white(shop):
    ramp = np.arange(24 * 28, dtype=np.uint16).reshape(24, 28)
    for index in range(6):
        write_image(f"data/images/{index}.png", np.roll(ramp, index * 99) + np.uint16(600 * index))
    jitter = {"type": "RandomColorJitter", "brightness": 0.1, "gamma": 0.1}
    dataset = Recipe("tiny.yml", [f"train_dataset.transforms.0={jitter}"]).train_dataset
    assert len(np.unique(dataset[1]["img"])) > 600
    assert "White is 4095" in shop.train("run")
    model = load_model("run", device="cpu")
    np.testing.assert_allclose(model(ramp), model(ramp / np.float32(4095)), atol=1e-5)
    assert abs(model(ramp) - model(ramp / np.float32(1023))).max() > 1e-3


def test_class_names_go_from_the_declaration_to_scores_and_pictures(shop):
    data = shop.write_pairs(Path("three"), classes=3)
    for path in Path(data["masks"]).iterdir():
        write_image(path, np.array([7, 50, 90], np.uint8)[np.array(Image.open(path))])
    own(shop, **data, classes={"background": 7, "type": 90, "model": 50})
    shop.train("run")
    assert "class model" in shop.run("val", "--model_path", "run", "--save_dir", "scored")
    assert "Evaluate/iou_type" in shop.records("run") and list(Path("scored/worst").iterdir())
    shop.run("predict", "--model_path", "run", "--image_path", data["images"], "--also", "overlay")
    assert json.loads(Image.open("output/result/0.png").info["Classes"]) == [
        "background",
        "type",
        "model",
    ]
    assert Path("output/result/overlay/_legend.png").is_file()
    own(shop, **data, classes={"background": 7, "model": 50, "type": 90})
    assert "same order" in shop.refusal("val", "--model_path", "run")


def test_weights_record_the_width_of_the_retinas_that_they_were_trained_on(shop):
    for index in range(6):
        disc = cv2.circle(np.zeros((120, 160), np.uint8), (80, 60), 50, 1, -1)[..., None]
        write_image(f"data/images/{index}.png", (scene(index, (160, 120)) // 2 + 100) * disc)
        write_image(f"data/masks/{index}.png", disc[..., 0] * 255)
    shop.train("run", "--iters", 1)
    assert shop.state("run/best_model")["data"]["scale"]["typical"] == pytest.approx(101, abs=2)
