"""Cross-validation: a fold of a recipe's training data stands in for its test set."""

from dataclasses import dataclass
from typing import Any

from ppseg_repro.data.base import LabelledPhotos
from ppseg_repro.errors import UserError
from ppseg_repro.io.splits import AUTOMATIC, VAL_SHARE, hold_out, split_off_fold
from ppseg_repro.weights.record import Settings


@dataclass(frozen=True)
class CrossValidation:
    """A config's `cross_validation`.

    Args:
        folds: Into how many parts the train and val images, taken together, are divided.
        fold: The part that tests, counted from 0. The others train and validate.
        group_by: Which images stay in one part. By default the data set's own, or `auto`.
    """

    folds: int = 5
    fold: int = 0
    group_by: str | None = None

    def __post_init__(self) -> None:
        numbers = type(self.fold) is type(self.folds) is int
        if not (numbers and self.folds > 1 and 0 <= self.fold < self.folds):
            raise UserError(
                f"cross_validation needs 2 folds or more and a fold below that, counted from 0, "
                f"not fold {self.fold} of {self.folds}."
            )

    def pooled_section(self, train: Settings) -> Settings:
        """What builds the data set that is divided."""
        is_one_list = "train_path" in train and "val_path" not in train
        return train | {"mode": "train" if is_one_list else "trainval"}

    def restrict(self, dataset: Any, train: Settings, mode: str) -> None:
        """Make the pooled data set this fold's "train", "trainval", "val" or "test" set."""
        if not isinstance(dataset, LabelledPhotos):
            raise UserError(f"{type(dataset).__name__} lists no samples, so it has no folds.")
        grouping = self.group_by or train.get("group_by", AUTOMATIC), dataset.subjects
        pool = list(dict.fromkeys(dataset.samples))
        rest, samples, _ = split_off_fold(pool, self.fold, self.folds, *grouping)
        if mode == "trainval":
            samples = rest
        elif mode != "test":
            parts = hold_out(rest, train.get("val_share", VAL_SHARE), *grouping)
            samples = parts.val if mode == "val" else parts.train
        dataset.restrict(samples, mode)
