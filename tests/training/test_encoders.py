"""Runs of a network on a pretrained encoder, from training to prediction."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from ppseg_repro import load_model
from ppseg_repro.backend import kernels
from ppseg_repro.scoring.results import load_result
from ppseg_repro.weights.files import read_state

PHOTO = np.random.default_rng(0).integers(0, 256, (30, 45, 3), np.uint8)


def configure(shop, encoder, **settings):
    shop.configure(
        model={
            "type": "PyramidNet",
            "backbone": {"type": "DINOv2", **encoder, "cell": 8},
            "mixed_width": 16,
            **settings,
        },
        loss={"types": [{"type": "SoftBCELoss"}], "coef": [1, 0.2]},
        optimizer={
            "type": "AdamW",
            "weight_decay": 0.02,
            "custom_cfg": [{"name": "backbone", "lr_mult": 0.1}],
        },
    )


def test_a_run_resumes_exactly_and_stores_no_encoder(shop, tiny_encoder):
    configure(shop, tiny_encoder)
    shop.train("whole", "--use_ema", stock=False)
    shop.train("resumed", "--resume_model", "whole/iter_2", stock=False)
    shop.assert_same_run("whole", "resumed")
    stored = {
        name: each for name, each in read_state("whole/best_model").items() if "backbone" in name
    }
    assert sum(each.size for each in stored.values()) < 40_000
    assert all(each.any() for each in stored.values())
    model = load_model("whole", device="cpu")
    assert not any("down" in name for name in model.model.state_dict())  # They are folded in.
    expected = model(PHOTO)
    shutil.move(tiny_encoder["pretrained"], "moved")
    moved = load_model("whole", device="cpu", opts=["model.backbone.pretrained=moved"])
    np.testing.assert_array_equal(moved(PHOTO), expected)


def test_fully_tuned_weights_stand_alone(shop, tiny_encoder):
    configure(shop, tiny_encoder | {"tuning": "full"})
    shop.train("run", "--iters", 2, stock=False)
    start = read_state(Path(tiny_encoder["pretrained"], "model.safetensors"))["layernorm.weight"]
    tuned = read_state("run/best_model")["pyramid.backbone.to_map.norm.weight"]
    assert 0 < abs(tuned - start).max() < 0.01
    shutil.rmtree(tiny_encoder["pretrained"])
    assert load_model("run", device="cpu")(PHOTO).shape == (30, 45)


def test_adapters_are_fine_tuned_to_other_classes(shop, tiny_encoder):
    configure(shop, tiny_encoder)
    shop.train("first", "--iters", 2, stock=False)
    shop.data = shop.write_pairs(Path("three").resolve(), classes=3) | {"num_classes": 3}
    configure(shop, tiny_encoder, pretrained="first", pretrained_classes=2)
    assert "start afresh: head.weight, head.bias, side.weight" in shop.train(
        "second", "--iters", 1, stock=False
    )
    assert load_model("second", device="cpu")(PHOTO).shape == (3, 30, 45)


@pytest.mark.cuda
@pytest.mark.parametrize("level", ["O1", "O2"])
def test_adapters_train_on_cuda_and_agree_with_the_cpu(level, shop, tiny_encoder):
    configure(shop, tiny_encoder)
    shop.train("run", "--device", "gpu", "--amp_level", level, "--iters", 60, "--save_interval", 60)
    assert shop.state("run/best_model")["scores"]["f1"] > 0.8
    np.testing.assert_allclose(
        *(load_model("run", device=each)(PHOTO) for each in ("gpu", "cpu")), atol=1e-2
    )


@pytest.mark.skipif(not kernels.has_bfloat16(), reason="this processor has no bfloat16")
def test_prediction_multiplies_in_bfloat16_and_scoring_in_float32(shop, tiny_encoder):
    shop.configure(
        model={"type": "PyramidNet", "backbone": {"type": "DINOv2", **tiny_encoder}},
        loss={"types": [{"type": "SoftBCELoss"}], "coef": [1, 1]},
        iters=2,
    )
    shop.train("run", stock=False)
    photo = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    quick, exact = (
        load_model("run", device="cpu", precision=each)(photo) for each in (None, "fp32")
    )
    assert 1e-6 < abs(quick - exact).max() < 0.05
    for name, flags in {"exact": [], "quick": ["--precision", "bf16"]}.items():
        shop.run("val", "--model_path", "run", "--save_dir", name, *flags, stock=False)
    aucs = [load_result(name).scores["auc"] for name in ("exact", "quick")]
    assert shop.state("run/best_model")["scores"]["auc"] == pytest.approx(aucs[0], abs=2e-6)
    assert load_result("quick").protocol["prediction"]["precision"] == "bf16" and aucs[0] != aucs[1]
