"""V-Net's loss."""

from collections.abc import Sequence

from paddle import Tensor
from paddleseg.cvlibs import manager

from ppseg_repro.losses.base import PixelLoss

_SMOOTHING = 1e-5


@manager.LOSSES.add_component
class SquaredDiceLoss(PixelLoss):
    """1 - 2 Σpg / (Σp² + Σg²), of [Milletari et al. 2016](https://arxiv.org/abs/1606.04797).

    It is taken for each sample and each class other than the background, and then averaged.
    """

    def compare(self, log_probabilities: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
        counted = sum(targets[1:], targets[0])
        scores = []
        for log_p, target in zip(log_probabilities[1:], targets[1:], strict=True):
            p, g = (log_p.exp() * counted).flatten(1), target.flatten(1)
            overlap, total = (p * g).sum(1), (p * p + g * g).sum(1)
            scores.append(((2 * overlap + _SMOOTHING) / (total + _SMOOTHING)).mean())
        return 1 - sum(scores) / len(scores)
