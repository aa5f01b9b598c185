"""HD95 and surface Dice against MONAI and surface-distance."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter

from benchmarks import inputs
from benchmarks.bench import Bench, Row
from benchmarks.records import Check, Cost, Goal, Line
from ppseg_repro.io.masks import read_mask
from ppseg_repro.io.score_maps import read_score_map
from ppseg_repro.metrics.base import Array

GOAL = Goal("HD95 and surface Dice against the faster peer", "×", at_least=2)
METHOD = """\
Both measures of each pair of masks, in Python on one thread, without start-up or reading. The peers
are MONAI, whose edges and distances are computed once for both measures, and `surface-distance`.
Values are compared with MONAI's; the other weighs surface elements by their area, so its values
differ. The volumes are generated: smooth blobs, and the same with noise added before the cut."""

Pairs = Iterator[tuple[Array, Array]]


def _vessels() -> Pairs:
    observers = (inputs.files(inputs.data(f"DRIVE/test/{n}_manual")) for n in ("2nd", "1st"))
    return ((read_mask(a), read_mask(b)) for a, b in zip(*observers, strict=True))


def _objects() -> Pairs:
    for path in inputs.files(inputs.reference("saliency/DSS_on_SOD"))[:100]:
        yield read_score_map(path) > 0.5, read_mask(inputs.data("SOD/masks") / path.name)


def _blobs(shape: tuple[int, ...], count: int) -> Pairs:
    random = np.random.default_rng(0)
    for _ in range(count):
        field, noise = (
            gaussian_filter(random.standard_normal(shape, np.float32), shape[0] / n, mode="wrap")
            for n in (12, 30)
        )
        field, noise = field / field.std(), noise / noise.std()
        yield field + 0.2 * noise > 1.5, field > 1.5


def measure(job: str, pairs: Callable[[], Pairs], spacing: list[float], bench: Bench) -> list[Line]:
    kept = [pair for pair in pairs() if all(mask.any() for mask in pair)][
        : 1 if bench.smoke else None
    ]
    path = bench.folder() / "pairs.npz"
    np.savez(path, *kept)
    ours = bench.worker("surface_scores", path=path, spacing=spacing)
    peers = {
        name: bench.peer("surface_scores", path=path, spacing=spacing, tool=name)
        for name in ("MONAI", "surface-distance")
    }
    faster = min(peers, key=lambda name: peers[name].report["seconds"])
    differences = np.subtract(ours.report["scores"], peers["MONAI"].report["scores"])
    check = Check.of_largest("either measure", abs(differences).ravel(), 1e-4)
    costs = (Cost(run.report["seconds"], run.cost.peak_mb) for run in (ours, peers[faster]))
    return [Line.speed_up(GOAL, f"{len(kept)} {job}, {faster}", next(costs), next(costs), check)]


CASES = {
    "vessels": partial(measure, "vessel masks of DRIVE", _vessels, [1, 1]),
    "objects": partial(measure, "objects of SOD", _objects, [1, 1]),
    "small_volumes": partial(
        measure, "volumes of 36×50×36", partial(_blobs, (36, 50, 36), 50), [1, 1, 1]
    ),
    "large_volumes": partial(
        measure, "volumes of 90×256×256", partial(_blobs, (90, 256, 256), 2), [2.5, 0.8, 0.8]
    ),
}
ROW = Row("Surface measures", METHOD, CASES)
