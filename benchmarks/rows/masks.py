"""eval_masks.py against scikit-learn."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from benchmarks import inputs
from benchmarks.bench import Bench, Row
from benchmarks.records import Check, Goal, Line
from ppseg_repro.io.images import write_image
from ppseg_repro.io.masks import read_mask

GOAL = Goal("`eval_masks.py` with AUC against scikit-learn", "×", at_least=10)
BARE = Goal("`eval_masks.py` without plots and pictures against scikit-learn", "×")
WHOLE = Goal("`eval_masks.py` with its distances", " s")
METHOD = """\
Whole processes, start-up included, on DRIVE's test set, repeated for the larger job. The 8-bit
probability maps are the second observer's masks, blurred and with noise added. scikit-learn
makes one call to `roc_auc_score` and one to `confusion_matrix`, inside the field of view; it has
no threads for them. Ours also scores the whole image and each image, and writes its tables,
plots and pictures. It runs with `--no_distances`; then also with `--worst 0 --plot_format`, which
draws nothing; and then with its defaults, which add HD95 and surface Dice."""


def _soft_maps(folder: Path) -> list[Path]:
    random = np.random.default_rng(0)
    for path in inputs.files(inputs.data("DRIVE/test/2nd_manual")):
        blurred = gaussian_filter(read_mask(path).astype(np.float32), 1)
        noisy = blurred + gaussian_filter(random.normal(0, 0.3, blurred.shape), 2)
        write_image(folder / f"{path.stem}.png", (noisy.clip(0, 1) * 255).astype(np.uint8))
    return inputs.files(folder)


def _folders(bench: Bench, count: int) -> list[Path]:
    truth = [inputs.files(inputs.data(f"DRIVE/test/{name}")) for name in ("1st_manual", "mask")]
    groups = [_soft_maps(bench.folder()), *truth]
    return [inputs.link(paths, count, bench.folder()) for paths in groups]


def warm_up(bench: Bench) -> None:
    maps, masks, views = _folders(bench, 2)
    bench.scores("eval_masks", "--pred", maps, "--gt", masks, "--fov", views)


def measure(count: int, bench: Bench) -> list[Line]:
    count = 3 if bench.smoke else count
    maps, masks, views = folders = _folders(bench, count)
    score = partial(bench.scores, "eval_masks", "--pred", maps, "--gt", masks, "--fov", views)
    triples = list(zip(*map(inputs.files, folders), strict=True))
    (ours, scores), (bare, _), (whole, _), peer = bench.medians(
        partial(score, "--no_distances"),
        partial(score, "--no_distances", "--worst", 0, "--plot_format"),
        score,
        partial(bench.peer, "mask_scores", triples=triples),
    )
    job, check = f"{count} maps of 565×584", Check.of_scores(scores, peer.report, 1e-6)
    return [
        Line.speed_up(GOAL, job, ours, peer.cost, check),
        Line.speed_up(BARE, job, bare, peer.cost, check),
        Line(WHOLE, job, whole.seconds, whole),
    ]


CASES = {"small": partial(measure, 20), "large": partial(measure, 200)}
ROW = Row("Mask measures", METHOD, CASES, warm_up)
