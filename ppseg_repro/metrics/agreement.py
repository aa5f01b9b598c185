"""Notices maps that are inverted or transposed, by how they correlate with their truth."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import some_of
from ppseg_repro.io.score_maps import white_of
from ppseg_repro.metrics.base import Truth

_SAMPLES_A_SIDE = 100
_INVERTED_SET = -0.2
"""A mean correlation below this is not a bad model's: that would be near 0."""
_OPPOSITE_CORRELATION, _OPPOSITE_ERROR = -0.5, 0.85
"""One map alone must be wrong nearly everywhere: a model may well pick the wrong object."""
_TRANSPOSED_FIT, _TRANSPOSED_GAIN, _TRANSPOSED_SHARE = 0.4, 0.1, 0.75
"""Transposing must give a good fit, clearly better than before, and for most of the maps."""


class Agreement(NamedTuple):
    """Correlations with the truth, NaN where either is flat."""

    as_given: float
    transposed: float
    """NaN unless the map is square: the size of any other shows that it is transposed."""
    error: float
    """The mean absolute error."""


def measure_agreement(prediction: NDArray[Any], truth: Truth) -> Agreement:
    grid = (slice(None, None, max(1, min(prediction.shape) // _SAMPLES_A_SIDE)),) * 2
    scored = truth.label[grid] <= 1
    if truth.region is not None:
        scored &= truth.region[grid]
    scores, labels = prediction[grid][scored], truth.label[grid][scored] != 0
    square = prediction.shape[0] == prediction.shape[1]
    return Agreement(
        _correlation(scores, labels),
        _correlation(prediction.T[grid][scored], labels) if square else np.nan,
        float(np.abs(scores / white_of(scores) - labels).sum()) / max(scores.size, 1),
    )


def _correlation(scores: NDArray[Any], labels: NDArray[Any]) -> float:
    foreground = scores[labels]
    if not 0 < foreground.size < scores.size or scores.min() == scores.max():
        return np.nan
    gap = (foreground.mean(dtype=float) - scores.mean(dtype=float)) / scores.std(dtype=float)
    return float(gap * np.sqrt(foreground.size / (scores.size - foreground.size)))


def refuse_inverted(agreements: Mapping[str, Agreement], inverted: bool | None) -> None:
    """`inverted` is the user's word on the matter: false has the files scored as they are."""
    known = {name: pair.as_given for name, pair in agreements.items() if np.isfinite(pair.as_given)}
    if inverted is False or not known:
        return
    if np.mean(list(known.values())) < _INVERTED_SET:
        fix = "Leave out --invert" if inverted else "Pass --invert"
        raise UserError(
            f"The maps, such as {min(known, key=known.__getitem__)}, look inverted: they are dark "
            f"where the truth is foreground. {fix}, or pass --no_invert to score them as they are. "
            "If it is the truth that is black on white, mend that instead."
        )
    opposite = [
        name
        for name, agreement in agreements.items()
        if agreement.as_given < _OPPOSITE_CORRELATION and agreement.error > _OPPOSITE_ERROR
    ]
    if opposite:
        raise UserError(
            f"Map and truth are almost exact opposites for {some_of(opposite)}, so one of the two "
            "looks inverted. Mend it, or pass --no_invert to score the files as they are."
        )


def refuse_transposed(agreements: Mapping[str, Agreement], transposed: bool | None) -> None:
    """`transposed` is the user's word on the matter: false has the files scored as they are."""
    known = {name: pair for name, pair in agreements.items() if np.isfinite(pair).all()}
    if transposed is False or not known:
        return
    as_given, turned, _ = np.array(list(known.values())).T
    better = turned - np.abs(as_given)
    if (
        turned.mean() > _TRANSPOSED_FIT
        and better.mean() > _TRANSPOSED_GAIN
        and (better >= 0).mean() > _TRANSPOSED_SHARE
    ):
        fix = "Leave out --transpose" if transposed else "Pass --transpose"
        raise UserError(
            f"The maps, such as {list(known)[better.argmax()]}, look transposed: they fit the "
            f"truth far better with rows and columns swapped. {fix}, or pass --no_transpose to "
            "score them as they are."
        )
