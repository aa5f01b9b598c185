"""The training step against stock Paddle and against PyTorch."""

from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.bench import Bench, Row, Run
from benchmarks.records import Check, Cost, Goal, Line

STOCK = Goal("Training step against stock Paddle", "×", at_least=3)
HED = Goal("Training step of HED and HED-CBAM against PyTorch", "×", at_least=2)
UNETS = Goal("Training step of the U-Nets against PyTorch", "×", at_least=1.2)
ENCODERS = Goal("Training step of the DINOv2 networks against PyTorch", "×", at_least=1)
ON_GPU = Goal("Training step against PyTorch, mixed precision", "×")
METHOD = """\
Forward pass, losses, backward pass and update, with the named config's network, loss and
optimiser, on one generated batch; the median of at least three steps and a second, after a warm-
up. Stock Paddle is `--stock_kernels`, timed for at least one step and two seconds. PyTorch runs
the same network from the same weights, eagerly, with its fused optimiser and its default
allocator, in both memory formats; the faster is shown. The CPU computes in float32, but for the
DINOv2 networks where it has bfloat16: there our transformer multiplies in that, and PyTorch runs
under its autocast, with fused attention and with the frozen weights cast beforehand. On a GPU
both use float16 mixed precision, and memory is the card's. The difference is the largest
relative one in any output's loss, in the first step and, after one update, in the second.
DropBlock draws otherwise in each framework, so there only the first step is compared, with it
switched off.

Stock Paddle can be slower on several threads than on one, which raises the ratios against it,
here and for prediction. `--threads 1` measures without that."""

_TIMING = {"warm_up": 1, "steps": 3, "seconds": 1.0}
_STOCK_TIMING = {"warm_up": 1, "steps": 1, "seconds": 2.0}
_GPU_TIMING = {"warm_up": 10, "steps": 20, "seconds": 3.0}
_SMOKE_TIMING = {"warm_up": 1, "steps": 1, "seconds": 0.0}
# Adam's first update has full size even where a gradient is only rounding error. After it, stock
# Paddle and PyTorch differ from each other by up to 1% on U2-Net.
_TOLERANCES = (2e-4, 2e-2)
_MIXED_TOLERANCES = (2e-2, 1e-1)


class Job(NamedTuple):
    config: str
    goal: Goal
    shape: tuple[int, int, int]
    """Batch, height and width."""


JOBS = {
    "hed_cbam_small": Job("hed_cbam_bsds_fast", HED, (2, 224, 224)),
    "hed_cbam_large": Job("hed_cbam_bsds", HED, (1, 400, 400)),
    "hed_small": Job("hed_bsds", HED, (2, 224, 224)),
    "sd_unet_small": Job("sd_unet_drive_fast", UNETS, (4, 128, 128)),
    "sd_unet_large": Job("sd_unet_drive", UNETS, (2, 592, 592)),
    "unetpp_small": Job("unetpp_tongue_fast", UNETS, (4, 96, 128)),
    "unetpp_large": Job("unetpp_tongue", UNETS, (1, 288, 384)),
    # Not the short recipe, whose Muon has no twin: PyTorch's takes no convolutions.
    "u2netp_small": Job("u2netp_duts", UNETS, (8, 96, 96)),
    "u2netp_large": Job("u2netp_duts", UNETS, (2, 288, 288)),
    "u2net_large": Job("u2net_duts", UNETS, (1, 288, 288)),
    "dinov2_small": Job("dinov2_bsds_fast", ENCODERS, (1, 320, 320)),
    "dinov2_base": Job("dinov2_bsds", ENCODERS, (1, 224, 224)),
    "dinov2_batch": Job("dinov2_duts", ENCODERS, (4, 256, 256)),
}


def measure(job: Job, bench: Bench) -> list[Line]:
    on_gpu = bench.device == "gpu"
    batch, height, width = (
        (2, *((64, 80) if job.goal is ENCODERS else (66, 70))) if bench.smoke else job.shape
    )
    shape = (batch * 4 if on_gpu else batch, height, width)
    timing = _SMOKE_TIMING if bench.smoke else _GPU_TIMING if on_gpu else _TIMING
    start = bench.folder() / "start.npz"
    common = {"device": bench.device, "threads": bench.threads}
    in_paddle = partial(bench.worker, "paddle_step", config=job.config, shape=shape, **common)

    ours = in_paddle(start=start, stock=False, timing=timing)
    in_torch = partial(bench.peer, "torch_step", twin=ours.report["twin"], start=start, **common)
    twins = {
        layout: in_torch(layout=layout, timing=timing)
        for layout in ("channels last", "channels first")
    }
    layout = min(twins, key=lambda layout: twins[layout].report["seconds"])
    name = f"`{job.config}`, {'×'.join(map(str, shape))}"
    if on_gpu:
        return [_line(ON_GPU, f"{name}, {layout}", ours, twins[layout])]
    lines = [_line(job.goal, f"{name}, {layout}", ours, twins[layout])]
    if bench.with_stock and job.goal is not ENCODERS:
        stock = in_paddle(start=None, stock=True, timing=timing if bench.smoke else _STOCK_TIMING)
        lines.append(_line(STOCK, name, ours, stock))
    return lines


def _line(goal: Goal, job: str, ours: Run, peer: Run) -> Line:
    differences = np.abs(np.divide(ours.report["losses"], peer.report["losses"]) - 1)
    tolerances = _MIXED_TOLERANCES if goal in (ON_GPU, ENCODERS) else _TOLERANCES
    checks = map(Check.of_largest, ("step 1", "step 2"), differences, tolerances)
    return Line.speed_up(goal, job, _step_cost(ours), _step_cost(peer), *checks)


def _step_cost(run: Run) -> Cost:
    return Cost(run.report["seconds"], run.report["gpu_mb"] or run.cost.peak_mb)


CASES = {name: partial(measure, job) for name, job in JOBS.items()}
ROW = Row("Training step", METHOD, CASES, runs_on_gpu=True)
