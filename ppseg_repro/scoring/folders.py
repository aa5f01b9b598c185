"""Scores folders of masks and saliency maps, as `eval_masks` and `eval_saliency` do."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ppseg_repro.errors import UserError
from ppseg_repro.io.classes import Declaration
from ppseg_repro.io.folders import holds_scans
from ppseg_repro.io.labels import LabelReader
from ppseg_repro.log import note
from ppseg_repro.metrics.agreement import OrientationCheck
from ppseg_repro.metrics.base import Result
from ppseg_repro.metrics.masks import MaskScorer
from ppseg_repro.metrics.pixel_scorer import PixelScorer
from ppseg_repro.metrics.saliency import SaliencyScorer
from ppseg_repro.scoring.cases import (
    Case,
    CaseReader,
    Maps,
    find_cases,
    refuse_saving_among_cases,
    set_name,
)
from ppseg_repro.scoring.output import Output
from ppseg_repro.scoring.run import Example, score
from ppseg_repro.scoring.scans import score_scans


def score_masks(
    pred: str | Path,
    gt: str | Path,
    output: Output | None = None,
    maps: Maps | None = None,
    *,
    classes: Declaration | None = None,
    num_classes: int | None = None,
    ignore_255: bool = False,
    fov: str | Path | None = None,
    threshold: float = 0.5,
    workers: int | None = None,
    **shape_settings: Any,
) -> Result:
    """F1, IoU, AUC and more, of a folder of masks, probability maps or NIfTI volumes.

    Args:
        pred: A folder, a file or a pattern.
        gt: The same for the truth, or a COCO file.
        output: Where to save. By default nothing is written.
        maps: How the predictions are to be taken.
        classes: What the truth's values mean.
        num_classes: Without `classes`, how many classes the truth numbers from 0.
        ignore_255: Whether 255 marks pixels to ignore even if most masks have no 1.
        fov: Field-of-view masks. The main scores are inside them.
        threshold: The least probability that counts as foreground.
        workers: Threads. By default, one a core.
        **shape_settings: `distances`, `spacing`, `tolerance` and `cldice`, as in `MaskScorer`.
    """
    maps = maps or Maps()
    if holds_scans(gt):
        if fov or ignore_255:
            raise UserError(
                "--fov and --ignore_255 are for photos. In --classes, `ignore` names values."
            )
        settings = shape_settings | {"threshold": threshold}
        return score_scans(
            Path(pred), Path(gt), output, maps, classes, num_classes, workers, **settings
        )
    labels = LabelReader("masks", num_classes, classes, ignore_255)
    if labels.num_classes > 2 and (maps.invert or threshold != 0.5):
        raise UserError("--invert and --threshold apply to two classes only.")
    cases = find_cases(Path(pred), Path(gt), Path(fov) if fov else None, maps.subset)
    result = _score(
        lambda: MaskScorer(threshold, labels.num_classes, **shape_settings),
        cases,
        labels,
        maps,
        output,
        workers,
        set_name(gt),
    )
    if labels.num_classes == 2 and not result.counts[..., :2].any():
        note(
            f"no prediction reaches the threshold, {threshold:g}. If they are class numbers, pass "
            "--num_classes or --pred_classes; if they are faint, a lower --threshold."
        )
    return result


def score_saliency(
    pred: str | Path,
    gt: str | Path,
    output: Output | None = None,
    maps: Maps | None = None,
    *,
    classes: Declaration | None = None,
    workers: int | None = None,
) -> Result:
    """Max F, MAE, S-measure and more, of a folder of saliency maps. See `score_masks`."""
    labels, maps = LabelReader("saliency", None, classes), maps or Maps()
    cases = find_cases(Path(pred), Path(gt), None, maps.subset)
    return _score(SaliencyScorer, cases, labels, maps, output, workers, set_name(gt))


def _score(
    new_scorer: Callable[[], Any],
    cases: list[Case],
    labels: LabelReader,
    maps: Maps,
    output: Output | None,
    workers: int | None,
    dataset: str,
) -> Result:
    refuse_saving_among_cases(cases, output)
    read = CaseReader(cases, labels, maps)
    files = {case.name: case.name + case.prediction.suffix for case in cases}
    flags = {flag: bool(getattr(maps, flag)) for flag in ("invert", "transpose", "resize")}
    notes = {"dataset": dataset, **flags}

    def attempt() -> Result:
        scorer: PixelScorer[Any] = new_scorer()
        scorer.check = OrientationCheck(maps.invert, maps.transpose, True, files)

        def load(case: Case) -> Example:
            example = read(case)
            scorer.class_names = labels.class_names or scorer.class_names
            return example

        options: dict[str, Any] = {"prediction": notes, "workers": workers, "count": len(cases)}
        return score(scorer, cases, output, load=load, **options)  # type: ignore[arg-type]

    return labels.settling([case.truth for case in cases], attempt)
