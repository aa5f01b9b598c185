"""What every task's scorer takes and gives, so that the engine needs no branch on the task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from numpy.typing import NDArray


class Truth(NamedTuple):
    """One image's ground truth, at the photo's size."""

    label: NDArray[Any]
    """H×W class indices (255 is ignored) or booleans; for edges, annotators×H×W booleans."""
    region: NDArray[Any] | None = None
    """H×W booleans: the field of view, where the set has one."""
    group: str | None = None
    """The test group, where the set has them."""


class Curve(NamedTuple):
    """Precision and recall at each threshold, thresholds rising."""

    thresholds: NDArray[Any]
    precision: NDArray[Any]
    recall: NDArray[Any]


@dataclass(frozen=True)
class Result:
    """The scores of a set of images."""

    metric: str
    """The scorer's class name, as a config's `metric.type` gives it."""
    scores: dict[str, Any]
    """Floats at the top level; breakdowns in nested dictionaries."""
    protocol: dict[str, Any]
    """Every setting that moves the scores."""
    names: list[str]
    counts: NDArray[Any]
    """A small entry for each name, from which the scorer's `summarise` computes the main scores."""
    threshold: float
    """Where these scores cut a probability map into a mask."""
    curve: Curve | None = None


class Scorer(Protocol):
    """Streams images in, then gives their result."""

    key: ClassVar[str]
    """The score by which models are chosen and compared; higher is better."""
    logged: ClassVar[tuple[str, ...]]
    """The few scores that a log line shows, where the result has them."""

    def add(self, name: str, prediction: NDArray[Any], truth: Truth) -> None:
        """Count H×W foreground probabilities, or classes×H×W for more than two classes."""

    def result(self) -> Result:
        """The scores of the images added so far."""

    def save(self, folder: Path) -> None:
        """Write the result with `results.save_result`, and the task's own tables and plots."""

    @staticmethod
    def summarise(counts: NDArray[Any]) -> dict[str, float]:
        """The main scores of any selection of entries of `Result.counts`, repeats allowed."""

    @staticmethod
    def binarise(prediction: NDArray[Any], threshold: float) -> NDArray[Any]:
        """The H×W booleans that this task makes of H×W probabilities: a mask, or thin edges."""
