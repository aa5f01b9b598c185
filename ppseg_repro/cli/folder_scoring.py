"""What eval_masks and eval_saliency share: their flags, and the run from folders to results."""

import argparse
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ppseg_repro.cli.switches import add_switch
from ppseg_repro.errors import UserError
from ppseg_repro.io.cases import Case, CaseReader, find_cases
from ppseg_repro.io.folders import refuse_saving_among
from ppseg_repro.io.score_maps import are_binary_masks
from ppseg_repro.metrics.agreement import (
    Agreement,
    measure_agreement,
    refuse_inverted,
    refuse_transposed,
)
from ppseg_repro.metrics.base import Result, Truth
from ppseg_repro.reports.worst_cases import WORST_FOLDER, WorstCases
from ppseg_repro.runtime import usable_cores

_MAX_WORST = 99


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--pred", type=Path, required=True, help="folder of masks or probability maps")
    add("--gt", type=Path, required=True, help="folder of true masks, or a pattern: 'gt/*_1.png'")
    add("--save_dir", type=Path, help="where to write metrics.json, a CSV, plots and worst cases")
    add_switch(
        parser, "invert", "the foreground is dark", "score maps that look inverted as they are"
    )
    add_switch(parser, "transpose", "rows and columns are swapped", "the maps only look so")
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
    workers = usable_cores() if args.workers is None else args.workers
    if workers < 1 or not 0 <= args.worst <= _MAX_WORST:
        raise UserError(f"--workers must be at least 1, and --worst from 0 to {_MAX_WORST}.")
    cases = find_cases(args.pred, args.gt, fov, args.subset)
    if args.save_dir is not None:
        inputs = filter(None, (cases[0].prediction, cases[0].truth, cases[0].region))
        refuse_saving_among(inputs, args.save_dir, args.save_dir / WORST_FOLDER)
    notes = {flag: bool(getattr(args, flag)) for flag in ("invert", "transpose", "resize")}
    scorer.prediction_notes = notes
    ones_are_white = cache(lambda: are_binary_masks(case.prediction for case in cases))
    reader = CaseReader(read_truth, ones_are_white, num_classes, **notes)
    worst = WorstCases(args.worst if args.save_dir else 0, quality_name, to_mask)
    agreements = {}
    with ThreadPoolExecutor(workers) as pool:
        measured = _in_order(partial(_measure, reader, scorer), cases, pool, ahead=2 * workers)
        for case, outcome in zip(_with_progress(cases), measured, strict=True):
            measurement, agreements[case.prediction.name], prediction, truth = outcome
            scorer.record(case.name, measurement)
            worst.offer(scorer.quality(measurement), case.name, prediction, truth)
        refuse_transposed(agreements, args.transpose)
        if num_classes == 2:
            refuse_inverted(agreements, args.invert)
        if args.save_dir is not None:
            for job in [pool.submit(part.save, args.save_dir) for part in (scorer, worst)]:
                job.result()
    return scorer.result()


def _measure(
    reader: CaseReader, scorer: Any, case: Case
) -> tuple[Any, Agreement, NDArray[Any], Truth]:
    prediction, label, region = reader.read(case)
    truth = Truth(label, region)
    if reader.num_classes > 2:
        agreement = measure_agreement(prediction != 0, Truth(label != 0, region))
    else:
        agreement = measure_agreement(prediction, truth)
    return scorer.measure(case.name, prediction, truth), agreement, prediction, truth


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
