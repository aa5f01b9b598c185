"""Writes a trained model for Paddle Inference and as ONNX, with its preprocessing inside."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import Any

import paddle
import yaml

from ppseg_repro.errors import UserError
from ppseg_repro.inference.deployed import DeployedModel
from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.weights import checkpoints

FORMAT_VERSION = 1
ONNX_OPSET = 13
_INPUT_SHAPE = (-1, 3, -1, -1)
_DEPLOY = "deploy.yaml"


def export_model(
    recipe: Recipe,
    model_path: str | Path | None,
    save_dir: Path,
    formats: Collection[str],
    output_op: str = "softmax",
) -> list[Path]:
    """Write `formats` ("paddle", "onnx") into `save_dir`, whole or not at all; list the files."""
    _check_destination(save_dir)
    if "onnx" in formats and (obstacle := onnx_obstacle()):
        raise UserError(obstacle)
    paddle.set_device("cpu")
    os.environ["PADDLESEG_EXPORT_STAGE"] = "True"  # Some stock models trace only with this.
    model = recipe.trained_model(model_path)
    if not getattr(model, "exportable", True):
        raise UserError(f"The model of {recipe.path} runs outside Paddle and cannot be exported.")
    layer = DeployedModel(model, recipe.preprocessing, recipe.augmentation, output_op == "argmax")
    settings = {
        "transforms": [],
        "input_shape": list(_INPUT_SHAPE),
        "output_op": output_op,
        "output_dtype": "int32" if output_op == "argmax" else "float32",
        "threshold": checkpoints.recorded_threshold(recipe.weights_path(model_path)),
    }
    with tempfile.TemporaryDirectory() as scratch, atomic_path(save_dir.resolve()) as folder:
        files = _write_formats(layer, Path(scratch), formats)
        folder.mkdir()
        for file in files.values():
            shutil.copyfile(file, folder / file.name)
        _write_deploy(folder / _DEPLOY, {key: file.name for key, file in files.items()} | settings)
    return sorted(save_dir.iterdir())


def onnx_obstacle() -> str | None:
    """Why ONNX cannot be written in this environment, if it cannot."""
    if paddle.__version__.startswith("2."):
        return "Writing ONNX needs Paddle 3; its CPU build will do."
    if importlib.util.find_spec("paddle2onnx") is None:
        return "Writing ONNX needs paddle2onnx. Install this package with its [onnx] extra."
    return None


def _check_destination(save_dir: Path) -> None:
    """The folder is replaced whole, so it may hold nothing but an earlier export."""
    ours = {_DEPLOY, "model.json", "model.pdmodel", "model.pdiparams", "model.onnx"}
    names = {path.name for path in save_dir.iterdir()} if save_dir.exists() else set()
    if names and (_DEPLOY not in names or names - ours) or save_dir.resolve() == Path.cwd():
        raise UserError(f"{save_dir} is in use for other things. Give --save_dir a new folder.")


def _write_formats(layer: DeployedModel, folder: Path, formats: Collection[str]) -> dict[str, Path]:
    """The files written, by their keys in deploy.yaml."""
    layer.eval()
    spec = [paddle.static.InputSpec(_INPUT_SHAPE, "float32", "x")]
    paddle.jit.save(layer, str(folder / "model"), input_spec=spec)
    # Paddle 3 writes the program as JSON, and Paddle 2 as a protocol buffer.
    program = next(path for path in folder.iterdir() if path.suffix in (".json", ".pdmodel"))
    params = folder / "model.pdiparams"
    files = {"model": program, "params": params} if "paddle" in formats else {}
    if "onnx" in formats:
        files["onnx"] = folder / "model.onnx"
        _convert_to_onnx(program, params, files["onnx"])
        _drop_unused_nodes(files["onnx"])
    return files


def _convert_to_onnx(program: Path, params: Path, onnx: Path) -> None:
    """In a process of its own, because paddle2onnx aborts on an operator that it does not know."""
    options = {
        "model_dir": program.parent,
        "model_filename": program.name,
        "params_filename": params.name,
        "save_file": onnx,
        "opset_version": ONNX_OPSET,
        "optimize_tool": "None",  # The default optimiser installs packages by itself.
    }
    command = [sys.executable, "-m", "paddle2onnx.command"]
    command += [f"--{name}={value}" for name, value in options.items()]
    done = subprocess.run(
        command, cwd=onnx.parent, stdout=PIPE, stderr=STDOUT, text=True, errors="replace"
    )
    if done.returncode or not onnx.is_file() or not onnx.stat().st_size:
        lines = done.stdout.splitlines()
        causes = [line for line in lines if "ERROR" in line] or lines[-1:]
        raise UserError(
            "paddle2onnx could not convert this model; --format paddle leaves ONNX out.\n"
            + "\n".join(causes[:3])
        )


def _drop_unused_nodes(path: Path) -> None:
    """paddle2onnx leaves hundreds of unused constants, and ONNX Runtime warns about each."""
    import onnx

    model = onnx.load(path)
    outputs = [output.name for output in model.graph.output]
    onnx.save(onnx.utils.Extractor(model).extract_model(["x"], outputs), path)


def _write_deploy(path: Path, deploy: dict[str, Any]) -> None:
    content = {"format_version": FORMAT_VERSION, "Deploy": deploy}
    path.write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")
