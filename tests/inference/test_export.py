"""Each exported model runs in its real runtime, and must agree with the predictor."""

import os
import shutil

import numpy as np
import paddle
import pytest
import yaml
from paddleseg.deploy.infer import DeployConfig
from PIL import Image

from ppseg_repro.backend.internals import onnx_obstacle
from ppseg_repro.cli.main import run_command
from ppseg_repro.inference.predictor import Predictor
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.weights.state import save_safetensors

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

NARROW_VGG = "model.backbone.widths=[4,4,4,4,4]"
CASES = {
    "hed_cbam_bsds": [NARROW_VGG],
    "hed_cbam_bsds_fast": [NARROW_VGG],
    "sd_unet_drive": [
        "model.widths=[4,4,4]",
        "model.batch_norm=True",
        "test_config={'scales': [0.7, 1.0], 'flip_horizontal': True}",
    ],
    "unetpp_tongue": [
        "model.widths=[4,4,4]",
        "model.num_classes=3",
        "val_dataset.transforms.0.target_size=[30,21]",
    ],
    "u2netp_duts": ["val_dataset.transforms.0.target_size=[40,36]"],
    "hed_bsds": ["model.backbone={type: MobileNetV2_x0_25}"],
    "dinov2_brind": ["model.widths=[4]", "model.mixed_width=8"],
    "sobel_bsds": [],
}
SIZES = [(32, 48), (45, 35), (4, 3)]


def trained(config, opts, folder, disturb):
    """The arguments that name a model with weights, and its predictor."""
    recipe, argv = Recipe(config, opts), ["-c", config, *["--opts", *opts] * bool(opts)]
    paddle.seed(0)
    model = disturb(recipe.build_model(pretrained=False))
    if model.parameters():
        save_safetensors(model, folder / "model.safetensors", {"threshold": 0.3}, half=False)
        argv += ["--model_path", str(folder / "model.safetensors")]
    return argv, Predictor(model, recipe.preprocessing(), recipe.augmentation)


def paddle_runtime(folder):
    deploy = DeployConfig(str(folder / "deploy.yaml"))
    config = paddle.inference.Config(deploy.model, deploy.params)
    config.disable_glog_info()
    predictor = paddle.inference.create_predictor(config)

    def run(batch):
        predictor.get_input_handle("x").copy_from_cpu(batch)
        predictor.run()
        (name,) = predictor.get_output_names()
        return predictor.get_output_handle(name).copy_to_cpu()

    return run


def onnx_runtime(folder):
    import onnxruntime

    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return lambda batch: session.run(None, {"x": batch})[0]


RUNTIMES = [paddle_runtime] if onnx_obstacle() else [paddle_runtime, onnx_runtime]


