"""HED's class-balanced cross-entropy."""

from collections.abc import Sequence

import paddle
from paddle import Tensor
from paddleseg.cvlibs import manager

from ppseg_repro.errors import UserError
from ppseg_repro.losses.base import PixelLoss

_AXES = {"image": [1, 2], "batch": [0, 1, 2]}


@manager.LOSSES.add_component
class BalancedEdgeLoss(PixelLoss):
    """Weights edges by the background's share of the pixels, and the background by the edges'.

    The result is a mean over pixels. A soft label y counts as y of an edge and 1 - y of background.

    Args:
        balance: whether the shares are taken in each "image", as in HED, or in the whole "batch".
        negative_weight: a further factor on the background.
    """

    def __init__(
        self, balance: str = "image", negative_weight: float = 1.0, ignore_index: int = 255
    ) -> None:
        super().__init__(ignore_index)
        if balance not in _AXES:
            raise UserError(f"balance is image or batch, not {balance!r}.")
        self.axes = _AXES[balance]
        self.negative_weight = negative_weight

    def compare(self, log_probabilities: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
        if len(targets) != 2:
            raise UserError("BalancedEdgeLoss needs a model of two classes.")
        (log_background, log_edge), (background, edge) = log_probabilities, targets
        edges, others = edge.sum(self.axes), background.sum(self.axes)
        pixels = edges + others
        on_edges = others * (edge * log_edge).sum(self.axes)
        on_others = self.negative_weight * edges * (background * log_background).sum(self.axes)
        total = ((on_edges + on_others) / paddle.clip(pixels, min=1.0)).sum()
        return -total / paddle.clip(pixels.sum(), min=1.0)
