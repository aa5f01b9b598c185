"""Cross-entropy with a weight for each class."""

from collections.abc import Sequence
from typing import Any

from paddle import Tensor
from paddleseg.cvlibs import manager

from ppseg_repro.errors import UserError
from ppseg_repro.losses.base import PixelLoss, cross_entropy


@manager.LOSSES.add_component
class WeightedCrossEntropyLoss(PixelLoss):
    """The weighted mean of the pixels' cross-entropy. The weights are normalised to sum to 1.

    Args:
        weights: "balanced" for the inverse of each class's frequency in the training masks, which
            `fit` measures; a list, one weight a class; or None for plain cross-entropy.
    """

    def __init__(
        self, weights: str | Sequence[float] | None = "balanced", ignore_index: int = 255
    ) -> None:
        super().__init__(ignore_index)
        self.balanced = weights == "balanced"
        self.weights = None if weights is None or self.balanced else _normalised(weights)

    def fit(self, dataset: Any) -> None:
        """Take balanced weights from the training set. A class that it lacks gets none."""
        if self.balanced:
            shares = dataset.class_frequencies()
            self.weights = _normalised([1 / float(share) if share else 0.0 for share in shares])

    def compare(self, log_probabilities: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
        if self.balanced and self.weights is None:
            raise UserError("Balanced weights need fit(train_dataset) first, or give a list.")
        weights = self.weights or [1.0] * len(targets)
        if len(weights) != len(targets):
            raise UserError(f"The loss has {len(weights)} weights for {len(targets)} classes.")
        return cross_entropy(log_probabilities, targets, weights)


def _normalised(weights: Any) -> list[float]:
    if not isinstance(weights, list | tuple) or min(weights, default=0) < 0 or sum(weights) <= 0:
        raise UserError(
            f"weights is balanced, null or a list of positive numbers, not {weights!r}."
        )
    return [weight / sum(weights) for weight in weights]
