"""Writes untrained weights for a config that ships none."""

from typing import Any

from benchmarks.script import serve
from benchmarks.workers.paddle_step import fill_zero_layers
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.weights.state import save_safetensors


def write(config: str, path: str) -> dict[str, Any]:
    model = Recipe(config).build_model(pretrained=False)
    fill_zero_layers(model)
    save_safetensors(model, path, {})
    return {}


if __name__ == "__main__":
    serve(write)
