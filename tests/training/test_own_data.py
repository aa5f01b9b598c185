"""A few lines of config train, fine-tune and score any model on a user's files."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddleseg.models import losses
from PIL import Image

from ppseg_repro.cli.main import run_command
from ppseg_repro.io.masks import read_labels
from ppseg_repro.recipes.builder import StrictBuilder
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.recipes.trained import Trained
from ppseg_repro.weights.files import read_state
from ppseg_repro.weights.state import save_safetensors

SMALL = """
iters: 2
batch_size: 2
train_dataset: {transforms: [{type: RandomWarp, size: 24, label_interp: linear}, {type: Normalize}]}
val_dataset: {transforms: [{type: Resize, target_size: [24, 24]}, {type: Normalize}]}
"""
NARROW = {
    "hed_cbam_bsds_fast": "{reduction: 2, backbone: {widths: [4, 4, 4, 4, 4], pretrained: null}}",
    "sd_unet_drive_fast": "{widths: [4, 8]}",
    "unetpp_tongue": "{widths: [4, 4, 4, 4, 4]}",
    "u2netp_duts_fast": "{}",
}


def own_config(shop, base, data="images: data/images, masks: data/masks"):
    shop.write_config(f"_base_: {base}\nown_data: {{{data}}}\nmodel: {NARROW[base]}{SMALL}")


def scores(shop, *flags):
    shop.run("val", "--model_path", "run", "--save_dir", "scored", *flags)
    return json.loads(Path("scored/metrics.json").read_text())


def largest_change(first, second):
    before, after = read_state(first), read_state(second)
    learned = (name for name in before if not name.endswith(("_mean", "_variance")))
    return max(abs(before[name] - after[name]).max() for name in learned)


@pytest.mark.parametrize(
    ("base", "key"), list(zip(NARROW, ["ods", "f1", "f1", "max_f"], strict=True))
)
def test_each_model_trains_scores_and_is_fine_tuned(shop, base, key):
    if key == "ods":
        for path in Path("data/masks").iterdir():
            box = np.array(Image.open(path))
            Image.fromarray(box & ~np.roll(box, (1, 1), (0, 1))).save(path)
    own_config(shop, base)
    log = shop.train("run", "--no_vdl")
    assert f"chosen by {key}" in log
    assert re.search(rf"images: 1, {key}: [\d.]+(, \w+: [\d.]+){{2,3}}\n", log)
    assert scores(shop)[key] == shop.state("run/best_model")["scores"][key]
    shop.train("tuned", "--no_eval", "--seed", 1, "--opts", "model.pretrained=run")
    assert 0 < largest_change("run/best_model", "tuned/best_model") < 0.01


@pytest.mark.parametrize("base", ["sd_unet_drive_fast", "unetpp_tongue"])
def test_the_u_nets_take_three_classes(shop, base):
    shop.write_pairs(Path("three"), classes=3)
    own_config(shop, base, "images: three/images, masks: three/masks, num_classes: 3")
    shop.train("run")
    assert 0 <= scores(shop)["iou"] <= 1
    shop.run("predict", "--model_path", "run", "--image_path", "three/images", "--also", "mask")
    assert read_labels("output/result/0.png", 3).shape == (24, 28)
    assert np.array_equal(*(Image.open(f"output/result/{at}0.png") for at in ("", "mask/")))


def test_fine_tuning_for_other_classes_renews_only_the_heads_and_only_when_asked(shop):
    own_config(shop, "sd_unet_drive_fast")
    shop.train("two", "--no_eval")
    shop.write_pairs(Path("three"), classes=3)
    own_config(
        shop, "sd_unet_drive_fast", "images: three/images, masks: three/masks, num_classes: 3"
    )
    assert "pretrained_classes" in shop.refusal("train", "--opts", "model.pretrained=two")
    model = Recipe("tiny.yml", ["model.pretrained=two", "model.pretrained_classes=2"]).build_model()
    trained, tensors = read_state("two/best_model"), model.state_dict()
    renewed = [name for name in trained if not np.array_equal(trained[name], tensors[name].numpy())]
    assert [tensors[name].shape[0] for name in renewed] == [3, 3]


def test_shipped_weights_go_by_name_and_only_with_their_own_config(shop, monkeypatch):
    monkeypatch.setattr("ppseg_repro.weights.sources.WEIGHTS", shop.folder / "weights")
    model = Recipe("quick_start").build_model()
    save_safetensors(model, "weights/quick_start.safetensors", {}, half=False)
    tuned = Recipe("quick_start", ["model.pretrained=quick_start"]).build_model()
    for loaded in (tuned, Trained.find("quick_start", None).model()):
        assert np.array_equal(loaded.parameters()[0].numpy(), model.parameters()[0].numpy())
    shop.write_config("_base_: quick_start")
    assert "--model_path" in shop.refusal("predict", "--image_path", "data/images")


def test_own_test_data_is_what_val_scores(shop):
    shop.write_pairs(Path("test"), count=3, size=(25, 25))
    data = (
        "images: data/images, masks: data/masks, test_images: test/images, test_masks: test/masks"
    )
    own_config(shop, "sd_unet_drive_fast", data)
    shop.train("run", "--no_eval")
    assert (scores(shop)["images"], scores(shop, "--split", "val")["images"]) == (3, 1)
    assert "holds the data" in shop.refusal(
        "val", "--model_path", "run", "--save_dir", "test/masks"
    )


def test_data_that_is_only_scored_needs_no_training_files(shop):
    own_config(shop, "sd_unet_drive_fast")
    shop.train("run", "--no_eval", "--no_vdl")
    Path("val.txt").write_text("data/images/0.png data/masks/0.png")
    folders = "test_images: data/images, test_masks: data/masks"
    for data, count in [(folders, 6), ("val_path: val.txt", 1)]:
        own_config(shop, "sd_unet_drive_fast", data)
        assert scores(shop, "--opts", "allow=shared_photos")["images"] == count
        assert run_command("check_data", ["-c", "tiny.yml"]) == 0


def test_a_classical_operator_reads_own_labels_as_edges(shop):
    line = np.eye(24, 28, dtype=bool)
    Image.fromarray(~line).save("data/masks/0.png")
    shop.write_config(
        "_base_: sobel_bsds\nown_data: {val_images: data/images, val_masks: data/masks}"
    )
    dataset = Recipe("tiny.yml").dataset("val")
    assert np.array_equal(dataset.read_truth(dataset.samples[0]).label, line[None])


def test_weights_are_held_to_the_preprocessing_they_were_trained_with(shop):
    own_config(shop, "sd_unet_drive_fast")
    shop.train("run", "--no_eval", "--no_vdl")
    flags = ["--model_path", "run", "--image_path", "data/images/0.png", "--opts"]
    resize, normalize = (f"val_dataset.transforms.{place}" for place in (0, 1))
    assert "note:" not in shop.run("predict", *flags, f"{normalize}.mean=[0.5,0.5,0.5]")
    assert "its own scale" in shop.refusal("predict", *flags, f"{resize}.target_size=[16,16]")
    assert "mean: [0]" in shop.refusal("predict", *flags, f"{normalize}.mean=[0]")


def test_list_files_from_windows_train_as_the_folders_do(shop):
    shop.write_pairs(Path("held_out"), count=2, size=(25, 25))
    for name, folder, count in [("train", "data", 6), ("val", "held_out", 2)]:
        lines = [f"{folder}\\images\\{n}.png {folder}\\masks\\{n}.png\n" for n in range(count)]
        Path(f"{name}.txt").write_text("".join(lines), "utf-8-sig", newline="\r\n")
    held_out = "val_images: held_out/images, val_masks: held_out/masks"
    own_config(shop, "sd_unet_drive_fast", f"images: data/images, masks: data/masks, {held_out}")
    shop.train("folders")
    lists = "dataset_root: ., train_path: train.txt, val_path: val.txt, num_classes: 2"
    for spelling in (lists, f"type: Dataset, {lists}"):
        own_config(shop, "sd_unet_drive_fast", spelling)
        shop.train("lists")
        shop.assert_same_run("folders", "lists", last=2)
        shutil.rmtree("lists")


@pytest.mark.parametrize("loss", ["SoftBCELoss", "CrossEntropyLoss"])
def test_a_stock_model_trains_and_scores_on_a_bundled_data_set(shop, loss):
    model = "{_inherited_: false, type: FCN, backbone: {type: MobileNetV2_x0_25}}"
    scenes = "{count: 2, size: 64}"
    shop.write_config(
        f"_base_: quick_start\nmodel: {model}\nloss: {{types: [{{type: {loss}}}], coef: [1]}}\n"
        f"val_dataset: {scenes}\ntest_dataset: {scenes}"
    )
    flags = ["--iters", 2, "--batch_size", 2, "--save_interval", 1, "--use_ema", "--no_vdl"]
    shop.train("run", *flags, stock=False)
    shop.train("again", *flags, "--resume_model", "run/iter_1", stock=False)
    assert shop.tensors("again/iter_2") == shop.tensors("run/iter_2")
    assert scores(shop)["images"] == 2


def test_cross_entropy_has_paddlesegs_value():
    rng = np.random.default_rng(0)
    logits = paddle.to_tensor(rng.normal(size=(2, 3, 4, 4)), "float32")
    label = paddle.to_tensor(rng.choice([0, 1, 2, 255], (2, 4, 4)))
    for weight in (None, [1.0, 2.0, 5.0]):
        ours = StrictBuilder({}).build_component({"type": "CrossEntropyLoss", "weight": weight})
        stock = losses.CrossEntropyLoss(weight)
        expected = paddle.nn.functional.cross_entropy(
            logits.transpose([0, 2, 3, 1]), label, stock.weight, ignore_index=255
        )
        assert ours(logits, label).item() == pytest.approx(expected.item(), rel=1e-5)
