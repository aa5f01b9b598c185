"""The training step against PyTorch at its fastest."""

from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.bench import AVX2, KEEPING_MEMORY, Bench, Row, Run
from benchmarks.records import Check, Cost, Goal, Line

CONVOLUTIONS = Goal("Training step of the 2-D convolutional networks against PyTorch", "×", 2)
ENCODERS = Goal("Training step of the DINOv2 networks against PyTorch", "×", at_least=1.5)
VOLUMES = Goal("Training step of V-Net and V2-Net against PyTorch", "×", at_least=1.2)
ON_AVX2 = Goal("Training step against eager PyTorch, both held to AVX2", "×", at_least=2)
MEMORY = Goal("Memory that the steps add, as a share of eager PyTorch's", "×", at_most=1)
ON_GPU = Goal("Training step against PyTorch, mixed precision", "×")
METHOD = """\
Forward pass, losses, backward pass and update, with the named config's network, loss and
optimiser (Adam in place of Muon), on one generated batch; the median of at least five steps and a
second, after a warm-up. Ours runs with its defaults: float32, but for a transformer's products.

PyTorch runs the same network from the same weights, with its fused optimiser and attention, frozen
weights cast beforehand, and glibc set as our commands set it. It runs in both memory formats, under
bfloat16 autocast where the processor has AVX-512 BF16, and in float32; the fastest of those then
runs under `torch.compile` too, losses included. The fastest of all is shown. Our convolutions have
no bfloat16 path, so their ratios are lower on such a processor than on one without. On a GPU both
sides use float16 mixed precision, and memory is the card's.

The difference is the largest relative one in any output's loss, in the first step and, after one
update, in the second. DropBlock draws otherwise in each framework, so there only the first step is
compared, with it switched off. The memory that steps add is the process's peak less its size before
the first step; on our side that includes loading the kernels."""

_TIMING = {"warm_up": 3, "steps": 5, "seconds": 1.0}
_GPU_TIMING = {"warm_up": 10, "steps": 20, "seconds": 3.0}
_SMOKE_TIMING = {"warm_up": 1, "steps": 1, "seconds": 0.0}
# Adam's first update has full size even where a gradient is only rounding error. After it, stock
# Paddle and PyTorch differ from each other by up to 1% on U2-Net.
_TOLERANCES = (2e-4, 2e-2)
_MIXED_TOLERANCES = (2e-2, 1e-1)


class Job(NamedTuple):
    config: str
    goal: Goal
    shape: tuple[int, ...]
    """The batch, and then the sides."""


class Setting(NamedTuple):
    """A way to run PyTorch."""

    channels_last: bool
    bfloat16: bool
    compiled: bool = False

    def __str__(self) -> str:
        names = "channels last", "bfloat16", "compiled"
        return ", ".join(name for name, used in zip(names, self, strict=True) if used) or "eager"


JOBS = {
    "hed_cbam_small": Job("hed_cbam_bsds_fast", CONVOLUTIONS, (2, 224, 224)),
    "hed_cbam_large": Job("hed_cbam_bsds", CONVOLUTIONS, (1, 400, 400)),
    "sd_unet_small": Job("sd_unet_drive_fast", CONVOLUTIONS, (4, 128, 128)),
    "sd_unet_large": Job("sd_unet_drive", CONVOLUTIONS, (2, 592, 592)),
    "unetpp_small": Job("unetpp_tongue_fast", CONVOLUTIONS, (4, 96, 128)),
    "unetpp_odd": Job("unetpp_tongue", CONVOLUTIONS, (1, 283, 377)),
    "u2netp": Job("u2netp_duts_fast", CONVOLUTIONS, (8, 96, 96)),
    "u2net": Job("u2net_duts", CONVOLUTIONS, (1, 288, 288)),
    "dinov2_small": Job("dinov2_bsds_fast", ENCODERS, (1, 320, 320)),
    "dinov2_base": Job("dinov2_bsds", ENCODERS, (1, 224, 224)),
    "dinov2_batch": Job("dinov2_duts", ENCODERS, (4, 256, 256)),
    "vnet": Job("vnet_hippocampus_fast", VOLUMES, (2, 40, 56, 40)),
    "v2net": Job("v2net_hippocampus_fast", VOLUMES, (2, 40, 56, 40)),
    "avx2_hed_cbam": Job("hed_cbam_bsds_fast", ON_AVX2, (2, 224, 224)),
    "avx2_sd_unet": Job("sd_unet_drive_fast", ON_AVX2, (4, 128, 128)),
    "avx2_u2netp": Job("u2netp_duts_fast", ON_AVX2, (8, 96, 96)),
}


