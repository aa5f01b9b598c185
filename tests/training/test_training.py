import io
import json
from pathlib import Path

import numpy as np
import paddle
import pytest
from PIL import Image

from ppseg_repro.metrics.base import Curve
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.training.batches import Batches
from ppseg_repro.training.dashboard import Dashboard
from ppseg_repro.training.run_folder import RunFolder, locked
from ppseg_repro.training.step import TrainStep
from ppseg_repro.weights.files import read_state


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


@pytest.mark.parametrize("stock", [True, False])
def test_a_run_learns_and_keeps_the_model_that_validated_best(shop, stock):
    flags = ["--iters", 40, "--save_interval", 8, "--use_ema"]
    output = shop.train("run", *flags, stock=stock)
    assert "Training on CPU, 1 thread" in output and "ETA" in output
    assert ("stock kernels" in output) == stock
    scores = {step: shop.state(f"run/iter_{step}")["scores"]["f1"] for step in range(8, 41, 8)}
    best = shop.state("run/best_model")
    assert best["iter"] == max(scores, key=scores.get) and best["scores"]["f1"] > 0.8
    shop.run("val", "--model_path", "run", "--save_dir", "scored", stock=stock)
    assert metrics("scored")["f1"] == best["scores"]["f1"]
    assert metrics("scored")["auc"] == best["scores"]["auc"]


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ([], 4),
        (["--opts", "train_dataset.mode=trainval"], 6),
        (["--opts", "val_dataset.mode=test"], 6),
        (["--no_eval"], 6),
    ],
)
def test_only_unseen_validation_data_chooses_the_model(shop, monkeypatch, flags, kept):
    scores = iter([0.5, 0.9, 0.7])
    monkeypatch.setattr("ppseg_repro.training.validation.headline", lambda _: {"f1": next(scores)})
    test = [
        f"val_dataset.test_{kind}={path}"
        for kind, path in shop.write_pairs(Path("test"), size=(25, 25)).items()
    ]
    shop.train("run", "--no_vdl", *flags, "--opts", *test)
    assert shop.state("run/best_model")["iter"] == kept
    assert shop.tensors("run/best_model").items() <= shop.tensors(f"run/iter_{kept}").items()


def test_the_layout_is_paddlesegs_and_the_saved_config_repeats_the_run(shop):
    shop.run("train", "--keep_checkpoint_max", 2, "--learning_rate", "1e-2", "--seed", 3)
    run = Path("output/tiny")
    assert shop.listing(run) == ["best_model", "config.yml", "iter_4", "iter_6", "vdlrecords.log"]
    assert shop.listing(run / "iter_6") == ["model.pdopt", "model.pdparams", "state.json"]
    loaded = paddle.load(str(run / "iter_6/model.pdparams"))
    assert loaded.keys() == Recipe("tiny.yml").build_model().state_dict().keys()
    shop.run("val", "-c", run / "config.yml", "--model_path", run)
    assert metrics(run / "val")["f1"] == shop.state(run / "best_model")["scores"]["f1"]
    shop.write_config((run / "config.yml").read_text())
    shop.train("again")
    shop.assert_same_run(run, "again")


def test_the_average_is_the_mean_of_the_first_steps(shop):
    shop.train("run", "--use_ema", "--iters", 3, "--save_interval", 1, "--no_eval")
    steps = [read_state(f"run/iter_{step}") for step in (1, 2, 3)]
    for name, average in read_state("run/best_model").items():
        np.testing.assert_allclose(average, np.mean([each[name] for each in steps], 0), atol=1e-6)


def test_a_run_overwrites_nothing_unasked(shop):
    shop.train("run")
    before = shop.tensors("run/iter_6")
    assert "--overwrite" in shop.refusal("train", "--save_dir", "run", "--seed", 1)
    assert "iter_4, iter_6" in shop.refusal("train", "--resume_model", "run/iter_2")
    assert "'itres'" in shop.refusal(
        "train", "--save_dir", "run", "--overwrite", "--opts", "itres=1"
    )
    assert shop.tensors("run/iter_6") == before

    shop.run("train", "--resume_model", "run/iter_2", "--overwrite", "--iters", 3)
    assert shop.state("run/best_model")["iter"] <= 3
    shop.train("run", "--overwrite", "--iters", 1)
    assert shop.listing("run") == ["best_model", "config.yml", "iter_1", "vdlrecords.log"]

    Path("config.yml").write_text("mine: true")
    assert "config.yml was not written by a run" in shop.refusal("train", "--save_dir", ".")


