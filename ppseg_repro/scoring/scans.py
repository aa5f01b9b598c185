"""Scores a folder of NIfTI predictions, as `eval_masks` does."""

from pathlib import Path
from typing import Any

import numpy as np

from ppseg_repro.errors import UserError
from ppseg_repro.io import scan_labels
from ppseg_repro.io.classes import Classes, Declaration
from ppseg_repro.io.folders import SCAN_SUFFIXES, list_files
from ppseg_repro.io.pairing import match_files
from ppseg_repro.io.scans import SCAN_WORKERS, ScanFile, check_same_grid
from ppseg_repro.io.score_maps import check_stored_map
from ppseg_repro.metrics.base import Array, Result, Truth
from ppseg_repro.metrics.volumes import VolumeScorer
from ppseg_repro.scoring.cases import SUBSET_FIX, Case, Maps, refuse_saving_among_cases, set_name
from ppseg_repro.scoring.output import Output
from ppseg_repro.scoring.run import Example, score


def score_scans(
    pred: Path,
    gt: Path,
    output: Output | None,
    maps: Maps,
    classes: Declaration | None,
    num_classes: int | None,
    workers: int | None,
    **settings: Any,
) -> Result:
    """See `score_masks`, which calls this for volumes. `settings` are `VolumeScorer`'s."""
    if maps.invert or maps.transpose or maps.resize or settings.get("spacing"):
        raise UserError(
            "--invert, --transpose, --resize and --spacing are for photos. A volume's header "
            "gives its geometry."
        )
    predictions = list_files(pred, SCAN_SUFFIXES, [gt])
    truths = list_files(gt, SCAN_SUFFIXES, [pred])
    partners = match_files(predictions, truths, allow_extra=maps.subset, extra_fix=SUBSET_FIX)
    cases = [Case(name, predictions[name], truth) for name, truth in partners.items()]
    refuse_saving_among_cases(cases, output)
    meant = Classes.parse(scan_labels.settle_classes(gt, classes, num_classes))
    predicted = (
        Classes.parse(scan_labels.settle_classes(pred, maps.classes, len(meant.names)))
        if maps.classes
        else None
    )
    scorer = VolumeScorer(num_classes=len(meant.names), **settings)
    scorer.class_names = meant.names
    if len(meant.names) > 2 and scorer.threshold != 0.5:
        raise UserError("--threshold applies to two classes only.")

    def load(case: Case) -> Example:
        prediction, truth = ScanFile(case.prediction), ScanFile(case.truth)
        check_same_grid(prediction, truth)
        label = scan_labels.class_indices(truth, meant)
        values = _read_prediction(prediction, meant, predicted)
        return Example(case.name, values, Truth(label, spacing=truth.grid.spacing))

    notes, workers = {"dataset": set_name(gt)}, workers or SCAN_WORKERS
    return score(
        scorer, cases, output, load=load, prediction=notes, workers=workers, count=len(cases)
    )


def _read_prediction(file: ScanFile, meant: Classes, declared: Classes | None) -> Array:
    """Of two classes it may hold probabilities, or a mask of any one value."""
    if declared or len(meant.names) > 2:
        indices = scan_labels.class_indices(file, declared or meant)
        return indices if len(meant.names) > 2 else indices == 1
    values = scan_labels.one_channel(file)
    if values.dtype.kind == "f" and not values.max() > 1.001:
        return check_stored_map(np.ascontiguousarray(values), file.path, axes=3)
    marks = scan_labels.whole_numbers(file, values)
    is_mask = not ((marks != 0) & (marks != marks.max())).any()
    if is_mask and marks.max() in (1, 255) and meant.index_of(int(marks.max())) is None:
        return marks != 0
    return scan_labels.class_indices(file, meant) == 1
