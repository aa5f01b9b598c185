import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paddleseg.transforms import Padding, Resize
from PIL import Image

from ppseg_repro import load_model
from ppseg_repro.data.test_time import Augmentation, Preprocessing
from ppseg_repro.errors import UserError
from ppseg_repro.inference.predictor import Predictor
from ppseg_repro.inference.tiles import run_tiled
from ppseg_repro.metrics.edges import thin_edges
from ppseg_repro.recipes.recipe import Recipe

STORED = Path(__file__).parents[1] / "training/version_1"
PHOTO = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


def read(path):
    return np.array(Image.open(path))


@pytest.fixture
def trained(shop):
    """The stored run's model as tiny.yml, and the flags that run predict with it."""
    shutil.copy(STORED / "config.yml", "tiny.yml")
    shutil.copytree(STORED / "iter_4", "model")
    shop.flags = lambda photos, to: [
        "--model_path",
        "model",
        "--image_path",
        photos,
        "--save_dir",
        to,
    ]
    return load_model("tiny.yml", "model", "cpu")


def test_every_output_agrees_with_the_python_call(shop, trained):
    photo = read("data/images/0.png")
    scores = trained(photo)
    threshold = float(np.median(scores)) + 1e-4
    state = shop.state("model") | {"threshold": threshold}
    Path("model/state.json").write_text(json.dumps(state))
    extras = ["--also", "mask", "overlay", "cutout"]
    shop.run("predict", *shop.flags("data/images", "out"), *extras, stock=False)
    assert len(list(Path("out").rglob("*.png"))) == 24
    mask = scores >= threshold
    np.testing.assert_allclose(read("out/0.png"), scores * 255, atol=0.501)
    np.testing.assert_array_equal(read("out/mask/0.png"), mask * 255)
    np.testing.assert_array_equal((read("out/overlay/0.png") != photo).any(axis=2), mask)
    shown = np.dstack([photo, read("out/0.png")]) * (read("out/0.png")[..., None] >= 16)
    np.testing.assert_array_equal(read("out/cutout/0.png"), shown)

    flags = ["--bit_depth", 16, "--threshold", 0.999, "--also", "mask"]
    shop.run("predict", *shop.flags("data/images/0.png", "out"), *flags)
    np.testing.assert_allclose(read("out/0.png") / 65535, scores, atol=1e-4)
    assert not read("out/mask/0.png").any()


def test_a_pillow_image_is_turned_upright_as_its_file_is(trained):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(PHOTO)).save("turned.png", exif=exif)
    np.testing.assert_array_equal(trained(Image.open("turned.png")), trained(PHOTO))


def test_odd_photos_give_the_clean_ones_map_and_bad_ones_lose_nothing(shop, trained):
    folder, grey = Path("照片 1"), PHOTO[..., 0]
    folder.mkdir()
    upright = Image.Exif()
    upright[274] = 6
    Image.fromarray(np.dstack([grey] * 3)).save(folder / "clean.png")
    same = {
        "灰 色.PNG": Image.fromarray(grey),
        "deep.tif": Image.fromarray(grey.astype(np.uint16) * 257),
        "alpha.png": Image.fromarray(grey).convert("RGBA"),
        "cmyk.tiff": Image.fromarray(grey).convert("CMYK"),
    }
    for name, image in same.items():
        image.save(folder / name)
    Image.fromarray(np.rot90(grey)).save(folder / "turned.png", exif=upright)
    Image.new("RGB", (1, 1)).save(folder / "black.jpg")
    Image.new("1", (8000, 7000)).save(folder / "huge.png")
    (folder / "cut.png").write_bytes((folder / "clean.png").read_bytes()[:200])
    for litter in ("Thumbs.db", "._clean.png", "empty.jpg"):
        (folder / litter).touch()

    failures = shop.refusal("predict", *shop.flags(folder, "out"))
    assert "3 of the photos failed" in failures and "50 megapixels" in failures
    assert all(name in failures for name in ("cut.png", "empty.jpg", "huge.png"))
    assert len(shop.listing("out")) == 7 and read("out/black.png").shape == (1, 1)
    for stem in ("灰 色", "deep", "alpha", "cmyk", "turned"):
        np.testing.assert_array_equal(read(f"out/{stem}.png"), read("out/clean.png"), stem)


