"""Starting weights: what a config's `pretrained` keys name, loaded whole and with no code run."""

import re
from pathlib import Path

from paddle import nn

from ppseg_repro.errors import UserError
from ppseg_repro.log import log
from ppseg_repro.weights.files import read_state
from ppseg_repro.weights.state import OtherShapes, assign_state, load_weights


def load_backbone(backbone: nn.Layer, path: Path) -> None:
    """Fill every tensor of one of PaddleSeg's backbones, leaving out the file's classifier."""
    # More layers of a kind that the backbone has would be a deeper network, so they must match.
    kinds = {_kind(name) for name in backbone.state_dict()}
    state = {name: array for name, array in read_state(path).items() if _kind(name) in kinds}
    assign_state(backbone, state, path)


def load_to_fine_tune(model: nn.Layer, path: Path) -> None:
    """Load a whole network, or say how to load one that has other classes."""
    try:
        load_weights(model, path)
    except OtherShapes as error:
        raise UserError(
            f"{error} If they were trained for other classes, give their number as "
            "model.pretrained_classes."
        ) from None


def load_with_new_heads(model: nn.Layer, original: nn.Layer, path: Path) -> None:
    """Load `original`, the same network with other classes, and give `model` all but its heads."""
    load_weights(original, path)
    trained, tensors = original.state_dict(), model.state_dict()
    heads = [name for name, tensor in tensors.items() if tensor.shape != trained[name].shape]
    for name in tensors.keys() - heads:
        tensors[name].set_value(trained[name])
    log(f"These depend on the number of classes and start afresh: {', '.join(heads) or 'none'}.")


def _kind(name: str) -> str:
    return re.sub(r"\d+", "", name)
