"""An optimiser's state under stable names.

Paddle keys it by names that count the layers made so far in the process (`conv2d_7.w_0_moment1_0`).
Here those become the model's own parameter names (`sides.0.weight/moment1_0`).
"""

import warnings

import numpy as np
import paddle

from ppseg_repro.backend.internals import schedule_of
from ppseg_repro.weights.files import State

_STEPS = "steps"


def export_state(model: paddle.nn.Layer, optimizer: paddle.optimizer.Optimizer) -> State:
    """The optimiser's moments, and how many steps its learning rate schedule has taken."""
    stable = {parameter.name: name for name, parameter in model.named_parameters()}
    state = dict(optimizer.state_dict())
    arrays = {_STEPS: np.array([state.pop("LR_Scheduler")["last_epoch"]])}
    state.pop("master_weights", None)
    for key, tensor in state.items():
        owner = key
        while owner not in stable:
            owner = owner[: owner.rindex("_")]
        arrays[f"{stable[owner]}/{key.removeprefix(owner + '_')}"] = np.array(tensor)
    return arrays


def import_state(
    model: paddle.nn.Layer, optimizer: paddle.optimizer.Optimizer, arrays: State
) -> None:
    """Give a new optimiser the arrays of `export_state`."""
    # Stepping, unlike restoring the last rate, also suits a schedule whose length has changed.
    for _ in range(int(arrays[_STEPS][0])):
        schedule_of(optimizer).step()
    owners = {name: parameter.name for name, parameter in model.named_parameters()}
    state = {"LR_Scheduler": optimizer.state_dict()["LR_Scheduler"]}
    for key in arrays.keys() - {_STEPS}:
        name, kind = key.split("/")
        state[f"{owners[name]}_{kind}"] = np.array(arrays[key])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There are some unused values")  # A warm-up's own.
        optimizer.set_state_dict(state)
