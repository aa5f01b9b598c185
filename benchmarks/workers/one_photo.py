"""Times a shipped model on one photo."""

from dataclasses import replace
from typing import Any

from benchmarks.script import serve, time_each
from ppseg_repro import load_model
from ppseg_repro.cli.process import prepare_for_paddle
from ppseg_repro.recipes.recipe import Recipe

_CALLS = 3


def measure(config: str, threads: int) -> dict[str, Any]:
    model, dataset = load_model(config, device="cpu"), Recipe(config).dataset("test")
    model.device = replace(model.device, threads=threads)
    photo = dataset.read_photo(dataset.samples[0])
    return {
        "seconds": time_each(model, [photo] * _CALLS)["seconds"] / _CALLS,
        "size": photo.voxels.shape[1:] if model.scans else photo.shape[:2],
    }


if __name__ == "__main__":
    prepare_for_paddle()
    serve(measure)
