"""Times our training step on a generated batch, and describes it for the PyTorch twin."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

from benchmarks.script import serve, time_steps
from ppseg_repro.backend.device import Device, select_device
from ppseg_repro.cli.process import prepare_for_paddle
from ppseg_repro.models.blocks.dropblock import DropBlock
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.training.step import TrainStep

FOREGROUND = 0.1
RATE = 1e-4
"""In place of the config's schedule, whose warm-up would make the first update zero."""


def learned(model: paddle.nn.Layer) -> dict[str, paddle.Tensor]:
    statistics = ("._mean", "._variance")
    return {name: each for name, each in model.named_parameters() if not name.endswith(statistics)}


def fill_zero_layers(model: paddle.nn.Layer) -> None:
    """Layers that start at zero would hide all before them from any comparison of outputs."""
    random = np.random.default_rng(0)
    for parameter in learned(model).values():
        if not parameter.numpy().any():
            parameter.set_value(random.normal(0, 0.02, parameter.shape).astype(np.float32))


def starting_point(
    model: paddle.nn.Layer, shape: list[int], classes: int
) -> dict[str, NDArray[Any]]:
    """The weights and a batch."""
    fill_zero_layers(model)
    random = np.random.default_rng(1)
    tensors = learned(model) | dict(model.named_buffers())
    return {name: tensor.numpy() for name, tensor in tensors.items()} | {
        "img": random.standard_normal(
            (shape[0], 3 if len(shape) == 3 else 1, *shape[1:]), dtype=np.float32
        ),
        "label": (random.random(shape) < FOREGROUND) * random.integers(1, classes, shape),
    }


def describe(recipe: Recipe, model: paddle.nn.Layer) -> dict[str, Any]:
    """All that the twin needs to know."""
    optimizer, loss = recipe.settings["optimizer"], recipe.settings["loss"]
    tables = {name.lower(): getattr(model, name, None) for name in ("ENCODER", "DECODER")}
    sections = loss["types"] * (len(loss["coef"]) // len(loss["types"]))
    parameters = []
    for name, parameter in learned(model).items():
        groups = (group for group in optimizer.get("custom_cfg") or [] if group["name"] in name)
        group: dict[str, Any] = next(groups, {})
        parameters.append(
            {
                "name": name,
                "trainable": not parameter.stop_gradient,
                "lr": RATE * group.get("lr_mult", 1),
                "weight_decay": optimizer.get("weight_decay", 0)
                * group.get("weight_decay_mult", 1),
            }
        )
    return {
        "model": recipe.settings["model"] | tables,
        "optimizer": optimizer,
        "parameters": parameters,
        "losses": [
            section | {"coef": coef, "weights": getattr(built, "weights", None)}
            for section, coef, built in zip(
                sections, loss["coef"], recipe.loss["types"], strict=True
            )
        ],
    }


def measure(
    config: str,
    shape: list[int],
    start: str,
    device: str,
    threads: int,
    timing: dict[str, Any],
) -> dict[str, Any]:
    chosen = select_device(device, threads=threads)
    with chosen.active():
        return _measure(config, shape, start, chosen, timing)


def _measure(
    config: str, shape: list[int], start: str, chosen: Device, timing: dict[str, Any]
) -> dict[str, Any]:
    paddle.seed(0)
    recipe = Recipe(config)
    schedule = {"type": "PolynomialDecay", "learning_rate": RATE, "end_lr": RATE}
    recipe.settings["lr_scheduler"] = schedule
    if recipe.settings["optimizer"]["type"] == "Muon":  # PyTorch's takes no convolutions.
        recipe.settings["optimizer"] = {"type": "Adam"}
    recipe.train_dataset = SimpleNamespace(class_frequencies=lambda: [1 - FOREGROUND, FOREGROUND])
    model = recipe.build_model(pretrained=False)
    arrays = starting_point(model, shape, recipe.num_classes)
    np.savez(start, **arrays)
    batch = {field: paddle.to_tensor(arrays[field]) for field in ("img", "label")}
    del arrays
    optimizer = recipe.build_optimizer(model)
    twin = describe(recipe, model)
    step = TrainStep(model, recipe.loss, optimizer, chosen)
    random_layers = [each for each in model.sublayers() if isinstance(each, DropBlock)]
    report = time_steps(lambda: step(batch), random_layers, **timing)
    gpu_mb = paddle.device.cuda.max_memory_allocated() / 1e6 if chosen.is_gpu else None
    return report | {"gpu_mb": gpu_mb, "twin": twin, "has_bfloat16": chosen.bfloat16}


if __name__ == "__main__":
    prepare_for_paddle()
    serve(measure)
