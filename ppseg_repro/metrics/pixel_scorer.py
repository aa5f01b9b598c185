"""What the scorers of masks and of saliency maps share."""

from typing import ClassVar

from ppseg_repro.errors import UserError
from ppseg_repro.metrics.agreement import OrientationCheck
from ppseg_repro.metrics.base import Array, Truth
from ppseg_repro.metrics.ranking import cut


class PixelScorer[M]:
    """Compares a map with its truth pixel by pixel, so that it can tell where the map is wrong."""

    worst_by: ClassVar[str]
    """The name of what `quality` gives."""

    def __init__(self, checked: bool = True) -> None:
        self.check = OrientationCheck() if checked else OrientationCheck(False, False)
        self.class_names: tuple[str, ...] | None = None
        self._names: list[str] = []
        self._measurements: list[M] = []

    def add(self, name: str, prediction: Array, truth: Truth) -> None:
        """Count an H×W map, or classes×H×W probabilities, against its truth."""
        self.record(name, self.measure(name, prediction, truth))

    def measure(self, name: str, prediction: Array, truth: Truth) -> M:
        """The counting of `add`, which threads may do at once."""
        raise NotImplementedError

    def record(self, name: str, measurement: M) -> None:
        """The rest of `add`."""
        self._names.append(name)
        self._measurements.append(measurement)

    def quality(self, measurement: M) -> float:
        """One image's score, by which the worst cases are found."""
        raise NotImplementedError

    def scored_mask(self, prediction: Array, axes: int = 2) -> Array:
        """The H×W booleans or class indices that a picture of the errors shows."""
        raise NotImplementedError

    binarise = staticmethod(cut)

    def _conclude(self) -> None:
        if not self._names:
            raise UserError("There are no images to score.")
        self.check.conclude()