def test_only_earlier_predictions_are_ever_replaced(shop, trained):
    Path("link").symlink_to("data/images")
    shutil.copytree("data/images", "work/overlay")
    Image.fromarray(PHOTO).save("photo.jpg")
    for _ in range(2):
        shop.run("predict", *shop.flags("photo.jpg", "."))
    before = {path: path.read_bytes() for path in Path().rglob("*.png")}
    for photos, to in [
        ("data/images", "data/images"),
        ("data/images", "link"),
        ("data/images/0.png", "data/images"),
        ("data/images", "data/masks"),
        ("work/overlay", "work"),
        ("photo.png", "."),
    ]:
        assert "--save_dir" in shop.refusal("predict", *shop.flags(photos, to), "--also", "overlay")
    assert {path: path.read_bytes() for path in Path().rglob("*.png")} == before


def test_wrong_weights_are_refused_by_name(shop, trained):
    flags = shop.flags("data/images", "out")
    assert "misshapen" in shop.refusal("predict", *flags, "--opts", "model.widths=[5,8]")
    Path("model/model.pdparams").write_bytes(Path("model/model.pdparams").read_bytes()[:500])
    assert "model.pdparams is truncated" in shop.refusal("predict", *flags)
    assert not Path("out").exists()


def test_scales_and_flips_average_their_views(shop, trained):
    Image.fromarray(PHOTO).save("photo.png")
    views = []
    for size in [(30, 20), (60, 40)]:
        scaled = cv2.resize(PHOTO.astype(np.float32), size)
        for axes in [(), (0,), (1,), (0, 1)]:
            view = np.flip(trained(np.flip(scaled, axes)), axes)
            views.append(cv2.resize(np.ascontiguousarray(view), (30, 20)))
    flags = ["--aug_pred", "--scales", 1, 2, "--flip_horizontal", "--flip_vertical"]
    shop.run("predict", *shop.flags("photo.png", "out"), *flags, "--bit_depth", 16)
    averaged = read("out/photo.png") / 65535
    np.testing.assert_allclose(averaged, np.mean(views, axis=0), atol=2e-3)
    assert abs(averaged - views[0]).max() > 0.02

    shop.run("val", "--model_path", "model", "--save_dir", "scored", *flags)
    recorded = json.loads(Path("scored/metrics.json").read_text())["protocol"]["prediction"]
    assert recorded["scales"] == [1, 2] and recorded["flip_horizontal"]


@given(st.integers(1, 1400), st.integers(1, 1400), st.sampled_from([384, 512]))
def test_tiles_cover_every_pixel_with_a_total_weight_of_one(height, width, tile):
    image = np.random.default_rng(0).random((1, 1, height, width), np.float32)
    assert abs(run_tiled(lambda part: part, image, tile) - image).max() < 1e-6


def test_tiles_give_the_whole_images_map(shop, trained):
    photo = cv2.resize(PHOTO, (701, 430), interpolation=cv2.INTER_CUBIC)
    whole = trained(photo)
    trained.tile = 384
    assert whole.std() > 0.01
    np.testing.assert_allclose(trained(photo), whole, atol=1e-4)


def test_tiles_that_disagree_are_blended_without_a_step():
    """CBAM pools over its whole input, so its tiles differ throughout."""
    levels = iter([0.0, 1.0, 0.0, 1.0, 0.0])
    blended = run_tiled(
        lambda part: part + next(levels), np.zeros((1, 1, 300, 1500), np.float32), 512
    )
    assert np.ptp(blended) == 1 and abs(np.diff(blended)).max() < 0.008


class Brightness(paddle.nn.Layer):
    """Its probability is the first channel's level over 255."""

    def forward(self, x):
        level = paddle.clip(x[:, :1] / 255, 1e-6, 1 - 1e-6)
        return [paddle.log(paddle.concat([1 - level, level], axis=1))]


