"""Each shipped model's time a photo."""

from functools import partial

from benchmarks.bench import Bench, Row
from benchmarks.records import Cost, Goal, Line
from ppseg_repro.weights.sources import shipped_names

GOAL = Goal("A shipped model's time a photo", " s")
METHOD = """\
One call of `load_model`'s result on the first image of its own test set: the mean of three, after a
warm-up, with the config's flips and the default precision."""


def measure(name: str, bench: Bench) -> list[Line]:
    run = bench.worker("one_photo", config=name, threads=bench.threads)
    seconds, size = run.report["seconds"], "×".join(map(str, run.report["size"][::-1]))
    return [Line(GOAL, f"`{name}`, {size}", seconds, Cost(seconds, run.cost.peak_mb))]


ROW = Row("Shipped models", METHOD, {name: partial(measure, name) for name in shipped_names()})