def test_two_runs_cannot_share_a_folder(shop):
    with locked(Path("run")):
        assert "Another run" in shop.refusal("train", "--save_dir", "run")


@pytest.mark.parametrize("spoiled", ["loss", "weights", "predictions"])
def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(shop, monkeypatch, spoiled):
    shop.train("good", "--iters", 6)
    healthy_step, steps = TrainStep.__call__, iter(range(1, 7))

    def step(self, batch):
        losses = healthy_step(self, batch)
        if next(steps) != 4:
            return losses
        for tensor in self.model.parameters()[-2:] if spoiled != "loss" else ():
            tensor.set_value(np.full(tensor.shape, np.nan if spoiled == "weights" else 3e38, "f"))
        return losses * np.inf if spoiled == "loss" else losses

    monkeypatch.setattr(TrainStep, "__call__", step)
    message = shop.refusal("train", "--save_dir", "run", "--keep_checkpoint_max", 1)
    assert f"The {spoiled} stopped being finite" in message and "iter_2" in message
    assert shop.listing("run") == ["best_model", "config.yml", "iter_2", "vdlrecords.log"]
    assert shop.tensors("run/iter_2") == shop.tensors("good/iter_2")


@pytest.mark.parametrize("workers", [0, 2])
def test_a_bad_training_photo_is_named(shop, workers):
    photo = Recipe("tiny.yml").train_dataset.samples[0].image
    photo.write_bytes(photo.read_bytes()[:-200])
    assert str(photo) in shop.refusal("train", "--num_workers", workers)


def test_processes_share_each_epoch_without_overlap():
    dataset = [{"img": np.full((1, 1, 1), n), "label": np.zeros(1)} for n in range(12)]
    shards = [Batches(dataset, 2, 0, range(6), rank, 2) for rank in (0, 1)]
    epochs = [
        [int(n) for shard in shards for step in steps for n in shard[step]["img"].flat]
        for steps in (range(3), range(3, 6))
    ]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(12))
    assert epochs[0] != epochs[1]


def picture(value):
    return np.array(Image.open(io.BytesIO(value.image.encoded_image_string)))


def test_visualdl_gets_every_side_score_curve_and_picture(shop):
    model = {"type": "HEDCBAM", "backbone": {"type": "VGG16", "widths": [4] * 5}, "reduction": 2}
    shop.configure(model=model, loss={"types": [{"type": "SoftBCELoss"}], "coef": [1] * 6})
    shop.train("run", "--iters", 4, "--log_iters", 1, "--opts", "optimizer.custom_cfg=None")
    records = shop.records("run")
    outputs = ["fused", *(f"side_{number}" for number in range(1, 6))]

    def series(tag):
        return np.array([each.value for each in records[tag]])

    sides = sum(series(f"Train/loss_{name}") for name in outputs)
    np.testing.assert_allclose(series("Train/loss"), sides, rtol=1e-5)
    np.testing.assert_allclose(series("Train/lr"), np.linspace(0.001, 0.03, 4), rtol=1e-5)
    assert (series("Train/ips") > 0).all()
    assert series("Evaluate/auc")[-1] == pytest.approx(shop.state("run/iter_4")["scores"]["auc"])
    assert [each.id for each in records["Evaluate/precision_recall"]] == [2, 4]

    sample = Recipe("tiny.yml").dataset("val").samples[0]
    for tag, path in {"input": sample.image, "input_truth": sample.label}.items():
        np.testing.assert_array_equal(picture(records[f"Image_1/{tag}"][0]), Image.open(path))
    shop.run("predict", "--model_path", "run/iter_4", "--image_path", sample.image)
    predicted = Image.open(f"output/result/{sample.name}.png")
    np.testing.assert_array_equal(picture(records["Image_1/output_fused"][-1]), predicted)
    assert all(len(records[f"Image_2/output_{name}"]) == 2 for name in outputs)


def test_the_curve_has_the_pages_thresholds_and_does_not_fall_to_the_origin(shop):
    thresholds = np.arange(256) / 255
    found = thresholds < 0.8
    curve = Curve(thresholds, (0.2 + thresholds) * found, (1 - thresholds) * found)
    Dashboard(RunFolder(Path(), None, None)).add_curve("Evaluate", curve, 1)
    points = shop.records(".")["Evaluate/precision_recall"][0].pr_curve
    assert len(points.recall) == 100 and min(points.precision) > 0.2
    assert (points.precision[49], points.recall[49]) == pytest.approx((0.7, 0.5))
