"""Times our HD95 and surface Dice."""

from typing import Any

import numpy as np

from benchmarks.script import serve, time_each
from ppseg_repro.metrics.surfaces import surface_scores


def measure(path: str, spacing: list[float]) -> dict[str, Any]:
    return time_each(
        lambda pair: surface_scores(pair[0], pair[1], spacing), [*np.load(path).values()]
    )


if __name__ == "__main__":
    serve(measure)