def measure(job: Job, bench: Bench) -> list[Line]:
    on_gpu = bench.device == "gpu"
    if on_gpu and job.goal is ON_AVX2:
        return []
    batch, *sides = job.shape
    if bench.smoke:
        batch, sides = 2, [16, 16, 16] if job.goal is VOLUMES else [64, 80]
    shape = (batch * 4 if on_gpu else batch, *sides)
    timing = _SMOKE_TIMING if bench.smoke else _GPU_TIMING if on_gpu else _TIMING
    bench = bench.having(KEEPING_MEMORY | (AVX2 if job.goal is ON_AVX2 else {}))
    common = {"device": bench.device, "threads": bench.threads, "start": bench.folder() / "0.npz"}
    in_paddle = partial(bench.worker, "paddle_step", config=job.config, shape=shape, **common)
    first = in_paddle(timing=_SMOKE_TIMING)  # Fills Numba's cache.

    def in_torch(setting: Setting) -> Run:
        given = {"twin": first.report["twin"], "timing": timing, **setting._asdict(), **common}
        return _of_a_step(bench.peer("torch_step", **given))

    # All take turns: one short run of each often names a slower one as the fastest.
    eager = _eager_settings(first.report["has_bfloat16"])
    settings = eager.copy()
    if not (bench.smoke or job.goal is ON_AVX2):
        fastest = min(eager, key=lambda setting: in_torch(setting).cost.seconds)
        settings.append(fastest._replace(compiled=True))
    ours, *peers = bench.medians(
        lambda: _of_a_step(in_paddle(timing=timing)), *(partial(in_torch, s) for s in settings)
    )
    runs = dict(zip(settings, peers, strict=True))
    best = min(runs, key=lambda setting: runs[setting].cost.seconds)
    name = f"`{job.config}`, {'×'.join(map(str, shape))}"
    differences = np.abs(np.divide(ours.report["losses"], runs[best].report["losses"]) - 1)
    tolerances = _MIXED_TOLERANCES if on_gpu or first.report["has_bfloat16"] else _TOLERANCES
    checks = map(Check.of_largest, ("step 1", "step 2"), differences, tolerances)
    goal, costs = ON_GPU if on_gpu else job.goal, (ours.cost, runs[best].cost)
    line = Line.speed_up(goal, f"{name}; {best}", *costs, *checks)
    if on_gpu or job.goal is ON_AVX2:
        return [line]
    uncompiled = min((runs[setting] for setting in eager), key=lambda run: run.cost.seconds)
    added, theirs = (_cost(run, "added_mb") for run in (ours, uncompiled))
    return [line, Line(MEMORY, name, added.peak_mb / theirs.peak_mb, added, theirs)]


def _eager_settings(has_bfloat16: bool) -> list[Setting]:
    return sorted({Setting(True, has_bfloat16), Setting(False, has_bfloat16), Setting(True, False)})


def _of_a_step(run: Run) -> Run:
    return run._replace(cost=_cost(run))


def _cost(run: Run, memory: str = "peak_mb") -> Cost:
    return Cost(run.report["seconds"], run.report["gpu_mb"] or run.report[memory])


CASES = {name: partial(measure, job) for name, job in JOBS.items()}
ROW = Row("Training step", METHOD, CASES, runs_on_gpu=True)