def photos(size):
    """Two, of which one is dark, so that scaling by the batch's maximum would show."""
    pair = np.random.default_rng(0).integers(0, 256, (2, *size, 3), np.uint8)
    return np.stack([pair[0], pair[1] // 2])


def as_batch(photos):
    return np.ascontiguousarray(photos.transpose(0, 3, 1, 2), np.float32)


@pytest.mark.parametrize("config", CASES)
def test_agrees_with_the_predictor_at_any_size(config, disturb, tiny_encoder, tmp_path):
    encoder = [f"model.backbone.{key}={value}" for key, value in tiny_encoder.items()]
    opts = CASES[config] + encoder * ("dinov2" in config)
    argv, predictor = trained(config, opts, tmp_path, disturb)
    assert run_command("export", [*argv, "--save_dir", str(tmp_path / "导出 1")]) == 0
    shutil.rmtree(tiny_encoder["pretrained"])  # An export stands alone.
    runtimes = [runtime(tmp_path / "导出 1") for runtime in RUNTIMES]
    for size in SIZES:
        expected = np.stack([predictor(photo) for photo in photos(size)])
        # A flat map would prove nothing, but the last size is below MobileNet's first stride.
        assert np.ptp(expected) > 0.005 or (config, size) == ("hed_bsds", SIZES[-1])
        for run in runtimes:
            scores = run(as_batch(photos(size)))
            found = scores[:, 1] if scores.shape[1] == 2 else scores
            np.testing.assert_allclose(found, expected, atol=2e-5)


def test_paddlesegs_deploy_config_feeds_an_argmax_export(disturb, tmp_path):
    argv, predictor = trained("unetpp_tongue", CASES["unetpp_tongue"], tmp_path, disturb)
    folder, photo = tmp_path / "export", photos((19, 26))[0]
    assert run_command("export", [*argv, "--save_dir", str(folder), "--output_op", "argmax"]) == 0
    Image.fromarray(photo).save(tmp_path / "photo.png")
    read = DeployConfig(str(folder / "deploy.yaml")).transforms(
        {"img": str(tmp_path / "photo.png")}
    )
    deploy = yaml.safe_load((folder / "deploy.yaml").read_text())["Deploy"]
    assert deploy["threshold"] == 0.3
    for runtime in RUNTIMES:
        (classes,) = runtime(folder)(np.array([read["img"]]))
        assert classes.dtype == deploy["output_dtype"]
        np.testing.assert_array_equal(classes, predictor(photo).argmax(axis=0))


def test_replaces_an_export_but_nothing_else(tmp_path, capsys):
    argv = ["-c", "sobel_bsds", "--save_dir", str(tmp_path), "--format", "paddle"]
    assert run_command("export", argv) == 0
    assert run_command("export", argv) == 0
    (tmp_path / "notes.txt").write_text("mine")
    assert run_command("export", argv) == 1
    assert "new folder" in capsys.readouterr().err and (tmp_path / "notes.txt").exists()


@pytest.mark.parametrize(
    "argv",
    [
        ["-c", "canny_bsds"],
        [
            "-c",
            "sobel_bsds",
            "--opts",
            "val_dataset.transforms.0={'type':'Resize','interp':'AREA'}",
        ],
    ],
)
def test_what_cannot_be_exported_is_refused(argv, tmp_path, capsys):
    assert run_command("export", [*argv, "--save_dir", str(tmp_path / "export")]) == 1
    assert "cannot be exported" in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_two_classes_are_parted_at_the_recorded_threshold(disturb, tmp_path):
    argv, predictor = trained("sd_unet_drive", ["model.widths=[4,4]"], tmp_path, disturb)
    photo = photos((19, 26))[:1]
    scores = predictor(photo[0])
    ordered = np.sort(scores.ravel())[100:-100]
    threshold = float(ordered[np.diff(ordered).argmax() :][:2].mean())
    save_safetensors(predictor.model, argv[-1], {"threshold": threshold}, half=False)
    flags = ["--save_dir", str(tmp_path / "export"), "--output_op", "argmax"]
    assert run_command("export", [*argv, *flags]) == 0
    assert ((scores >= threshold) != (scores >= 0.5)).any()
    for runtime in RUNTIMES:
        np.testing.assert_array_equal(
            runtime(tmp_path / "export")(as_batch(photo))[0], scores >= threshold
        )


def test_an_export_that_paddleseg_made_is_left_alone(tmp_path, capsys):
    files = {
        "deploy.yaml": "Deploy: {model: model.pdmodel, params: model.pdiparams}",
        "model.pdmodel": "theirs",
        "model.pdiparams": "theirs",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert run_command("export", ["-c", "sobel_bsds", "--save_dir", str(tmp_path)]) == 1
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_a_full_disk_leaves_the_earlier_export(tmp_path, file_size_limit):
    argv = ["-c", "sd_unet_drive_fast", "--format", "paddle", "--save_dir", str(tmp_path / "out")]
    assert run_command("export", argv) == 0
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with file_size_limit(200 * 1024):
        assert run_command("export", argv) == 1
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
