"""predict.py on a folder, against ONNX Runtime and OpenVINO."""

from functools import partial
from itertools import cycle, islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks import inputs
from benchmarks.bench import KEEPING_MEMORY, Bench, Row, Run
from benchmarks.records import Check, Cost, Goal, Line
from ppseg_repro.io.score_maps import read_score_map
from ppseg_repro.runtime import streams_for

FLOAT32 = Goal("`predict.py`, convolutional models, against the faster runtime in float32", "×", 2)
DEFAULT = Goal("`predict.py`, convolutional models, against OpenVINO's default", "×", at_least=1.2)
ENCODERS = Goal("`predict.py`, DINOv2 models, against the faster runtime's default", "×", 1.2)
ON_GPU = Goal("`predict.py` on a folder", " photos a second")
METHOD = """\
The time a photo, from decoding to the saved map, without start-up: the mean interval between the
middle half of the output files (the last half, for the two slowest jobs). The photos are BSDS500's,
resized to the size shown, and run with the shipped weights, `--own_scale` and no flips. The peers
run our ONNX export of the same model, with telemetry off and glibc set as our commands set it, and
save in a second thread. OpenVINO is compiled for that one size; its default is bfloat16 where the
processor has it. Each peer runs one photo on all threads, and then photos side by side in as many
streams as we may use; the fastest setting takes the turns. The difference is the largest mean one
of a map. Without bfloat16, OpenVINO's default is float32 too, and the lower of a model's two
figures is the safer one."""


class Job(NamedTuple):
    config: str
    size: tuple[int, int]
    photos: int
    """For each stream. Small inputs run in batches, and a quarter of this is whole batches."""


class Timed(NamedTuple):
    cost: Cost
    maps: list[Path]


JOBS = {
    "hed_cbam_small": Job("hed_cbam_bsds_fast", (481, 321), 8),
    "hed_cbam_large": Job("hed_cbam_bsds_fast", (1277, 719), 2),
    "sd_unet": Job("sd_unet_drive_fast", (565, 584), 16),
    "unetpp": Job("unetpp_tongue_fast", (768, 576), 128),
    "u2netp": Job("u2netp_duts_fast", (400, 300), 128),
    "dinov2_small": Job("dinov2_bsds_fast", (481, 321), 8),
    "dinov2_base": Job("dinov2_bsds", (481, 321), 2),
    "dinov2_duts": Job("dinov2_duts", (400, 300), 16),
}


def _photos(job: Job, bench: Bench) -> list[Path]:
    folder, sources = bench.folder(), inputs.files(inputs.data("BSDS500/data/images/test"))
    for index, path in enumerate(islice(cycle(sources), job.photos * streams_for(bench.threads))):
        Image.open(path).resize(job.size).save(folder / f"{index:04}.jpg", quality=90)
    return inputs.files(folder)


def _timed(run: Run, folder: Path, streams: int) -> Timed:
    maps = inputs.files(folder)
    # The last batches are saved sooner, as nothing is computed beside them.
    quarter = len(maps) // 4 // streams * streams
    ends = sorted(path.stat().st_mtime for path in maps)
    ends = ends[max(quarter, streams) - 1 : len(maps) - quarter]
    return Timed(Cost(max(float(np.diff(ends).mean()), 1e-6), run.cost.peak_mb), maps)


def measure(job: Job, bench: Bench) -> list[Line]:
    job = Job(job.config, (70, 66), 3) if bench.smoke else job
    photos, bench = _photos(job, bench), bench.having(KEEPING_MEMORY)
    model = ["-c", job.config, "--opts", "test_config.aug_eval=False"]
    name = f"`{job.config}`, {job.size[0]}×{job.size[1]}"

    def predict(source: Path) -> Timed:
        maps, device = bench.folder(), ["--device", bench.device, "--threads", bench.threads]
        arguments = [*model, "--own_scale", *device, "--image_path", source, "--save_dir", maps]
        return _timed(bench.tool("predict", *arguments), maps, streams_for(bench.threads))

    if bench.device == "gpu":
        cost = predict(photos[0].parent).cost
        return [Line(ON_GPU, name, 1 / cost.seconds, cost)]
    export = bench.folder()
    bench.tool("export", *model, "--format", "onnx", "--save_dir", export)

    def in_runtime(runtime: str, streams: int) -> Timed:
        maps, onnx = bench.folder(), export / "model.onnx"
        job = {"model": onnx, "photos": photos, "maps": maps, "threads": bench.threads}
        run = bench.peer("runtimes", runtime=runtime, streams=streams, **job)
        return _timed(run, maps, streams_for(bench.threads))

    rivals: dict[Goal, tuple[str, ...]] = {ENCODERS: ("ONNX Runtime", "OpenVINO")}
    if not job.config.startswith("dinov2"):
        rivals = {FLOAT32: ("ONNX Runtime", "OpenVINO in float32"), DEFAULT: ("OpenVINO",)}
    settings = {
        goal: min(
            product(runtimes, {1, streams_for(bench.threads)}),
            key=lambda setting: in_runtime(*setting).cost.seconds,
        )
        for goal, runtimes in rivals.items()
    }
    ours, *peers = bench.medians(
        partial(predict, photos[0].parent),
        *(partial(in_runtime, *setting) for setting in settings.values()),
    )
    lines = []
    for (goal, (runtime, streams)), peer in zip(settings.items(), peers, strict=True):
        best = runtime + f", {streams} streams" * (streams > 1)
        pairs = zip(ours.maps, peer.maps, strict=True)
        differences = (np.abs(read_score_map(a) - read_score_map(b)).mean() for a, b in pairs)
        check = Check.of_largest("probability", differences, 1e-4 if goal is FLOAT32 else 0.03)
        lines.append(Line.speed_up(goal, f"{name}; {best}", ours.cost, peer.cost, check))
    return lines


CASES = {name: partial(measure, job) for name, job in JOBS.items()}
ROW = Row("Prediction", METHOD, CASES, runs_on_gpu=True)
