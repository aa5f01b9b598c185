"""Applies a config's losses to a model's outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import paddle
from paddle import Tensor, nn
from paddleseg.models.losses import MixedLoss

from ppseg_repro.errors import UserError
from ppseg_repro.losses.base import PixelLoss


def weighted_losses(
    logits_list: Sequence[Tensor], losses: Mapping[str, Any], labels: Tensor
) -> list[Tensor]:
    """Each output's loss times its coefficient, as a float32 tensor of shape [1].

    `losses` holds PaddleSeg's lists `types` and `coef`.
    """
    if len(logits_list) != len(losses["types"]):
        raise UserError(
            f"The model has {len(logits_list)} outputs, so the config's loss.coef must list as "
            f"many numbers, not {len(losses['types'])}."
        )
    terms = zip(losses["coef"], losses["types"], logits_list, strict=True)
    with paddle.amp.auto_cast(enable=False):
        return [coef * _apply(loss, logits, labels) for coef, loss, logits in terms]


def _apply(loss: nn.Layer, logits: Tensor, labels: Tensor) -> Tensor:
    if isinstance(loss, PixelLoss):
        return loss(logits, labels)
    if isinstance(loss, MixedLoss):
        parts = zip(loss.coef, loss.losses, strict=True)
        return paddle.add_n([coef * _apply(part, logits, labels) for coef, part in parts])
    # PaddleSeg's own losses take class indices, and would round every soft label down.
    indices = labels + 0.5 if labels.is_floating_point() else labels
    return loss(logits.astype("float32"), indices.astype("int64")).reshape([1])
