"""Moves weights between models and files: all of them or none."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import nn

from ppseg_repro.errors import UserError
from ppseg_repro.weights.files import State, read_metadata, read_state, write_state

CHECKSUM = "pretrained_sha256"
"""The tensor that stands in a state for frozen weights which it leaves out."""
Shapes = Mapping[str, tuple[int, ...]]


class OtherShapes(UserError):
    """Weights with a model's names, some of which have another shape."""


def assign_state(model: nn.Layer, state: State, source: str | Path) -> None:
    """Set every tensor of `model` from `state`, which was read from `source`."""
    tensors = model.state_dict()
    shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    advice = "Use the config that the weights were trained with."
    check_fit(shapes, state, source, f"this {type(model).__name__}", advice)
    for name in (name for name in tensors if name.endswith(CHECKSUM)):
        wanted, found = (
            np.array(each[name]).astype(np.uint8).tobytes().hex() for each in (state, tensors)
        )
        if wanted != found:
            raise UserError(
                f"{source} was trained on the encoder with the SHA-256 {wanted}, and this one has "
                f"{found}. Name that encoder's folder as model.backbone.pretrained."
            )
    for name, tensor in tensors.items():
        is_float = tensor.dtype == paddle.float32  # Asking NumPy for the type copies the tensor.
        tensor.set_value(state[name].astype(np.float32 if is_float else tensor.numpy().dtype))


def check_fit(shapes: Shapes, state: State, source: str | Path, what: str, advice: str) -> None:
    """Refuse a state that has other names or shapes, or values that are not finite."""
    if faults := "; ".join(_mismatches(shapes, state)):
        kind = OtherShapes if shapes.keys() == state.keys() else UserError
        raise kind(f"{source} does not hold weights of {what}: {faults}. {advice}")
    for name, array in state.items():
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise UserError(f"{source}: {name} holds values that are not finite numbers.")


def _mismatches(shapes: Shapes, state: State) -> Iterator[str]:
    missing = [name for name in shapes if name not in state]
    unknown = [name for name in state if name not in shapes]
    misshapen = [
        f"{name} is {state[name].shape} in the file and {shape} in the model"
        for name, shape in shapes.items()
        if name in state and state[name].shape != shape
    ]
    for fault, names in {"missing": missing, "unknown": unknown, "misshapen": misshapen}.items():
        if names:
            yield f"{len(names)} {fault} ({names[0]}{', ...' if len(names) > 1 else ''})"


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
