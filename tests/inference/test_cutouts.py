"""Outlines refined at the photo's size, and the backgrounds that they are laid on."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ppseg_repro.cli.main import run_command
from ppseg_repro.inference import matting
from ppseg_repro.inference.matting import matte
from ppseg_repro.paths import CONFIGS

RED, GREEN = np.array([200, 40, 30]), np.array([20, 220, 60])


def cogwheel():
    """A red wheel with soft, fine teeth on green; its alpha; and a coarse model's map of it."""
    y, x = np.indices((384, 512)) - np.reshape([192, 256], (2, 1, 1))
    alpha = np.clip((120 + 5 * np.sin(40 * np.arctan2(y, x)) - np.hypot(y, x)) / 3 + 0.5, 0, 1)
    photo = alpha[..., None] * RED + (1 - alpha[..., None]) * GREEN
    return np.uint8(photo.round()), alpha, cv2.GaussianBlur(np.float32(alpha), (0, 0), 5)


def test_the_outline_follows_the_photo_and_sheds_the_backgrounds_colour(monkeypatch):
    photo, true, coarse = cogwheel()
    colours, alpha = matte(photo, coarse, (48, 64))
    assert abs(alpha - true).sum() < abs(coarse - true).sum() / 5
    soft = (alpha > 0.2) & (alpha < 0.8)
    assert abs(photo[soft] - RED).mean() > 50 and abs(colours[soft] - RED).mean() < 10
    np.testing.assert_array_equal(colours[alpha == 1], photo[alpha == 1])
    monkeypatch.setattr(matting, "_PIXELS_AT_ONCE", 1000)
    np.testing.assert_array_equal(matte(photo, coarse, (48, 64))[1], alpha)


def test_doubtful_specks_and_holes_go_but_sure_ones_stay():
    photo, _, coarse = cogwheel()
    coarse[10:50, 10:50], coarse[10:50, 450:490] = 0.7, 1
    coarse[170:210, 190:230], coarse[170:210, 280:320] = 0.3, 0
    _, alpha = matte(photo, coarse, (96, 128))
    assert alpha[[30, 30, 190, 190], [30, 470, 210, 300]].tolist() == [0, 1, 1, 0]


def test_where_the_colours_are_alike_the_model_decides():
    photo, _, coarse = cogwheel()
    _, alpha = matte(np.full_like(photo, 90), coarse, (48, 64))
    np.testing.assert_array_equal(
        (alpha > 0.5)[abs(coarse - 0.5) > 0.01], (coarse > 0.5)[abs(coarse - 0.5) > 0.01]
    )


@given(st.integers(0, 10**6), st.sampled_from([0, 0.5, 1, None]))
def test_any_photo_and_map_give_a_valid_matte(seed, flat):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 70, 2)
    field = np.float32(rng.random((3, 3)) > 0.5) if flat is None else np.full((3, 3), flat, "f4")
    photo = rng.integers(0, 256, (*size, 3), np.uint8)
    colours, alpha = matte(photo, cv2.resize(field, size[::-1].tolist()), rng.integers(8, 99, 2))
    assert colours.shape == photo.shape and alpha.min() >= 0 and alpha.max() <= 1
    assert flat is None or (alpha == flat).all()


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_a_plain_background_shows_through_the_alpha(mode, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    strip = Image.open(CONFIGS.parent / "results/best/tongue_seed0/example.jpg")
    strip.crop((0, 0, strip.width // 3, strip.height)).convert(mode).save("a.png")
    model = "u2netp_duts_fast"
    assert run_command("predict", [model, "a.png", "--also", "cutout", "--save_dir", "clear"]) == 0
    assert (
        run_command(
            "predict", ["a.png", "-c", model, "--background", "#00b140", "--save_dir", "plain"]
        )
        == 0
    )
    clear, plain = (Image.open(Path(each, "cutout/a.png")) for each in ("clear", "plain"))
    expected = Image.alpha_composite(Image.new("RGBA", clear.size, "#00b140"), clear).convert("RGB")
    assert plain.mode == "RGB" and abs(np.int16(plain) - expected).max() <= 1
    alpha, probability = np.array(clear)[..., 3], np.array(Image.open("clear/a.png"))
    assert np.ptp(alpha) == 255 and (alpha % 255 > 0).sum() < (probability % 255 > 16).sum()


@pytest.mark.parametrize("argv", [["edges"], [], ["edges", "a.png", "--image_path", "b.png"]])
def test_the_short_form_needs_one_model_and_one_photo(argv, capsys):
    assert run_command("predict", argv) == 1
    assert "as in: predict edges photo.jpg" in capsys.readouterr().err
