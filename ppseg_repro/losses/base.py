"""What every loss here starts from: log-probabilities and targets, one map a class."""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from ppseg_repro.errors import UserError


class PixelLoss(nn.Layer):
    """Compares N x C x H x W logits with N x H x W labels, in float32.

    Labels are class indices or, for two classes, the foreground's probability.
    """

    def __init__(self, ignore_index: int = 255) -> None:
        super().__init__()
        self.ignore_index = ignore_index

    def forward(self, logits: Tensor, label: Tensor) -> Tensor:
        log_probabilities = _log_probabilities(logits.astype("float32"))
        targets = self._targets(label, len(log_probabilities))
        # PaddleSeg's loop indexes its losses, so they cannot be 0-D.
        return self.compare(log_probabilities, targets).reshape([1])

    def compare(self, log_probabilities: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
        """The loss, from one N x H x W map a class. An ignored pixel's targets are all 0."""
        raise NotImplementedError

    def _targets(self, label: Tensor, num_classes: int) -> list[Tensor]:
        if num_classes > 2 and label.is_floating_point():
            raise UserError("Soft labels need a model of two classes.")
        label = label.astype("float32")
        counted = (label != self.ignore_index).astype("float32")
        if num_classes == 2:
            foreground = label * counted
            return [counted - foreground, foreground]
        return [(label == index).astype("float32") * counted for index in range(num_classes)]


def _log_probabilities(logits: Tensor) -> list[Tensor]:
    if logits.shape[1] > 2:
        return paddle.unbind(F.log_softmax(logits, axis=1), axis=1)
    # The same values, several times sooner than a softmax across channels on the CPU.
    background, foreground = paddle.unbind(logits, axis=1)
    margin = foreground - background
    log_background = -F.softplus(margin)
    return [log_background, log_background + margin]


def cross_entropy(
    log_probabilities: Sequence[Tensor], targets: Sequence[Tensor], weights: Sequence[float]
) -> Tensor:
    """The mean over pixels, each weighted by its class."""
    classes = list(zip(weights, targets, log_probabilities, strict=True))
    total = sum(weight * (target * log_p).sum() for weight, target, log_p in classes)
    mass = sum(weight * target.sum() for weight, target, _ in classes)
    return -total / paddle.clip(mass, min=1e-8)
