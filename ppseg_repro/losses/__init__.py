"""The losses. Importing this package adds them to PaddleSeg's registry."""

from ppseg_repro.losses.balanced_edge import BalancedEdgeLoss
from ppseg_repro.losses.soft_bce import SoftBCELoss
from ppseg_repro.losses.squared_dice import SquaredDiceLoss
from ppseg_repro.losses.weighted_cross_entropy import WeightedCrossEntropyLoss
from ppseg_repro.losses.weighting import weighted_losses

__all__ = [
    "BalancedEdgeLoss",
    "SoftBCELoss",
    "SquaredDiceLoss",
    "WeightedCrossEntropyLoss",
    "weighted_losses",
]
