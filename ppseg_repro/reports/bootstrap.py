"""Whether one arm beats another: a paired bootstrap over images, and the spread over seeds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import some_of
from ppseg_repro.io.pairing import image_key
from ppseg_repro.metrics.base import Result
from ppseg_repro.metrics.registry import scorer_class

SUPPORTED, CONTRADICTED, NOT_DISTINGUISHABLE = "supported", "contradicted", "not distinguishable"
CONFIDENCE = 0.95
RESAMPLES = 2000
MIN_IMAGES = 5
"""Fewer images all fall on one side by chance too often for any verdict."""

_LOWER_IS_BETTER = ("mae",)
_BATCH = 100


@dataclass(frozen=True)
class Comparison:
    """The evidence for the claim that A is better than B. Differences are A's mean less B's."""

    key: str
    images: int
    a_scores: tuple[float, ...]
    """One score a seed."""
    b_scores: tuple[float, ...]
    difference: float
    interval: tuple[float, float]
    """Where the difference would lie on other images, for these trained models."""
    seed_interval: tuple[float, float] | None
    """Where it would lie with other seeds, on these images. None with one run a side."""
    a_spread: float | None
    """The standard deviation over seeds. None with one seed."""
    b_spread: float | None
    verdict: str
    reason: str


def compare_results(
    a: Sequence[Result],
    b: Sequence[Result],
    key: str | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
    labels: Sequence[str] | None = None,
) -> Comparison:
    """Compare two arms, each being one result a seed. `labels` names A's, then B's, in messages."""
    if not a or not b:
        raise UserError("Each side of a comparison needs at least one result.")
    labels = labels or [
        f"result {n + 1} of {side}" for side, arm in (("A", a), ("B", b)) for n in range(len(arm))
    ]
    counts = _aligned_counts([*a, *b], labels)
    scorer = scorer_class(a[0].metric)
    if not hasattr(scorer, "summarise"):
        raise UserError(f"{a[0].metric} has no `summarise`, so its images cannot be resampled.")
    key = key or scorer.key
    scores = np.array([_score(scorer, entry, key) for entry in counts])
    a_scores, b_scores = scores[: len(a)], scores[len(a) :]
    drawn = np.array([_resampled_scores(scorer, entry, key, resamples, seed) for entry in counts])
    images = len(counts[0])
    interval = _image_interval(drawn[: len(a)].mean(axis=0) - drawn[len(a) :].mean(axis=0), images)
    seed_interval = _seed_interval(a_scores, b_scores)
    return Comparison(
        key,
        images,
        tuple(a_scores.tolist()),
        tuple(b_scores.tolist()),
        float(a_scores.mean() - b_scores.mean()),
        interval,
        seed_interval,
        _spread(a_scores),
        _spread(b_scores),
        *_verdict(key, images, interval, seed_interval),
    )


def _aligned_counts(results: Sequence[Result], labels: Sequence[str]) -> list[NDArray[Any]]:
    """Each result's counts in one order of images, refusing results that are not comparable."""
    same_names = all(set(result.names) == set(results[0].names) for result in results)
    keys = [result.names if same_names else [*map(image_key, result.names)] for result in results]
    for result, names, label in zip(results, keys, labels, strict=True):
        pair = f"{labels[0]} and {label}"
        if result.metric != results[0].metric:
            raise UserError(f"{pair} are of different kinds: {results[0].metric}, {result.metric}.")
        if unpaired := sorted(set(names) ^ set(keys[0])):
            raise UserError(f"{pair} are on different images: only one has {some_of(unpaired)}.")
        if len(set(names)) < len(names):
            raise UserError(f"{label} has two images of one name, so they cannot be paired.")
        if differences := _protocol_differences(results[0].protocol, result.protocol):
            raise UserError(f"{pair} were scored differently, or on other truth: {differences}.")
    return [result.counts[np.argsort(names)] for result, names in zip(results, keys, strict=True)]


