"""What every network here has in common."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import paddle
from paddle import Tensor, nn

from ppseg_repro.errors import UserError
from ppseg_repro.losses import weighted_losses
from ppseg_repro.weights.files import read_state
from ppseg_repro.weights.state import assign_state


class Network(nn.Layer):
    """Maps N x C x H x W images to a list of N x num_classes x H x W logits, for any H and W.

    The prediction comes first. Probabilities are the softmax over channels.
    """

    output_names: Sequence[str] = ("prediction",)
    """What each output is, in eval mode."""
    axes = 2
    """3 for a network of N x C x D x H x W volumes."""

    def loss_computation(
        self, logits_list: Sequence[Tensor], losses: Mapping[str, Any], data: Mapping[str, Any]
    ) -> list[Tensor]:
        """Called by PaddleSeg's training loop, which would otherwise truncate soft labels."""
        return weighted_losses(logits_list, losses, data["label"])

    def load_pretrained(self, pretrained: str | None) -> None:
        """Start from a weights file or a checkpoint folder, which must fit the whole network."""
        if pretrained is not None:
            assign_state(self, read_state(pretrained), pretrained)


def head_channels(num_classes: int) -> int:
    """The channels of an output layer: two classes take one logit, as in the papers."""
    if num_classes < 2:
        raise UserError(f"num_classes counts the background, so it cannot be {num_classes}.")
    return 1 if num_classes == 2 else num_classes


def class_logits(head: Tensor) -> Tensor:
    """One channel a class. The softmax of (0, logit) is the sigmoid of the logit."""
    if head.shape[1] > 1:
        return head
    return paddle.concat([paddle.zeros_like(head), head], axis=1)


def logits_of(probabilities: Tensor) -> Tensor:
    """Finite float32 logits whose softmax is `probabilities`. In float16 the floor would be 0."""
    exact = probabilities.astype("float32")
    with paddle.amp.auto_cast(enable=False) if paddle.in_dynamic_mode() else nullcontext():
        return paddle.log(paddle.clip(exact, min=1e-12))


def require_two_classes(model: str, num_classes: int) -> None:
    """Refuse other numbers of classes for an edge model."""
    if num_classes != 2:
        raise UserError(f"{model} tells edge from background, so num_classes must be 2.")
