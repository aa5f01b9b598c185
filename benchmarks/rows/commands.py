"""predict.py as a whole, on one small input and on one near the limits."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

from benchmarks import inputs
from benchmarks.bench import Bench, Row
from benchmarks.records import Goal, Line
from ppseg_repro.io.scans import ScanFile

ONE = Goal("One photo through `predict.py`, start-up included", " s", at_most=5)
LARGE = Goal("One large input through `predict.py`", " s")
METHOD = """\
The whole command. A photo of 481×321 takes the median of three runs. The large inputs run once, in
tiles: the same photo enlarged, with `--own_scale`, and a hippocampus repeated along each axis."""


def _photo() -> Path:
    return inputs.files(inputs.data("BSDS500/data/images/test"))[0]


def one_photo(model: str, bench: Bench) -> list[Line]:
    predict = partial(bench.tool, "predict", model, _photo(), "--threads", bench.threads)
    ((cost, _),) = bench.medians(lambda: predict("--save_dir", bench.folder()))
    return [Line(ONE, f"`{model}`", cost.seconds, cost)]


def _large(bench: Bench, model: str, path: Path, size: tuple[int, ...]) -> list[Line]:
    flags = "--own_scale", "--threads", bench.threads, "--save_dir", bench.folder()
    cost = bench.tool("predict", model, path, *flags).cost
    return [Line(LARGE, f"`{model}`, {'×'.join(map(str, size))}", cost.seconds, cost)]


def large_photo(model: str, bench: Bench) -> list[Line]:
    path, size = bench.folder() / "large.jpg", (300, 200) if bench.smoke else (6000, 4000)
    Image.open(_photo()).resize(size).save(path, quality=90)
    return _large(bench, model, path, size)


def large_scan(bench: Bench) -> list[Line]:
    path, size = bench.folder() / "large.nii.gz", (60, 60, 40) if bench.smoke else (512, 512, 300)
    first = inputs.files(inputs.data("Task04_Hippocampus/imagesTr"), [".nii.gz"])[0]
    voxels = ScanFile(first).values()[0].T.astype(np.int16)
    margins = [(0, max(side - own, 0)) for side, own in zip(size, voxels.shape, strict=True)]
    nibabel.Nifti1Image(np.pad(voxels, margins, "wrap"), np.eye(4)).to_filename(path)
    return _large(bench, "v2net_hippocampus_fast", path, size)


CASES: dict[str, Callable[[Bench], list[Line]]] = {
    **{
        name: partial(one_photo, name)
        for name in ("hed_cbam_bsds_fast", "u2netp_duts_fast", "dinov2_bsds_fast", "dinov2_bsds")
    },
    "large_photo": partial(large_photo, "hed_cbam_bsds_fast"),
    "large_scan": large_scan,
}
ROW = Row("Whole commands", METHOD, CASES)
