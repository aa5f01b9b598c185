"""Scores volumes as their benchmarks do: Dice for each case and class, and then the mean."""

from dataclasses import replace
from typing import Any, ClassVar

from numpy.typing import NDArray

from ppseg_repro.metrics.base import Result, mean_of_defined
from ppseg_repro.metrics.masks import MaskScorer, Measurement
from ppseg_repro.metrics.ranking import ratio


class VolumeScorer(MaskScorer):
    """A `MaskScorer` that adds `image_mean_dice`, which leaves the background out.

    A class that is in neither a case's truth nor its prediction has no Dice there. Distances are in
    millimetres, by each `Truth`'s own spacing.
    """

    worst_by: ClassVar[str] = "Dice"
    key: ClassVar[str] = "image_mean_dice"
    logged: ClassVar[tuple[str, ...]] = (key, "image_mean_hd95", "image_mean_surface_dice")

    def result(self) -> Result:
        """The scores of the volumes added so far."""
        result = super().result()
        dice = _dice(result.counts)
        classes = list(result.scores.get("classes", {}).items())[-dice.shape[1] :]
        columns = {"dice": mean_of_defined(dice)}
        for (name, scores), values in zip(classes, dice.T, strict=False):
            scores[self.key] = float(mean_of_defined(values))
            columns[f"dice_{name}"] = values
        scores = self.summarise(result.counts) | result.scores
        per_image = columns | dict(result.per_image)
        if "distances" in result.protocol:
            result.protocol["distances"]["spacing"] = "each file's, in millimetres"
        return replace(result, metric="VolumeScorer", scores=scores, per_image=per_image)

    @staticmethod
    def summarise(counts: NDArray[Any]) -> dict[str, float]:
        """The mean of the classes' mean Dice, and `MaskScorer`'s scores."""
        mean = mean_of_defined(mean_of_defined(_dice(counts), axis=0))
        return {VolumeScorer.key: float(mean)} | MaskScorer.summarise(counts)

    def quality(self, measurement: Measurement) -> float:
        """The case's mean Dice."""
        return float(mean_of_defined(_dice(measurement.counts[:1]))[0])


def _dice(counts: NDArray[Any]) -> NDArray[Any]:
    """Cases × foreground classes."""
    tp, fp, fn = counts[:, int(counts.shape[1] > 1) :, :3].transpose(2, 0, 1)
    return ratio(2 * tp, 2 * tp + fp + fn, float("nan"))
