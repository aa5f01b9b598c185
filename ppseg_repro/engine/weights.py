"""Moves weights between models and files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from paddle import nn

from ppseg_repro.io.weights import read_metadata, read_state, write_state
from ppseg_repro.models.state import assign_state


def load_weights(model: nn.Layer, path: str | Path) -> dict[str, Any]:
    """Load all of a .pdparams file, .safetensors file or checkpoint folder, or none of it.

    Returns the metadata that `save_safetensors` stored, if any.
    """
    metadata = read_metadata(path)
    assign_state(model, read_state(path), path)
    return metadata


def save_safetensors(
    model: nn.Layer, path: str | Path, metadata: Mapping[str, Any], half: bool = True
) -> None:
    """Write the model's weights and JSON-like `metadata`, by default in half precision."""
    state = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    if half:
        state = {name: _halved(array) for name, array in state.items()}
    write_state(path, state, metadata)


def _halved(array: np.ndarray) -> np.ndarray:
    # Vectors take no room, and batch norm's variances can leave half precision's range.
    fits = array.ndim > 1 and np.abs(array).max() <= np.finfo(np.float16).max
    return array.astype(np.float16) if fits and array.dtype == np.float32 else array
