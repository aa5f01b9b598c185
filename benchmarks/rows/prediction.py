"""predict.py on a folder, against stock Paddle."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks import inputs
from benchmarks.bench import Bench, Row
from benchmarks.records import Check, Cost, Goal, Line
from ppseg_repro.io.score_maps import read_score_map
from ppseg_repro.paths import WEIGHTS

STOCK = Goal("`predict.py` on a folder against stock Paddle", "×", at_least=4)
ON_GPU = Goal("`predict.py` on a folder", " photos a second")
METHOD = """\
The whole command, start-up included, on BSDS500's test photos resized to the size shown, with
the shipped weights, or untrained ones where marked, and `--own_scale`. Stock Paddle
(`--stock_kernels`) is run on a sample, the first few photos; the rest are counted at the mean
interval between its output files. The difference is the largest in any pixel of the sample's
8-bit maps, where one level is 0.0039."""


class Job(NamedTuple):
    config: str
    size: tuple[int, int]
    photos: int = 50
    sample: int = 3
    batch: int = 1
    """How many photos of this size `predict` takes at once."""


JOBS = {
    "hed_cbam_small": Job("hed_cbam_bsds_fast", (481, 321)),
    "hed_cbam_large": Job("hed_cbam_bsds_fast", (1280, 720), photos=8, sample=2),
    "hed": Job("hed_bsds", (481, 321)),
    "sd_unet": Job("sd_unet_drive_fast", (565, 584)),
    "unetpp": Job("unetpp_tongue_fast", (768, 576), photos=200, sample=24, batch=8),
    "u2netp": Job("u2netp_duts_fast", (400, 300), photos=200, sample=24, batch=8),
    "u2net": Job("u2net_duts", (400, 300), photos=30),
}


def _photos(job: Job, folder: Path) -> list[Path]:
    for path in inputs.files(inputs.data("BSDS500/data/images/test"))[: job.photos]:
        Image.open(path).resize(job.size).save(folder / path.name, quality=90)
    return inputs.files(folder)


def _weights(bench: Bench, config: str) -> Path:
    weights = WEIGHTS / f"{config}.safetensors"
    if not weights.exists():
        weights = bench.folder() / weights.name
        bench.worker("untrained_weights", config=config, path=weights)
    return weights


def measure(job: Job, bench: Bench) -> list[Line]:
    job = Job(job.config, (70, 66), 3, 2) if bench.smoke else job
    photos, weights = _photos(job, bench.folder()), _weights(bench, job.config)

    def predict(count: int, *flags: str) -> tuple[Cost, list[Path]]:
        folder, maps = inputs.link(photos, count, bench.folder()), bench.folder()
        model = ["-c", job.config, "--model_path", weights, "--own_scale"]
        device = ["--device", bench.device, "--threads", bench.threads, *flags]
        run = bench.tool("predict", *model, *device, "--image_path", folder, "--save_dir", maps)
        return run.cost, inputs.files(maps)

    predict(1)  # Fills Numba's cache.
    ours, maps = predict(job.photos)
    name = f"`{job.config}`, {job.photos} photos of {job.size[0]}×{job.size[1]}"
    name += "" if weights.parent == WEIGHTS else ", untrained"
    if bench.device == "gpu":
        return [Line(ON_GPU, name, job.photos / ours.seconds, ours)]

    sample, stock_maps = predict(job.sample, "--stock_kernels")
    batch_ends = [path.stat().st_mtime for path in stock_maps[job.batch - 1 :: job.batch]]
    interval = np.diff(batch_ends).mean() / job.batch
    stock = Cost(sample.seconds + (job.photos - job.sample) * float(interval), sample.peak_mb)
    pairs = zip(maps, stock_maps, strict=False)
    differences = (np.abs(read_score_map(a) - read_score_map(b)).max() for a, b in pairs)
    check = Check.of_largest("probability", differences, 0.004)
    return [Line.speed_up(STOCK, f"{name}; sample of {job.sample}", ours, stock, check)]


CASES = {name: partial(measure, job) for name, job in JOBS.items()}
ROW = Row("Prediction", METHOD, CASES, runs_on_gpu=True)
