"""Each shipped model's time a photo."""

from functools import partial

from benchmarks.bench import Bench, Row
from benchmarks.records import Cost, Goal, Line
from ppseg_repro.weights.sources import shipped_names

GOAL = Goal("A shipped model's time a photo", " s")
METHOD = """\
One call of `load_model`'s result on the first photo of its own test set: the mean of three, after a
warm-up. It computes in float32."""


def measure(name: str, bench: Bench) -> list[Line]:
    run = bench.worker("one_photo", config=name, threads=bench.threads)
    seconds, (height, width) = run.report["seconds"], run.report["size"]
    return [Line(GOAL, f"`{name}`, {width}×{height}", seconds, Cost(seconds, run.cost.peak_mb))]


ROW = Row("Shipped models", METHOD, {name: partial(measure, name) for name in shipped_names()})
