"""eval_bsds.py on the inputs that are hardest for it."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from scipy.io import savemat

from benchmarks import inputs
from benchmarks.bench import Bench, Row
from benchmarks.records import Goal, Line
from benchmarks.rows.edges import CED, PIDINET, job, real_maps, truth_of, warm_up, write_levels
from ppseg_repro.io.edge_truth import read_edge_truth
from ppseg_repro.io.images import read_photo
from ppseg_repro.io.score_maps import read_score_map
from ppseg_repro.metrics.edges.protocol import MAX_PIXELS

HARD = Goal("`eval_bsds.py` on hard input", " s")
GROWTH = Goal("Time of `eval_bsds.py` for ten times the maps", "×", at_most=10)
METHOD = """\
The whole command, once, against BSDS500's truth. The maps of 1280×720 are mosaics of PiDiNet's,
with four annotators; the tolerance grows with the diagonal, so each pixel there has five times
as many candidates. The last job is larger than the evaluator accepts, and the time is that of
its refusal."""

_COUNT = 40
_ANNOTATORS = 4
Image2D = NDArray[Any]


def _sobel(path: Path) -> Image2D:
    photo = read_photo(inputs.data("BSDS500/data/images/test") / f"{path.stem}.jpg").mean(axis=2)
    magnitude = np.hypot(ndimage.sobel(photo, 0), ndimage.sobel(photo, 1))
    return magnitude / magnitude.max()


def _noise(path: Path) -> Image2D:
    return np.random.default_rng(int(path.stem)).random(read_score_map(path).shape)


def _white(path: Path) -> Image2D:
    return np.ones_like(read_score_map(path))


def _line(bench: Bench, name: str, *arguments: object) -> list[Line]:
    cost, scores = bench.scores("eval_bsds", *arguments, "--no_invert")
    return [Line(HARD, f"{scores['images']} × {name}", cost.seconds, cost)]


def drawn(name: str, draw: Callable[[Path], Image2D], flags: list[str], bench: Bench) -> list[Line]:
    folder = bench.folder()
    models = real_maps(PIDINET)[: 1 if bench.smoke else _COUNT]
    maps = [write_levels(folder / path.name, draw(path)) for path in models]
    return _line(bench, name, *job(bench, maps, len(maps)), *flags)


def _mosaic(tiles: list[Image2D]) -> Image2D:
    return np.block([tiles[0:3], tiles[3:6], tiles[6:9]])[..., :720, :1280]


def large(bench: Bench) -> list[Line]:
    count = 1 if bench.smoke else 10
    wide = [path for path in real_maps(PIDINET) if read_score_map(path).shape == (321, 481)]
    folder, maps, truths = bench.folder(), [], []
    for number in range(count):
        tiles = wide[9 * number :][:9]
        edge_map = _mosaic([read_score_map(path) for path in tiles])
        truth = _mosaic([read_edge_truth(truth_of(path))[:_ANNOTATORS] for path in tiles])
        maps.append(write_levels(folder / f"{number}.png", edge_map))
        truths.append(folder / f"{number}.mat")
        cells = np.array([{"Boundaries": each.astype(np.uint8)} for each in truth], dtype=object)
        savemat(truths[-1], {"groundTruth": cells}, do_compression=True)
    return _line(bench, "1280×720", *job(bench, maps, count, truths))


def many(bench: Bench) -> list[Line]:
    count = 1 if bench.smoke else 200
    (few,), (more,) = (
        _line(bench, "CED", *job(bench, real_maps(CED), maps), "--no_nms")
        for maps in (count, 10 * count)
    )
    name = f"{10 * count:,} CED maps against {count}"
    return [Line(GROWTH, name, more.figure / few.figure, more.ours), few]


def too_large(bench: Bench) -> list[Line]:
    side = math.isqrt(MAX_PIXELS) + 1
    blank = bench.folder() / "blank.png"
    Image.new("L", (side, side)).save(blank)
    run = bench.tool("eval_bsds", *job(bench, [blank], 1, [blank]), refused=True)
    return [Line(HARD, f"{side}×{side}, refused", run.cost.seconds, run.cost)]


CASES: dict[str, Callable[[Bench], list[Line]]] = {
    "usual": partial(drawn, "PiDiNet, for comparison", read_score_map, []),
    "sobel": partial(drawn, "Sobel", _sobel, ["--nms"]),
    "noise": partial(drawn, "uniform noise", _noise, ["--nms"]),
    "noise_no_nms": partial(drawn, "uniform noise without NMS", _noise, ["--no_nms"]),
    "thick": partial(drawn, "PiDiNet without NMS", read_score_map, ["--no_nms"]),
    "white": partial(drawn, "all white", _white, ["--nms"]),
    "nyud": partial(drawn, "PiDiNet at NYUD's tolerance", read_score_map, ["--max_dist", "0.011"]),
    "large": large,
    "many": many,
    "too_large": too_large,
}
ROW = Row("Edge benchmark on hard input", METHOD, CASES, warm_up)
