"""What a measurement consists of."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float


@dataclass(frozen=True)
class Goal:
    """What a figure means, and the limit that it should keep."""

    name: str
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    def is_met(self, figure: float) -> bool | None:
        """None where the figure is only reported."""
        if self.at_least is not None:
            return figure >= self.at_least
        return None if self.at_most is None else figure <= self.at_most


@dataclass(frozen=True)
class Check:
    """How far our result is from the peer's."""

    subject: str
    difference: float
    tolerance: float

    @classmethod
    def of_largest(cls, subject: str, differences: Iterable[float], tolerance: float) -> "Check":
        """NaN counts as the largest."""
        return cls(subject, float(np.max(list(differences))), tolerance)

    @classmethod
    def of_scores(
        cls, ours: Mapping[str, float], theirs: Mapping[str, float], tolerance: float
    ) -> "Check":
        """The largest difference in any score that the peer gives."""
        differences = (abs(ours[name] - score) for name, score in theirs.items())
        return cls.of_largest(", ".join(theirs), differences, tolerance)


@dataclass(frozen=True)
class Line:
    """One line of a table."""

    goal: Goal
    job: str
    figure: float
    ours: Cost
    peer: Cost | None = None
    checks: tuple[Check, ...] = ()

    @property
    def agrees(self) -> bool:
        return all(check.difference <= check.tolerance for check in self.checks)

    @classmethod
    def speed_up(cls, goal: Goal, job: str, ours: Cost, peer: Cost, *checks: Check) -> "Line":
        return cls(goal, job, peer.seconds / ours.seconds, ours, peer, checks)
