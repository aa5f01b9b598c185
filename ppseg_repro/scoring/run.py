"""The one path from predictions to saved scores, for the commands, `val` and Python."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ppseg_repro.errors import UserError
from ppseg_repro.log import with_progress
from ppseg_repro.metrics.base import Result, Scorer, ThreadedScorer, Truth
from ppseg_repro.metrics.pixel_scorer import PixelScorer
from ppseg_repro.reports.worst_cases import WorstCases
from ppseg_repro.runtime import in_parallel
from ppseg_repro.scoring.output import Output


class Example(NamedTuple):
    """One image to score."""

    name: str
    prediction: Any
    """H×W foreground probabilities or grey levels, classes×H×W, or what else the scorer takes."""
    truth: Truth


def score(
    scorer: Scorer,
    examples: Iterable[Any],
    output: Output | None = None,
    *,
    load: Callable[[Any], Example] = Example._make,
    prediction: Mapping[str, Any] | None = None,
    workers: int | None = None,
    count: int | None = None,
) -> Result:
    """Stream examples through a scorer, and save its result with pictures of the worst cases.

    Args:
        scorer: A new scorer.
        examples: (name, prediction, truth) for each image, or what `load` makes that of.
        output: Where to save. By default nothing is written.
        load: Runs in the worker threads.
        prediction: How the maps were made, for the result's protocol.
        workers: Threads. By default, one a core.
        count: How many examples a generator will give, for the progress bar.
    """
    if workers is not None and workers < 1:
        raise UserError(f"workers is {workers}, but must be at least 1.")
    if output:
        output.check(type(scorer).__name__, prediction or {})
    worst = WorstCases(scorer, output.worst) if output and isinstance(scorer, PixelScorer) else None

    def measured(item: Any) -> tuple[Example, Any]:
        example = load(item)
        return example, scorer.measure(*example) if isinstance(scorer, ThreadedScorer) else None

    results = in_parallel(measured, examples, workers)
    for example, measurement in with_progress(results, "scoring", count):
        if isinstance(scorer, ThreadedScorer):
            scorer.record(example.name, measurement)
        else:
            scorer.add(*example)
        if worst:
            worst.offer(measurement, *example)
    result = scorer.result()
    made = {**(prediction or {}), **(output.names if output else {})}
    result = replace(result, protocol={**result.protocol, "prediction": made})
    if output:
        output.save(
            result, [part.save for part in (worst, scorer) if part and hasattr(part, "save")]
        )
    return result
