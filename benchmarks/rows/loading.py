"""Data loading with each config's augmentation."""

from functools import partial

from benchmarks.bench import Bench, Row
from benchmarks.records import Cost, Goal, Line

RATE = Goal("BSDS500 samples loaded on one core", " a second", at_least=150)
SHARE = Goal("Data loading as a share of a CPU step", "%", at_most=5)
METHOD = """\
The time of one sample, from training's own batches of the real training set, on one core, once
the photos are decoded and cached. The share sets it against a training step's time per sample,
on all threads and at the batch size shown. Memory includes that step."""

# The config, and a batch size at which a few steps take a few seconds.
JOBS = {
    "bsds": ("hed_cbam_bsds", 2),
    "bsds_fast": ("hed_cbam_bsds_fast", 2),
    "drive": ("sd_unet_drive", 2),
    "tongue": ("unetpp_tongue", 1),
    "duts": ("u2netp_duts", 4),
}


def measure(config: str, batch: int, bench: Bench) -> list[Line]:
    samples, batch = (2, 1) if bench.smoke else (100, batch)
    run = bench.worker(
        "load_samples", config=config, threads=bench.threads, samples=samples, step_batch=batch
    )
    cost = Cost(run.report["sample_seconds"], run.cost.peak_mb)
    name = f"`{config}`, {'×'.join(map(str, [batch, *run.report['size']]))}"
    share = Line(SHARE, name, 100 * cost.seconds / run.report["step_seconds"], cost)
    return (
        [Line(RATE, f"`{config}`", 1 / cost.seconds, cost), share] if "bsds" in config else [share]
    )


ROW = Row("Data loading", METHOD, {name: partial(measure, *job) for name, job in JOBS.items()})
