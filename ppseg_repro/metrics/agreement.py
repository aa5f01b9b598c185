"""Notices maps that are inverted or transposed, by how they correlate with their truth."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import some_of
from ppseg_repro.io.score_maps import white_of
from ppseg_repro.metrics.base import Array, Truth

_SAMPLES_A_SIDE = 100
_FEWEST_PIXELS = 200
"""Fewer correlate by chance."""
_INVERTED_SET = -0.2
"""A mean correlation below this is not a trained model's: even a bad one would be near 0."""
_OPPOSITE_CORRELATION, _OPPOSITE_ERROR = -0.5, 0.85
"""One map alone must be wrong nearly everywhere: a model may well pick the wrong object."""
_INVERTED_ERROR = 0.6
"""An untrained model may correlate either way, but its error stays near one half."""
_TRANSPOSED_FIT, _TRANSPOSED_GAIN, _TRANSPOSED_SHARE = 0.4, 0.1, 0.75
"""Transposing must give a good fit, clearly better than before, and for most of the maps."""
_AS_THEY_ARE = (
    "or pass --no_{0} ({0}=False; for a scorer, checked=False) to score them as they are."
)


class Agreement(NamedTuple):
    """Correlations with the truth, NaN where either is flat."""

    as_given: float
    transposed: float
    """NaN unless the map is square: the size of any other shows that it is transposed."""
    error: float
    """The mean absolute error."""


@dataclass
class OrientationCheck:
    """Refuses a set of maps that look inverted or transposed.

    `invert` and `transpose` are the user's word: true if the maps have been altered so, and false
    to have them scored as they are.
    """

    invert: bool | None = None
    transpose: bool | None = None
    trained: bool = False
    """Whether the maps are a finished model's, so that a weaker sign is enough."""
    file_names: Mapping[str, str] = field(default_factory=dict)
    """What messages call each image, where that is not its name."""
    agreements: dict[str, Agreement] = field(default_factory=dict)

    def look_at(self, name: str, prediction: Array, truth: Truth) -> None:
        """Note how one H×W map fits its truth. Threads may call this at once."""
        is_settled = self.invert is False and self.transpose is False
        if not is_settled and prediction.ndim == 2 and prediction.size >= _FEWEST_PIXELS:
            self.agreements[self.file_names.get(name, name)] = _measure(prediction, truth)

    def conclude(self) -> None:
        """Raise if the maps so far are wrongly oriented."""
        ordered = dict(sorted(self.agreements.items()))
        if self.transpose is not False:
            self._refuse_transposed({k: v for k, v in ordered.items() if np.isfinite(v).all()})
        if self.invert is not False:
            self._refuse_inverted({k: v for k, v in ordered.items() if np.isfinite(v.as_given)})

    def _refuse_inverted(self, known: dict[str, Agreement]) -> None:
        if not known:
            return
        fits, _, errors = np.array(list(known.values())).T
        is_plain = fits.mean() < _OPPOSITE_CORRELATION and errors.mean() > _INVERTED_ERROR
        if is_plain or (self.trained and fits.mean() < _INVERTED_SET):
            fix = "Leave out --invert" if self.invert else "Pass --invert (invert=True)"
            raise UserError(
                f"The maps, such as {list(known)[fits.argmin()]}, look inverted: they are dark "
                f"where the truth is foreground. {fix}, {_AS_THEY_ARE.format('invert')} "
                "If it is the truth that is black on white, mend that instead."
            )
        opposite = (fits < _OPPOSITE_CORRELATION) & (errors > _OPPOSITE_ERROR)
        if opposite.any():
            raise UserError(
                f"Map and truth are almost exact opposites for "
                f"{some_of(np.array(list(known))[opposite])}, so one of the two looks inverted. "
                f"Mend it, {_AS_THEY_ARE.format('invert')}"
            )

    def _refuse_transposed(self, known: dict[str, Agreement]) -> None:
        if not known:
            return
        as_given, turned, _ = np.array(list(known.values())).T
        better = turned - np.abs(as_given)
        if (
            turned.mean() > _TRANSPOSED_FIT
            and better.mean() > _TRANSPOSED_GAIN
            and (better >= 0).mean() > _TRANSPOSED_SHARE
        ):
            fix = "Leave out --transpose" if self.transpose else "Pass --transpose (transpose=True)"
            raise UserError(
                f"The maps, such as {list(known)[better.argmax()]}, look transposed: they fit the "
                f"truth far better with rows and columns swapped. {fix}, "
                + _AS_THEY_ARE.format("transpose")
            )


def _measure(prediction: Array, truth: Truth) -> Agreement:
    grid = (slice(None, None, max(1, min(prediction.shape) // _SAMPLES_A_SIDE)),) * 2
    scored = truth.label[grid] <= 1
    if truth.region is not None:
        scored &= truth.region[grid] != 0
    scores, labels = prediction[grid][scored], truth.label[grid][scored] != 0
    square = prediction.shape[0] == prediction.shape[1]
    return Agreement(
        _correlation(scores, labels),
        _correlation(prediction.T[grid][scored], labels) if square else np.nan,
        float(np.abs(scores / white_of(scores) - labels).sum()) / max(scores.size, 1),
    )


def _correlation(scores: Array, labels: Array) -> float:
    foreground = scores[labels]
    if not 0 < foreground.size < scores.size or scores.min() == scores.max():
        return np.nan
    gap = (foreground.mean(dtype=float) - scores.mean(dtype=float)) / scores.std(dtype=float)
    return float(gap * np.sqrt(foreground.size / (scores.size - foreground.size)))
