"""What workers and peers share. It needs only the standard library."""

import ctypes
import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any


def serve(measure: Callable[..., dict[str, Any]]) -> None:
    """Call `measure` with the JSON arguments on standard input, and print its report."""
    print(json.dumps(measure(**json.load(sys.stdin)), default=float))


def time_steps(
    step: Callable[[], Any], random_layers: Sequence[Any], warm_up: int, steps: int, seconds: float
) -> dict[str, Any]:
    """The median time of at least `steps` steps and `seconds`, and the losses to compare.

    Those are the first two steps', so that one update is checked too. Random layers draw otherwise
    in each framework: they are off in the first step, and then the second is not compared.
    """
    times: list[float] = []
    losses = []
    before = _start_measuring_memory()
    while len(times) < warm_up + steps or sum(times[warm_up:]) < seconds:
        for layer in random_layers:
            layer.training = bool(times)
        start = time.perf_counter()
        losses.append(step().tolist())  # Reading the losses waits for a GPU to finish.
        times.append(time.perf_counter() - start)
    return {
        "seconds": statistics.median(times[warm_up:]),
        "losses": losses[: 1 if random_layers else 2],
        "added_mb": _megabytes("VmHWM") - before,
        "peak_mb": _megabytes("VmHWM"),
    }


def _start_measuring_memory() -> float:
    """Forget what setting up has freed, and give the resident size."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _megabytes("VmRSS")


def _megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def time_each(score: Callable[[Any], Any], items: Sequence[Any]) -> dict[str, Any]:
    """The time to score all the items, after a warm-up on the first, and their scores."""
    score(items[0])
    start = time.perf_counter()
    scores = [score(item) for item in items]
    return {"seconds": time.perf_counter() - start, "scores": scores}
