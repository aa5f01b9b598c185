"""Cross-entropy on soft labels, with an optional Dice term."""

from collections.abc import Sequence

from paddle import Tensor
from paddleseg.cvlibs import manager

from ppseg_repro.losses.base import PixelLoss, cross_entropy


@manager.LOSSES.add_component
class SoftBCELoss(PixelLoss):
    """Binary cross-entropy, as a mean over pixels. With more classes it is the categorical one.

    Args:
        dice_weight: adds this much of 1 - Dice, taken over the batch and averaged over the classes
            other than the background.
    """

    def __init__(self, dice_weight: float = 0.0, ignore_index: int = 255) -> None:
        super().__init__(ignore_index)
        self.dice_weight = dice_weight

    def compare(self, log_probabilities: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
        loss = cross_entropy(log_probabilities, targets, [1.0] * len(targets))
        if not self.dice_weight:
            return loss
        counted = sum(targets[1:], targets[0])
        scores = [
            _dice(log_p.exp() * counted, target)
            for log_p, target in zip(log_probabilities[1:], targets[1:], strict=True)
        ]
        return loss + self.dice_weight * (1 - sum(scores) / len(scores))


def _dice(probability: Tensor, target: Tensor) -> Tensor:
    """One pixel of smoothing lets an empty prediction of an empty mask score 1."""
    return (2 * (probability * target).sum() + 1) / (probability.sum() + target.sum() + 1)
