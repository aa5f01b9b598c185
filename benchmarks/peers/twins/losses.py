"""Our losses on one logit, through PyTorch's fused binary cross-entropy."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bce


def balanced_edge(
    logit: Tensor, label: Tensor, balance: str = "image", negative_weight: float = 1.0, **_: Any
) -> Tensor:
    share = label.mean((1, 2, 3) if balance == "image" else (0, 1, 2, 3), keepdim=True)
    on_background = negative_weight * share
    return bce(logit, label, weight=on_background, pos_weight=(1 - share) / on_background)


def soft_bce(logit: Tensor, label: Tensor, dice_weight: float = 0.0, **_: Any) -> Tensor:
    if not dice_weight:
        return bce(logit, label)
    p = logit.sigmoid()
    dice = (2 * (p * label).sum() + 1) / (p.sum() + label.sum() + 1)
    return bce(logit, label) + dice_weight * (1 - dice)


def weighted(logit: Tensor, label: Tensor, weights: Sequence[float] | None, **_: Any) -> Tensor:
    background, foreground = weights or (1, 1)
    weight = background + (foreground - background) * label
    return bce(logit, label, weight=weight) / weight.mean()
