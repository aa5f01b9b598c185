"""An optimiser's state under stable names.

Paddle keys it by names that count the layers made so far in the process (`conv2d_7.w_0_moment1_0`).
Here those become the model's own parameter names (`sides.0.weight/moment1_0`). They are the same
under O2 mixed precision, where Paddle names the moments after a float32 master copy of each weight.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

_MASTER, _STEPS = "_fp32_master_0", "steps"

Arrays = Mapping[str, NDArray[Any]]


def master_weights(model: paddle.nn.Layer, optimizer: Any) -> dict[str, paddle.Tensor]:
    """The float32 originals of the weights that the model holds in float16, by name."""
    masters = optimizer._master_weights
    parameters = model.named_parameters()
    return {name: masters[each.name] for name, each in parameters if each.name in masters}


def export_state(model: paddle.nn.Layer, optimizer: Any) -> Arrays:
    """The optimiser's moments, and how many steps its learning rate schedule has taken."""
    stable = {parameter.name: name for name, parameter in model.named_parameters()}
    state = dict(optimizer.state_dict())
    arrays = {_STEPS: np.array([state.pop("LR_Scheduler")["last_epoch"]])}
    state.pop("master_weights", None)
    for key, tensor in state.items():
        owner = key
        while owner not in stable:
            owner = owner[: owner.rindex("_")]
        kind = key.removeprefix(owner).removeprefix(_MASTER).removeprefix("_")
        arrays[f"{stable[owner]}/{kind}"] = np.array(tensor)
    return arrays


def import_state(model: paddle.nn.Layer, optimizer: Any, arrays: Arrays, weights: Arrays) -> None:
    """Give a new optimiser the arrays of `export_state`, and the float32 `weights` as masters."""
    # Stepping, unlike restoring the last rate, also suits a schedule whose length has changed.
    for _ in range(int(arrays[_STEPS][0])):
        optimizer._learning_rate.step()
    owners, masters = {}, {}
    for name, parameter in model.named_parameters():
        owners[name] = parameter.name
        if parameter.dtype == paddle.float16:
            masters[parameter.name] = paddle.to_tensor(weights[name])
            masters[parameter.name].name = owners[name] = parameter.name + _MASTER
    state = {"LR_Scheduler": optimizer.state_dict()["LR_Scheduler"], "master_weights": masters}
    for key in arrays.keys() - {_STEPS}:
        name, kind = key.split("/")
        state[f"{owners[name]}_{kind}"] = np.array(arrays[key])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There are some unused values")  # A warm-up's own.
        optimizer.set_state_dict(state)
