"""What eval_masks and eval_saliency share: their flags, and the run from folders to results."""

import argparse
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.cases import Case, CaseReader, find_cases
from ppseg_repro.io.score_maps import are_binary_masks
from ppseg_repro.metrics.agreement import (
    Agreement,
    measure_agreement,
    refuse_inverted,
    refuse_transposed,
)
from ppseg_repro.metrics.base import Result, Truth
from ppseg_repro.reports import worst_cases

_MAX_WORST = 99


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--pred", type=Path, required=True, help="folder of masks or probability maps")
    add("--gt", type=Path, required=True, help="folder of true masks, or a pattern: 'gt/*_1.png'")
    add("--save_dir", type=Path, help="where to write metrics.json, a CSV, plots and worst cases")
    for flag, fault in (("invert", "are dark on white"), ("transpose", "are transposed")):
        either = parser.add_mutually_exclusive_group()
        either.add_argument(
            f"--{flag}", action="store_true", default=None, help=f"the predictions {fault}"
        )
        either.add_argument(
            f"--no_{flag}", dest=flag, action="store_false", default=None, help="they only look so"
        )
    add("--resize", action="store_true", help="scale each prediction to its truth's size")
    add("--subset", action="store_true", help="pass over truth that has no prediction")
    add("--worst", type=int, default=5, help="pictures of the worst cases (default: %(default)s)")
    add("--workers", type=int, help="threads (default: one a core)")


def score_folders(
    args: argparse.Namespace,
    scorer: Any,
    read_truth: Callable[[Path], NDArray[Any]],
    to_mask: Callable[[NDArray[Any]], NDArray[Any]],
    quality_name: str,
    fov: Path | None = None,
    num_classes: int = 2,
) -> Result:
    """Stream the files through the scorer. `to_mask` cuts a prediction for its picture."""
    workers = _usable_cores() if args.workers is None else args.workers
    if workers < 1 or not 0 <= args.worst <= _MAX_WORST:
        raise UserError(f"--workers must be at least 1, and --worst from 0 to {_MAX_WORST}.")
    cases = find_cases(args.pred, args.gt, fov, args.subset)
    if args.save_dir is not None:
        _refuse_to_write_among_inputs(args.save_dir, cases[0])
    notes = {flag: bool(getattr(args, flag)) for flag in ("invert", "transpose", "resize")}
    scorer.prediction_notes = notes
    ones_are_white = num_classes == 2 and are_binary_masks(case.prediction for case in cases)
    reader = CaseReader(read_truth, num_classes, ones_are_white, **notes)
    with ThreadPoolExecutor(workers) as pool:
        agreements = _score(cases, reader, scorer, pool, workers)
        refuse_transposed(agreements, args.transpose)
        refuse_inverted(agreements, args.invert)
        result = scorer.result()
        if args.save_dir is None:
            return result
        quality = scorer.quality(result.counts)

        def draw(rank: int, index: int) -> None:
            prediction, *truth = reader.read(cases[index])
            path = worst_cases.worst_case_path(args.save_dir, rank, cases[index].name)
            caption = f"{quality_name} {quality[index]:.3f}"
            worst_cases.draw_errors(path, to_mask(prediction), Truth(*truth), caption)  # type: ignore[arg-type]

        for stale in (args.save_dir / worst_cases.WORST_FOLDER).glob(worst_cases.WORST_PATTERN):
            stale.unlink()
        worst = np.argsort(quality, kind="stable")[: args.worst]
        jobs = [pool.submit(scorer.save, args.save_dir)]
        jobs += [pool.submit(draw, rank, index) for rank, index in enumerate(worst, 1)]
        for job in jobs:
            job.result()
    return result


def _score(
    cases: Sequence[Case], reader: CaseReader, scorer: Any, pool: ThreadPoolExecutor, workers: int
) -> dict[str, Agreement]:
    def measure(case: Case) -> tuple[Any, Agreement]:
        prediction, label, region = reader.read(case)
        truth = Truth(label, region)
        measurement = scorer.measure(case.name, prediction, truth)
        if reader.num_classes > 2:
            prediction, truth = prediction != 0, Truth(label != 0, region)
        return measurement, measure_agreement(prediction, truth)

    agreements = {}
    measured = _in_order(measure, cases, pool, ahead=2 * workers)
    for case, (measurement, agreement) in zip(_with_progress(cases), measured, strict=True):
        scorer.record(case.name, measurement)
        agreements[case.prediction.name] = agreement
    return agreements


def _in_order(
    work: Callable[[Case], Any], cases: Sequence[Case], pool: ThreadPoolExecutor, ahead: int
) -> Iterator[Any]:
    """Like `pool.map`, but only a few cases ahead, so that memory does not grow with the set."""
    running: deque[Future[Any]] = deque()
    for case in cases:
        running.append(pool.submit(work, case))
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def _with_progress(cases: Sequence[Case]) -> Any:
    if not sys.stderr.isatty():
        return cases
    from tqdm import tqdm

    return tqdm(cases, unit="image", leave=False, delay=1)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _refuse_to_write_among_inputs(save_dir: Path, case: Case) -> None:
    written = {save_dir.resolve(), (save_dir / worst_cases.WORST_FOLDER).resolve()}
    for path in (case.prediction, case.truth, case.region):
        if path is not None and path.parent.resolve() in written:
            raise UserError(
                f"--save_dir {save_dir} would put pictures among the inputs in {path.parent}. "
                f"Choose another, such as {path.parent / 'scores'}."
            )
