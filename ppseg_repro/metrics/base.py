"""What every task's scorer takes and gives, so that nothing else needs a branch on the task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
"""Of any number type. Its shape is given where it is used."""
Scores = dict[str, Any]
"""Floats at the top level, and breakdowns in nested dictionaries."""


class Truth(NamedTuple):
    """One image's ground truth, at the photo's size."""

    label: Array
    """H×W class indices (255 is ignored) or booleans; for edges, annotators×H×W booleans."""
    region: Array | None = None
    """H×W booleans: the field of view, where the set has one."""
    group: str | None = None
    """The test group, where the set has them."""
    spacing: Sequence[float] | None = None
    """Only a volume has one: its voxels' size in millimetres. Its arrays are D×H×W."""

    @property
    def axes(self) -> int:
        """2 for a photo and 3 for a volume."""
        return 2 if self.spacing is None else len(self.spacing)


class Curve(NamedTuple):
    """Precision and recall at each threshold, thresholds rising."""

    thresholds: Array
    precision: Array
    recall: Array


class Chart(NamedTuple):
    """A curve in the unit square with one marked point, for a plot."""

    x: Array
    y: Array
    labels: tuple[str, str]
    title: str
    dot: tuple[float, float]


@dataclass(frozen=True)
class Result:
    """The scores of a set of images."""

    metric: str
    """The scorer's class name, as a config's `metric.type` gives it."""
    scores: Scores
    protocol: dict[str, Any]
    """Every setting that moves the scores."""
    names: list[str]
    counts: Array
    """A small entry for each name, from which the scorer's `summarise` computes the main scores."""
    threshold: float = 0.5
    """Where these scores cut a probability map into a mask."""
    curve: Curve | None = None
    per_image: Mapping[str, Sequence[Any] | Array] = field(default_factory=dict)
    """The columns of `per_image.csv`, after the names."""
    charts: Mapping[str, Chart] = field(default_factory=dict)
    """Plots, by the stem of their file."""
    image_scores: Mapping[str, Array] = field(default_factory=dict)
    """Scores beyond `counts`, by key: a value or a curve for each name. See `mean_scores`."""


def mean_of_defined(values: Array, axis: int = -1) -> Array:
    """NaN only where every value is."""
    defined = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(defined, values, 0).sum(axis, dtype=np.float64) / defined.sum(axis)


def mean_scores(image_scores: Mapping[str, Array]) -> dict[str, float]:
    """The mean over the images where a score is defined; for curves, the mean curve's peak."""
    return {key: float(mean_of_defined(each, axis=0).max()) for key, each in image_scores.items()}


def lower_is_better(key: str) -> bool:
    """Whether a score of this name is an error or a distance."""
    return key in ("mae", "vi_ods", "vi_ois") or key.endswith("hd95")


class Scorer(Protocol):
    """Streams images in, then gives their result.

    A scorer may also have:

    - `logged`, the few scores that a log line shows. By default, `key`.
    - `binarise(prediction, threshold)`, the booleans that it makes of H×W probabilities.
    - A static `summarise(counts)`, the main scores of any selection of entries of
      `Result.counts`, repeats allowed. `compare` needs it.
    - `save(folder)`, which writes files of its own beside the scores.
    """

    key: ClassVar[str]
    """The score by which models are chosen and compared; higher is better."""

    def add(self, name: str, prediction: Array, truth: Truth) -> None:
        """Count H×W foreground probabilities, or classes×H×W for more than two classes."""

    def result(self) -> Result:
        """The scores of the images added so far."""


@runtime_checkable
class ThreadedScorer(Protocol):
    """A scorer whose `add` comes in two halves, so that threads can share the counting."""

    def measure(self, name: str, prediction: Array, truth: Truth) -> Any:
        """Count one image without changing the scorer."""

    def record(self, name: str, measurement: Any) -> None:
        """Keep what `measure` gave."""
