"""Photos as cameras save them, through `predict`."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from ppseg_repro import load_model
from ppseg_repro.cli.main import run_command
from ppseg_repro.errors import UserError
from ppseg_repro.io.images import read_photo, write_image
from ppseg_repro.paths import CONFIGS

PHOTO = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
EXAMPLES = CONFIGS.parent / "results/best"


def read(path):
    return np.array(Image.open(path))


@pytest.fixture
def predict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()

    def run(*flags, config="sobel_bsds", to="out"):
        argv = ["-c", config, "--image_path", "in", "--save_dir", to, "--threads", "1", *flags]
        assert run_command("predict", argv) == 0
        return capsys.readouterr().err

    return run


WRITERS = {
    "a.tif": lambda path, pixels: tifffile.imwrite(path, pixels),
    "planes.tif": lambda path, pixels: tifffile.imwrite(
        path, np.moveaxis(pixels, 2, 0), photometric="rgb", planarconfig="separate", byteorder=">"
    ),
    "turned.tif": lambda path, pixels: tifffile.imwrite(
        path, np.rot90(pixels), extratags=[(274, "H", 1, 6, True)], compression="lzw"
    ),
    "a.png": lambda path, pixels: cv2.imwrite(str(path), pixels[..., ::-1]),
    "a.ppm": lambda path, pixels: cv2.imwrite(str(path), pixels[..., ::-1]),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_any_camera_depth_gives_the_8_bit_photo(tmp_path, name, bits):
    WRITERS[name](tmp_path / name, PHOTO.astype(np.uint16) << (bits - 8))
    assert np.array_equal(read_photo(tmp_path / name), PHOTO)


def test_one_white_level_serves_a_whole_set_unless_the_user_sets_it(predict):
    step = np.repeat([[0, 1]], 8, axis=1).repeat(8, axis=0).astype(np.uint16)
    for name, level in {"bright": 4095, "dark": 819}.items():
        write_image(f"in/{name}.png", step * level)
    assert "white is 4095" in predict()
    assert (read("out/bright.png").max(), read("out/dark.png").max()) == (255, 51)
    predict("--white_level", "8190")
    assert read("out/bright.png").max() in (127, 128)


def test_avif_is_read(tmp_path):
    smooth = cv2.resize(PHOTO[:3, :4], (64, 48))
    Image.fromarray(smooth).save(tmp_path / "a.avif", quality=100, subsampling="4:4:4")
    assert np.abs(read_photo(tmp_path / "a.avif") - smooth.astype(int)).max() <= 3


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_a_fourth_band_is_alpha_only_where_the_file_says_so(tmp_path, depth):
    bands, path = np.dstack([PHOTO, 0 * PHOTO[..., 0]]).astype(depth), tmp_path / "field.tif"
    tifffile.imwrite(path, bands, photometric="rgb", extrasamples=["unassalpha"])
    assert read_photo(path).min() == 255
    tifffile.imwrite(path, bands, photometric="rgb", extrasamples=["unspecified"])
    with pytest.raises(UserError, match="field.tif has 4 bands"):
        read_photo(path)


def test_subfolders_are_mirrored_and_unread_scans_are_named(predict):
    for name in ("a", "p1/a", "p1/day 2/a"):
        write_image(f"in/{name}.png", PHOTO)
    Path("in/p1/scan.dcm").touch()
    for _ in range(2):
        assert "in/p1/scan.dcm" in predict("--also", "mask", to="in/found")
    found = {path.relative_to("in/found").as_posix() for path in Path("in/found").rglob("*.png")}
    assert found == {
        f"{kind}{name}.png" for kind in ("", "mask/") for name in ("a", "p1/a", "p1/day 2/a")
    }


def test_a_cut_out_keeps_transparency_and_profile_and_blanks_what_it_hides(predict):
    alpha = np.full(PHOTO.shape[:2], 255, np.uint8)
    alpha[:5], alpha[5:10] = 0, 128
    photo = np.dstack([PHOTO * (np.arange(30) < 20)[:, None] | 7, alpha]).astype(np.uint8)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(photo).save("in/a.png", icc_profile=profile)
    for _ in range(2):
        predict("--also", "cutout")
    cut, scores = read("out/cutout/a.png"), read("out/a.png")
    shown = cut[..., 3] > 0
    assert Image.open("out/cutout/a.png").info["icc_profile"] == profile
    assert shown[5:10].any() and not shown[:5].any() and not cut[~shown].any()
    assert np.array_equal(cut[shown, :3], photo[shown, :3])
    np.testing.assert_allclose(cut[shown, 3], (scores * (alpha / 255))[shown], atol=1)


def example(arm):
    return np.array_split(read(EXAMPLES / f"{arm}_seed0/example.jpg"), 3, axis=1)[0]


def f1(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.mark.parametrize(
    ("arm", "size"), [("drive", (565, 584)), ("stare", (700, 605)), ("chase", (999, 960))]
)
@pytest.mark.parametrize(("zoom", "frame"), [(3, 0), (2, 255)])
def test_vessels_are_found_at_any_size_and_in_any_frame(arm, size, zoom, frame):
    model, photo = load_model(f"sd_unet_{arm}_fast", device="cpu"), example(arm)
    expected = model(cv2.resize(photo, size, interpolation=cv2.INTER_CUBIC)) > 0.5
    large = cv2.resize(photo, (zoom * size[0], zoom * size[1]), interpolation=cv2.INTER_CUBIC)
    framed = model(np.pad(large, [(20, 20), (400, 400), (0, 0)], constant_values=frame))
    found = cv2.resize(framed[20:-20, 400:-400], size, interpolation=cv2.INTER_AREA) > 0.5
    assert f1(found[15:-15, 15:-15], expected[15:-15, 15:-15]) > 0.85


def test_a_large_photo_meets_the_edge_model_at_its_scale_unless_asked_otherwise(predict):
    write_image("in/a.png", cv2.resize(example("hed_cbam"), (900, 600)))
    assert "a ×0.53" in predict(config="hed_cbam_bsds_fast")
    for opts in (["test_config.own_scale=true"], ["test_config.scales=[0.25]"]):
        assert load_model("hed_cbam_bsds_fast", opts=opts).scale is None


def test_weights_alone_are_enough_for_every_command(shop):
    shop.train("run")
    expected = load_model("tiny.yml", "run", "cpu")(read("data/images/0.png"))
    shutil.move("tiny.yml", "gone.yml")
    Path("run/config.yml").unlink()
    np.testing.assert_array_equal(
        load_model("run", device="cpu")(read("data/images/0.png")), expected
    )
    flags = {
        "predict": ["--image_path", "data/images"],
        "val": [],
        "export": ["--format", "paddle"],
    }
    for command, more in flags.items():
        assert run_command(command, ["--model_path", "run", *more]) == 0
    np.testing.assert_allclose(read("output/result/0.png") / 255, expected, atol=0.003)
    assert Path("output/run/val/worst").is_dir() and Path("output/run/export/deploy.yaml").is_file()
