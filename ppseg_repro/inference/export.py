"""Writes a trained model for Paddle Inference and as ONNX, with its preprocessing inside."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import Any, Literal

import paddle
import yaml

from ppseg_repro.backend.device import Device
from ppseg_repro.backend.internals import onnx_obstacle, saved_program
from ppseg_repro.errors import UserError, explained
from ppseg_repro.inference.deployed import DeployedModel
from ppseg_repro.inference.predictor import Predictor
from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.io.ownership import refuse_foreign
from ppseg_repro.io.yaml_files import read_yaml
from ppseg_repro.recipes.trained import Trained
from ppseg_repro.runtime import environment

FORMAT_VERSION = 1
ONNX_OPSET = 13
_DEPLOY = "deploy.yaml"


def export_model(
    trained: Trained,
    save_dir: Path,
    formats: Collection[Literal["paddle", "onnx"]],
    output_op: Literal["softmax", "argmax"] = "softmax",
) -> list[Path]:
    """Write `formats` into `save_dir`, whole or not at all, and list the files."""
    _check_destination(save_dir)
    if "onnx" in formats and (obstacle := onnx_obstacle()):
        raise UserError(obstacle)
    # Some stock models trace only with this variable.
    with Device().active(), environment(PADDLESEG_EXPORT_STAGE="True"):
        predictor = Predictor.of(trained, Device())
        if not getattr(predictor.model, "exportable", True):
            raise UserError(
                f"The model of {trained.recipe.path} runs outside Paddle and cannot be exported."
            )
        layer = DeployedModel(predictor, indices=output_op == "argmax")
        with atomic_path(save_dir.resolve()) as folder, tempfile.TemporaryDirectory() as scratch:
            files = _write_formats(layer, _input_shape(predictor), Path(scratch), formats)
            folder.mkdir()
            for file in files.values():
                shutil.copyfile(file, folder / file.name)
            names = {key: file.name for key, file in files.items()}
            _write_deploy(folder / _DEPLOY, names | _settings(predictor, output_op))
            _check_destination(save_dir)
    return sorted(save_dir.iterdir())


def _input_shape(predictor: Predictor) -> list[int]:
    return [-1, len(predictor.scans.windows), -1, -1, -1] if predictor.scans else [-1, 3, -1, -1]


def _settings(predictor: Predictor, output_op: str) -> dict[str, Any]:
    known = {
        "classes": predictor.class_names and list(predictor.class_names),
        "white_level": predictor.white_level or predictor.trained_white_level,
        "scale": predictor.scale and predictor.scale._asdict(),
        "spacing": predictor.scans and list(predictor.scans.spacing),
        "label_values": predictor.scans and list(predictor.scans.label_values),
    }
    return {
        "transforms": [],
        "input_shape": _input_shape(predictor),
        "output_op": output_op,
        "output_dtype": "int32" if output_op == "argmax" else "float32",
        "threshold": predictor.threshold,
    } | {key: value for key, value in known.items() if value}


def _check_destination(save_dir: Path) -> None:
    """The folder is replaced whole, so it may hold nothing but an earlier export of ours."""
    if save_dir.resolve() == Path.cwd():
        raise UserError(f"{save_dir} is in use for other things. Give --save_dir a new folder.")
    present = sorted(save_dir.iterdir()) if save_dir.exists() else []
    refuse_foreign(present, _is_exported, "export", "new folder as --save_dir")


def _is_exported(path: Path) -> bool:
    content = read_yaml(path.with_name(_DEPLOY))
    names = [_DEPLOY, *map(content["Deploy"].get, ("model", "params", "onnx"))]
    return "format_version" in content and path.name in names


def _write_formats(
    layer: DeployedModel, shape: list[int], folder: Path, formats: Collection[str]
) -> dict[str, Path]:
    """The files written, by their keys in deploy.yaml."""
    layer.eval()
    spec = [paddle.static.InputSpec(shape, "float32", "x")]
    paddle.jit.save(layer, str(folder / "model"), input_spec=spec)
    program, params = saved_program(folder / "model")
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
        causes = [line for line in lines if "ERROR" in line][:3] or lines[-3:]
        raise UserError(
            "paddle2onnx could not convert this model; --format paddle leaves ONNX out.\n"
            + "\n".join(causes)
        )


def _drop_unused_nodes(path: Path) -> None:
    """paddle2onnx leaves hundreds of unused constants, and ONNX Runtime warns about each."""
    import onnx

    with explained("The ONNX model came out damaged. Is the disk full?"):
        model = onnx.load(path)
        onnx.checker.check_model(model)
        outputs = [output.name for output in model.graph.output]
        onnx.save(onnx.utils.Extractor(model).extract_model(["x"], outputs), path)


def _write_deploy(path: Path, deploy: dict[str, Any]) -> None:
    content = {"format_version": FORMAT_VERSION, "Deploy": deploy}
    path.write_text(yaml.safe_dump(content, sort_keys=False, allow_unicode=True), encoding="utf-8")
