"""Gives a model its weights: all of them or none."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from paddle import nn

from ppseg_repro.errors import UserError
from ppseg_repro.io.weights import State


def assign_state(model: nn.Layer, state: State, source: str | Path) -> None:
    """Set every tensor of `model` from `state`, which was read from `source`."""
    tensors = model.state_dict()
    faults = list(_mismatches({name: tuple(t.shape) for name, t in tensors.items()}, state))
    if faults:
        raise UserError(
            f"{source} does not hold weights of this {type(model).__name__}: {'; '.join(faults)}. "
            "Use the config that the weights were trained with."
        )
    for name, array in state.items():
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise UserError(f"{source}: {name} holds values that are not finite numbers.")
    for name, tensor in tensors.items():
        tensor.set_value(state[name].astype(tensor.numpy().dtype))


def _mismatches(shapes: dict[str, tuple[int, ...]], state: State) -> Iterator[str]:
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
