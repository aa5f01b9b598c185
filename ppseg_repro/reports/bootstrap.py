"""Whether one arm beats another: a paired bootstrap over images, and the spread over seeds."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import some_of
from ppseg_repro.io.pairing import image_key
from ppseg_repro.metrics.base import Result, lower_is_better
from ppseg_repro.metrics.ranking import ratio
from ppseg_repro.metrics.registry import scorer_class

SUPPORTED, CONTRADICTED, NOT_DISTINGUISHABLE = "supported", "contradicted", "not distinguishable"
CONFIDENCE = 0.95
RESAMPLES = 2000
MIN_IMAGES = 5
"""Fewer images all fall on one side by chance too often for any verdict."""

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
    results = [*a, *b]
    orders = _common_order(results, labels)
    scorer = scorer_class(a[0].metric)
    key = key or scorer.key
    statistics = [
        _statistic(scorer, result, order, key, label)
        for result, order, label in zip(results, orders, labels, strict=True)
    ]
    images = len(orders[0])
    scores = np.array([statistic(np.arange(images)[None])[0] for statistic in statistics])
    if np.isnan(scores).any():
        raise UserError(f"{key} is undefined for these results.")
    a_scores, b_scores = scores[: len(a)], scores[len(a) :]
    drawn = np.array(
        [
            [each for batch in _draws(images, resamples, seed) for each in statistic(batch)]
            for statistic in statistics
        ]
    )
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


def _common_order(results: Sequence[Result], labels: Sequence[str]) -> list[NDArray[Any]]:
    """What puts each result's images into one order, refusing results that are not comparable."""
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
        if differences := protocol_differences(results[0].protocol, result.protocol):
            raise UserError(f"{pair} were scored differently, or on other truth: {differences}.")
    return [np.argsort(names) for names in keys]


def protocol_differences(
    one: dict[str, Any], other: dict[str, Any], apart_from: Collection[str] = ()
) -> str:
    """In words, the settings in which two results differ."""
    # How a prediction was made is what is being compared, and the name follows from the settings.
    settings = (one.keys() | other.keys()) - {"prediction", "name", *apart_from}
    if "distances" not in one.keys() & other.keys():  # They move only scores that one lacks.
        settings.discard("distances")
    return "; ".join(
        f"{name} is {one.get(name)} in one and {other.get(name)} in the other"
        for name in sorted(settings)
        if not np.array_equal(one.get(name), other.get(name))  # type: ignore[arg-type]
    )


def _statistic(
    scorer: Any, result: Result, order: NDArray[Any], key: str, label: str
) -> Callable[[NDArray[Any]], list[float]]:
    """The function that gives the score for each row of a batch of drawn images."""
    if key in result.image_scores:
        values = result.image_scores[key][order].reshape(len(order), -1)
        defined, filled = ~np.isnan(values), np.nan_to_num(values)

        def means(batch: NDArray[Any]) -> list[float]:
            shares = _shares(batch)
            return ratio(shares @ filled, shares @ defined, np.nan).max(axis=1).tolist()

        return means
    if not hasattr(scorer, "summarise"):
        raise UserError(f"{result.metric} has no `summarise`, so its images cannot be resampled.")
    counts = result.counts[order]
    known = [name for name in scorer.summarise(counts) if "threshold" not in name]
    if key not in known:
        others = ", ".join([*known, *result.image_scores])
        raise UserError(f"{label} cannot be compared by {key!r}. Use {others}.")
    if not hasattr(scorer, "terms"):
        return lambda batch: [scorer.summarise(counts[draw])[key] for draw in batch]
    # Scores that follow from means of per-image terms take one matrix product a batch.
    terms = scorer.terms(counts)
    return lambda batch: [scorer.scores_of(means)[key] for means in _shares(batch) @ terms]


def _shares(batch: NDArray[Any]) -> NDArray[Any]:
    """Each image's weight in each draw."""
    return np.array([np.bincount(draw, minlength=len(draw)) / len(draw) for draw in batch])


def _draws(images: int, resamples: int, seed: int) -> Iterator[NDArray[Any]]:
    """Batches of image indices. One seed gives every result the same ones, which pairs them."""
    generator = np.random.default_rng(seed)
    for start in range(0, resamples, _BATCH):
        yield generator.integers(images, size=(min(_BATCH, resamples - start), images))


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
    verdict = SUPPORTED if (side < 0) == lower_is_better(key) else CONTRADICTED
    if seeds is None:
        return verdict, "the interval over images excludes zero; other seeds might differ"
    return verdict, "the intervals over images and over seeds both exclude zero"
