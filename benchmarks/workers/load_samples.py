"""Times a config's data loading on one core, and the training step that it has to feed."""

import math
import time
from typing import Any

from benchmarks.script import serve, time_steps
from ppseg_repro.backend.device import Device, select_device
from ppseg_repro.cli.process import prepare_for_paddle
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.training.batches import Batches
from ppseg_repro.training.step import TrainStep


def sample_seconds(recipe: Recipe, samples: int) -> float:
    dataset, batch_size = recipe.train_dataset, recipe.settings["batch_size"]
    batches = Batches(dataset, batch_size, 0, range(math.ceil(samples / batch_size)))
    for index in range(len(batches)):  # Training decodes a photo once and uses it many times.
        batches[index]
    start = time.perf_counter()
    count = sum(len(batch["img"]) for batch in batches.tensors(workers=0))
    return (time.perf_counter() - start) / count


def measure(config: str, threads: int, samples: int, step_batch: int) -> dict[str, Any]:
    device = select_device("cpu", threads=threads)
    with device.active():
        return _measure(config, device, samples, step_batch)


def _measure(config: str, device: Device, samples: int, step_batch: int) -> dict[str, Any]:
    recipe = Recipe(config)
    report = {"sample_seconds": sample_seconds(recipe, samples)}
    model = recipe.build_model(pretrained=False)
    step = TrainStep(model, recipe.loss, recipe.build_optimizer(model), device)
    batch = next(Batches(recipe.train_dataset, step_batch, 0, range(1)).tensors(workers=0))
    timed = time_steps(lambda: step(batch), [], warm_up=1, steps=2, seconds=0)
    return report | {"step_seconds": timed["seconds"] / step_batch, "size": batch["img"].shape[2:]}


if __name__ == "__main__":
    prepare_for_paddle()
    serve(measure)