def test_a_large_photo_is_averaged_and_not_sampled_on_its_way_to_a_small_model():
    noise = np.random.default_rng(0).integers(0, 256, (1200, 1600), np.uint8)
    for shrinking in ([Preprocessing([Resize([32, 24])])], [Preprocessing(), Augmentation([0.02])]):
        scores = Predictor(Brightness(), *shrinking)(noise)
        assert scores.shape == noise.shape and abs(scores - 0.5).max() < 0.04


def test_resizing_and_padding_are_undone():
    ramp = np.tile(np.linspace(10, 240, 50).astype(np.uint8), (30, 1))
    scores = Predictor(Brightness(), Preprocessing([Resize([100, 60]), Padding([128, 128])]))(ramp)
    np.testing.assert_allclose(scores, ramp / 255, atol=0.01)


def test_a_stock_model_that_needs_even_sizes_takes_any():
    class HalvesAndJoins(Brightness):
        def forward(self, x):
            coarse = paddle.nn.functional.interpolate(x[:, :, ::2, ::2], scale_factor=2)
            return super().forward(paddle.concat([x, coarse], axis=1))

    scores = Predictor(HalvesAndJoins())(PHOTO[:19, :27])
    np.testing.assert_allclose(scores, PHOTO[:19, :27, 0] / 255, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_photos_map_does_not_depend_on_its_batch(shop, classes):
    opts = [f"model.num_classes={classes}", "test_config={scales: [1, 1.5], flip_vertical: true}"]
    recipe = Recipe("tiny.yml", opts)
    model = recipe.build_model()
    model.eval()
    predictor = Predictor(model, Preprocessing([Resize([16, 16])]), recipe.augmentation)
    photos = [PHOTO // 16, PHOTO[:9] // 32, PHOTO[:, ::-2] // 64]
    together = predictor.predict([predictor.prepare(photo) for photo in photos])
    for photo, scores in zip(photos, together, strict=True):
        np.testing.assert_allclose(scores, predictor(photo), atol=1e-5)


def test_a_scale_past_the_limit_is_refused():
    with pytest.raises(UserError, match="50 megapixels"):
        Predictor(Brightness(), Preprocessing(), Augmentation([99]))(np.zeros((100, 100), np.uint8))


@pytest.mark.parametrize("name", ["roberts", "prewitt", "sobel", "scharr", "laplace", "canny"])
def test_classical_operators_predict_and_score_without_weights(shop, name):
    scenes = "{type: GeneratedScenes, count: 2}"
    shop.write_config(f"_base_: {name}_bsds\ntest_dataset: {scenes}")
    shop.run("val", "--save_dir", "scored")
    assert json.loads(Path("scored/metrics.json").read_text())["ods"] > 0.2
    flags = ["--image_path", "data/images/0.png", "--threshold", 0.1, "--also", "mask"]
    shop.run("predict", *flags)
    edges = thin_edges(load_model("tiny.yml", device="cpu")(read("data/images/0.png")), 0.1)
    assert edges.any() and np.array_equal(read("output/result/mask/0.png"), edges * 255)


def test_a_test_set_is_held_to_the_preprocessing_of_training(shop, trained):
    test = Recipe("tiny.yml").settings["val_dataset"] | {"mode": "val"}
    flags = ["--model_path", "model", "--opts", f"test_dataset={json.dumps(test)}"]

    def auc(*opts):
        shop.run("val", "--save_dir", "scored", *flags, *opts)
        return json.loads(Path("scored/metrics.json").read_text())["auc"]

    assert "std: [1]" in shop.refusal("val", *flags, "test_dataset.transforms.0.std=[1]")
    smaller = "test_dataset.transforms=[{type: Resize, target_size: [8, 8]}, {type: Normalize}]"
    assert "allow=other_size" in shop.refusal("val", *flags, smaller)
    assert auc() != auc(smaller, "allow=other_size")


def test_commands_start_without_scikit_learn_and_paddleseg_can_still_use_it():
    script = """
import sys
from ppseg_repro.cli.process import prepare_for_paddle
prepare_for_paddle()
assert "sklearn" not in sys.modules and "pandas" not in sys.modules
from paddleseg.utils.metrics import skmetrics
assert skmetrics.roc_auc_score([0, 1], [0.2, 0.7]) == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
