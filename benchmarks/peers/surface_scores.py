"""Times HD95 and surface Dice in MONAI or surface-distance."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.script import serve, time_each


def by_monai(spacing: list[float], pair: Any) -> list[float]:
    import torch

    # MONAI 1.6's networks need this decorator to be imported, and PyTorch 2.16 has dropped it.
    vars(torch.jit).setdefault("interface", lambda kind: kind)
    from monai.metrics.utils import get_edge_surface_distance

    masks = map(torch.from_numpy, pair)
    _, both, _ = get_edge_surface_distance(*masks, spacing=spacing, symmetric=True)
    hd95 = max(float(torch.quantile(each, 0.95)) for each in both)
    return [hd95, float((torch.cat(both) <= 1).float().mean())]


def by_surface_distance(spacing: list[float], pair: Any) -> list[float]:
    import surface_distance

    found = surface_distance.compute_surface_distances(pair[1], pair[0], spacing)
    return [
        surface_distance.compute_robust_hausdorff(found, 95),
        surface_distance.compute_surface_dice_at_tolerance(found, 1),
    ]


def measure(path: str, spacing: list[float], tool: str) -> dict[str, Any]:
    score = by_monai if tool == "MONAI" else by_surface_distance
    return time_each(partial(score, spacing), [*np.load(path).values()])


if __name__ == "__main__":
    serve(measure)
