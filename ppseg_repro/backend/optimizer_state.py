"""An optimiser's state under stable names.

Paddle keys it by names that count the layers made so far in the process (`conv2d_7.w_0_moment1_0`).
Here those become the model's own parameter names (`sides.0.weight/moment1_0`).
"""

from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

_MASTER, _STEPS = "master_weight", "steps"


def export_state(model: paddle.nn.Layer, optimizer: Any) -> dict[str, NDArray[Any]]:
    """The optimiser's tensors, and how many steps its learning rate schedule has taken."""
    stable = {parameter.name: name for name, parameter in model.named_parameters()}
    state = dict(optimizer.state_dict())
    steps = state.pop("LR_Scheduler")["last_epoch"]
    masters = state.pop("master_weights", {})
    arrays = {f"{stable[owner]}/{_MASTER}": np.array(tensor) for owner, tensor in masters.items()}
    for key, tensor in state.items():
        owner = key
        while owner not in stable:
            owner = owner[: owner.rindex("_")]
        arrays[f"{stable[owner]}/{key[len(owner) + 1 :]}"] = np.array(tensor)
    return {_STEPS: np.array([steps]), **arrays}


def import_state(model: paddle.nn.Layer, optimizer: Any, arrays: dict[str, NDArray[Any]]) -> None:
    """Give a new optimiser the tensors of `export_state`."""
    arrays = dict(arrays)
    # Stepping, unlike restoring the last rate, also suits a schedule whose length has changed.
    for _ in range(int(arrays.pop(_STEPS)[0])):
        optimizer._learning_rate.step()
    generated = {name: parameter.name for name, parameter in model.named_parameters()}
    state = {"LR_Scheduler": optimizer.state_dict()["LR_Scheduler"], "master_weights": {}}
    for key, array in arrays.items():
        name, kind = key.split("/")
        tensor = paddle.to_tensor(array)
        if kind == _MASTER:
            tensor.name = f"{generated[name]}_fp32_master_0"  # Its moments are named after it.
            state["master_weights"][generated[name]] = tensor
        else:
            state[f"{generated[name]}_{kind}"] = tensor
    optimizer.set_state_dict(state)
