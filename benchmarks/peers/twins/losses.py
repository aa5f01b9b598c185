"""Our losses, through PyTorch's fused cross-entropies."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bce
from torch.nn.functional import nll_loss


def balanced_edge(
    logit: Tensor, label: Tensor, balance: str = "image", negative_weight: float = 1.0, **_: Any
) -> Tensor:
    share = label.mean((1, 2, 3) if balance == "image" else (0, 1, 2, 3), keepdim=True)
    on_background = negative_weight * share
    return bce(logit, label, weight=on_background, pos_weight=(1 - share) / on_background)


def soft_bce(logit: Tensor, label: Tensor, dice_weight: float = 0.0, **_: Any) -> Tensor:
    if logit.shape[1] > 1:
        return _among_classes(logit, label, dice_weight)
    if not dice_weight:
        return bce(logit, label)
    p = logit.sigmoid()
    dice = (2 * (p * label).sum() + 1) / (p.sum() + label.sum() + 1)
    return bce(logit, label) + dice_weight * (1 - dice)


def _among_classes(logits: Tensor, label: Tensor, dice_weight: float) -> Tensor:
    log_p = logits.log_softmax(1)
    pairs = [(log_p[:, index].exp(), label[:, 0] == index) for index in range(1, logits.shape[1])]
    dice = sum((2 * (p * true).sum() + 1) / (p.sum() + true.sum() + 1) for p, true in pairs)
    return nll_loss(log_p, label[:, 0].long()) + dice_weight * (1 - dice / len(pairs))


def weighted(logit: Tensor, label: Tensor, weights: Sequence[float] | None, **_: Any) -> Tensor:
    background, foreground = weights or (1, 1)
    weight = background + (foreground - background) * label
    return bce(logit, label, weight=weight) / weight.mean()
