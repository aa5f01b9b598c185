import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paddleseg import transforms as stock
from scipy import ndimage

from ppseg_repro.data.colour import DivideByMax, RandomColorJitter, RandomGaussianNoise
from ppseg_repro.data.geometry import HEDAugmentation, RandomWarp, inner_rectangle
from ppseg_repro.data.pipeline import apply_transforms, check_transforms
from ppseg_repro.errors import UserError

PHOTO = np.random.default_rng(0).integers(0, 256, (60, 90, 3), dtype=np.uint8)
PHOTO.flags.writeable = False
LABEL = (PHOTO[..., 0] > 127).astype(np.uint8)


def transformed(transform, photo=PHOTO):
    return apply_transforms([transform], photo)["img"].transpose(1, 2, 0)


def ramps(height=60, width=90):
    """A photo whose red and green are twice each pixel's column and row."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([2 * x, 2 * y, 0 * x]).astype(np.uint8)


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from(["nearest", "linear"]))
def test_a_label_stays_on_its_pixels(seed, fit, interp):
    random.seed(seed)
    photo = ramps()
    label = (photo[..., seed % 2] / 255).astype(np.float32)
    warp = RandomWarp([40, 30], [0.5, 2], 1, fit, 180, True, True, 0.2, interp)
    item = apply_transforms([warp], photo, label)
    inside = item["label"] != 255
    error = (item["label"] * 255 - item["img"][seed % 2])[inside]
    assert item["img"].shape == (3, 30, 40)
    assert np.abs(error).max() <= (1.6 if interp == "nearest" else 0.6)
    assert abs(error.mean()) < 0.25  # An eighth of a pixel.


def test_a_plain_crop_copies_pixels_and_reaches_every_place():
    corners = set()
    for _ in range(200):
        crop = transformed(RandomWarp([88, 58]), ramps())
        x, y = (crop[0, 0, :2] / 2).astype(int)
        np.testing.assert_array_equal(crop, ramps()[y : y + 58, x : x + 88])
        corners.add((x, y))
    assert len(corners) == 9


def test_a_rotated_crop_that_fits_never_leaves_the_photo():
    warp = RandomWarp(30, scale=[0.8, 1.4], rotation=180)
    assert all(apply_transforms([warp], PHOTO, LABEL)["label"].max() == 1 for _ in range(100))


@pytest.mark.parametrize("interp", ["nearest", "linear", "lines"])
def test_padding_is_ignored(interp):
    warp = RandomWarp(100, fill=7, label_interp=interp)
    item = apply_transforms([warp], PHOTO, LABEL)
    np.testing.assert_array_equal(item["label"][20:80, 5:95], LABEL)
    assert (item["label"] == 255).sum() == 100 * 100 - LABEL.size
    assert (item["img"][:, item["label"] == 255] == 7).all()


def test_fit_samples_as_resize_does_at_test_time():
    fitted = transformed(RandomWarp([30, 24], fit=True))
    assert np.abs(fitted - transformed(stock.Resize([30, 24]))).max() <= 1


def test_u2net_crops_nine_tenths_of_each_side():
    crop = transformed(RandomWarp(288, scale=320 / 288, fit=True), ramps())
    assert np.ptp(crop[..., :2], axis=(0, 1)) / 2 == pytest.approx([81, 54], abs=1)


def test_nearest_keeps_the_values_of_a_soft_label():
    label = np.float32([0, 0.2, 0.6, 1])[PHOTO[..., 0] % 4]
    item = apply_transforms([RandomWarp(32, [0.7, 1.4], rotation=14)], PHOTO, label)
    np.testing.assert_array_equal(np.unique(item["label"]), np.unique(label))


def test_linear_softens_two_classes_only_and_keeps_ignored_pixels():
    warp = RandomWarp([60, 40], fit=True, label_interp="linear")
    label = LABEL.copy()
    label[:30] = 255
    soft = apply_transforms([warp], PHOTO, label)["label"]
    assert (soft[:20] == 255).all() and soft[20:].max() <= 1 and (soft % 1).any()
    hard = apply_transforms([warp], PHOTO, LABEL * 2, num_classes=3)["label"]
    assert hard.dtype == np.int64 and set(hard.flat) == {0, 2}


def test_hed_has_96_different_variants_without_empty_corners():
    augment = HEDAugmentation(140)
    variants, seen = augment.variants, set()
    for variant in variants:
        augment.variants = [variant]
        item = apply_transforms([augment], PHOTO, LABEL)
        inside = item["label"] != 255
        width, height = np.floor(variant[0] * inner_rectangle((90, 60), variant[1]) + 1e-6)
        assert item["label"].shape == (140, 140)
        assert inside.sum() == pytest.approx(width * height, abs=2)
        seen.add(item["img"].tobytes())
    assert len(seen) == 96


@pytest.mark.parametrize("angle", [0, 22.5, 45, 90])
@pytest.mark.parametrize("row", [30, 31])
def test_halving_leaves_a_thin_line_whole(angle, row):
    line = np.zeros((60, 90), np.uint8)
    line[row] = 1
    augment = HEDAugmentation(64)
    augment.variants = [(0.5, angle, False)]
    marked = apply_transforms([augment], PHOTO, line)["label"] == 1
    assert ndimage.label(marked, np.ones((3, 3)))[1] == 1
    assert 15 <= marked.sum() <= 50


@given(st.integers(20, 500), st.integers(20, 500), st.floats(0, 360))
def test_the_inner_rectangle_is_the_largest_that_fits(width, height, degrees):
    sin, cos = np.abs([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))]) + 1e-12
    w, h = inner_rectangle((width, height), degrees)
    assert w * cos + h * sin <= width + 1e-3 and w * sin + h * cos <= height + 1e-3
    widths = np.linspace(0, max(width, height), 2000)
    heights = np.minimum((width - widths * cos) / sin, (height - widths * sin) / cos)
    assert w * h >= (widths * heights).max() - 1e-3


def test_jitter_of_no_strength_changes_nothing():
    np.testing.assert_array_equal(transformed(RandomColorJitter()), PHOTO)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("brightness", lambda photo, luma: photo * 0.5),
        ("contrast", lambda photo, luma: (photo + luma.mean()) / 2),
        ("saturation", lambda photo, luma: (photo + luma) / 2),
        ("hue", lambda photo, luma: 2 * luma - photo),
        ("gamma", lambda photo, luma: 255 * np.sqrt(photo / 255)),
    ],
)
def test_each_jitter_at_its_lower_limit(setting, expected, monkeypatch):
    monkeypatch.setattr(random, "uniform", min)
    luma = (PHOTO @ [0.299, 0.587, 0.114])[..., None]
    result = transformed(RandomColorJitter(**{setting: 0.5}))
    np.testing.assert_allclose(result, expected(PHOTO, luma).clip(0, 255), atol=1)


@pytest.mark.parametrize("side", [100, 1200])
def test_noise_has_its_deviation_and_differs_each_time(monkeypatch, side):
    monkeypatch.setattr(random, "uniform", max)
    grey = np.full((side, side, 3), 128, np.uint8)
    first, second = (transformed(RandomGaussianNoise(10, 1), grey) - 128 for _ in range(2))
    assert first.std() == pytest.approx(10, rel=0.03) and abs(first.mean()) < 0.3
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.05


def test_divide_by_max_stretches_and_survives_black():
    assert transformed(DivideByMax(), PHOTO // 4).max() == pytest.approx(255)
    assert not transformed(DivideByMax(), PHOTO * 0).any()


def test_stock_transforms_give_what_compose_gives():
    chain = [
        stock.RandomHorizontalFlip(1),
        stock.Resize([50, 40]),
        stock.RandomPaddingCrop([48, 48]),
        stock.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4]),
    ]
    np.random.seed(0)
    ours = apply_transforms(chain, PHOTO, LABEL)
    np.random.seed(0)
    item = {"img": PHOTO.astype(np.float32), "label": LABEL, "gt_fields": ["label"]}
    theirs = stock.Compose(chain, to_rgb=False)(item)
    np.testing.assert_array_equal(ours["img"], theirs["img"])
    np.testing.assert_array_equal(ours["label"], theirs["label"])


def test_our_transforms_run_inside_compose():
    chain = [RandomWarp(32, rotation=9), RandomColorJitter(0.2), RandomGaussianNoise(prob=1)]
    item = {"img": PHOTO.astype(np.float32), "label": LABEL, "gt_fields": ["label"]}
    result = stock.Compose([*chain, stock.Normalize()])(item)
    assert result["img"].shape == (3, 32, 32) and np.abs(result["img"]).max() <= 1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: check_transforms([stock.Normalize(), RandomColorJitter()], 2), "before Normalize"),
        (lambda: RandomWarp([1, 2, 3]), "`size`"),
        (lambda: RandomWarp(0.5), "`size`"),
        (lambda: RandomWarp(8, scale=[0, 1]), "`scale`"),
        (lambda: RandomWarp(8, rotation=[-9, 9]), "`rotation`"),
        (lambda: RandomWarp(8, label_interp="cubic"), "nearest, linear"),
        (lambda: RandomColorJitter(hue=18), "below 1"),
    ],
)
def test_wrong_settings_are_refused(build, message):
    with pytest.raises(UserError, match=message):
        build()