def _protocol_differences(one: dict[str, Any], other: dict[str, Any]) -> str:
    # How a prediction was made or stored is what is being compared.
    settings = sorted((one.keys() | other.keys()) - {"prediction"})
    return "; ".join(
        f"{name} is {one.get(name)} in one and {other.get(name)} in the other"
        for name in settings
        if not np.array_equal(one.get(name), other.get(name))  # type: ignore[arg-type]
    )


def _score(scorer: Any, counts: NDArray[Any], key: str) -> float:
    scores = {
        name: value for name, value in scorer.summarise(counts).items() if "threshold" not in name
    }
    if key not in scores:
        raise UserError(f"These results cannot be compared by {key!r}. Use {', '.join(scores)}.")
    if np.isnan(scores[key]):
        raise UserError(f"{key} is undefined for these results.")
    return scores[key]


def _draws(images: int, resamples: int, seed: int) -> Iterator[NDArray[Any]]:
    """Batches of image indices. One seed gives every result the same ones, which pairs them."""
    generator = np.random.default_rng(seed)
    for start in range(0, resamples, _BATCH):
        yield generator.integers(images, size=(min(_BATCH, resamples - start), images))


def _resampled_scores(
    scorer: Any, counts: NDArray[Any], key: str, resamples: int, seed: int
) -> list[float]:
    images = len(counts)
    batches = _draws(images, resamples, seed)
    if not hasattr(scorer, "terms"):
        return [scorer.summarise(counts[draw])[key] for batch in batches for draw in batch]
    # Scores that follow from means of per-image terms take one matrix product a batch.
    terms = scorer.terms(counts)
    shares = (
        np.array([np.bincount(draw, minlength=images) for draw in batch]) for batch in batches
    )
    return [scorer.scores_of(means)[key] for share in shares for means in share / images @ terms]


def _image_interval(differences: NDArray[Any], images: int) -> tuple[float, float]:
    """The expanded percentile interval (Hesterberg 2015): the plain one is too narrow for the
    eight or ten test images of a vessel set."""
    freedom = max(images - 1, 1)
    tail = ndtr(np.sqrt(images / freedom) * stdtrit(freedom, (1 - CONFIDENCE) / 2))
    low, high = np.nanquantile(differences, [tail, 1 - tail])
    return float(low), float(high)


def _seed_interval(a: NDArray[Any], b: NDArray[Any]) -> tuple[float, float] | None:
    """Student's two-sample interval, both arms being taken to vary alike."""
    if len(a) + len(b) == 2:
        return None
    from scipy.stats import ttest_ind  # Slow to import, and one run a side does not need it.

    difference = float(a.mean() - b.mean())
    if np.ptp(a) == np.ptp(b) == 0:
        return difference, difference
    low, high = ttest_ind(a, b).confidence_interval(CONFIDENCE)
    return float(low), float(high)


def _spread(scores: NDArray[Any]) -> float | None:
    return float(scores.std(ddof=1)) if len(scores) > 1 else None


def _side(interval: tuple[float, float]) -> int:
    """1 if the interval is wholly above zero, −1 if wholly below, beyond mere rounding."""
    return int(interval[0] > 1e-9) - int(interval[1] < -1e-9)


def _verdict(
    key: str, images: int, interval: tuple[float, float], seeds: tuple[float, float] | None
) -> tuple[str, str]:
    side = _side(interval)
    if images < MIN_IMAGES:
        return NOT_DISTINGUISHABLE, f"a verdict takes at least {MIN_IMAGES} images"
    if side == 0:
        return NOT_DISTINGUISHABLE, "the interval over images includes zero"
    if seeds is not None and _side(seeds) != side:
        return NOT_DISTINGUISHABLE, "the difference is within the spread over seeds"
    verdict = SUPPORTED if (side < 0) == (key in _LOWER_IS_BETTER) else CONTRADICTED
    if seeds is None:
        return verdict, "the interval over images excludes zero; other seeds might differ"
    return verdict, "the intervals over images and over seeds both exclude zero"
