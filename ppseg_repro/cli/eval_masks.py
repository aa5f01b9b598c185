"""Score masks or probability maps: F1, IoU, accuracy, PPV, TPR, TNR and AUC."""

import argparse
import sys
from pathlib import Path

from ppseg_repro.cli import folder_scoring
from ppseg_repro.errors import UserError
from ppseg_repro.io.cases import find_cases
from ppseg_repro.io.labels import LabelReader, MarksIgnoredPixels
from ppseg_repro.io.samples import Sample
from ppseg_repro.metrics.base import Result
from ppseg_repro.metrics.masks import MaskScorer
from ppseg_repro.reports.tables import format_scores

_KEYS = ("f1", "iou", "accuracy", "ppv", "tpr", "tnr", "auc")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    folder_scoring.add_arguments(parser)
    add = parser.add_argument
    add("--fov", type=Path, help="folder of field-of-view masks; the main scores are inside them")
    add("--threshold", type=float, default=0.5, help="least foreground score (default: 0.5)")
    add("--num_classes", type=int, default=2, help="above 2, predictions are class indices")
    add("--ignore_255", action="store_true", help="in the truth, even if most masks have no 1")


def run(args: argparse.Namespace) -> None:
    binary = args.num_classes == 2
    if not binary and (args.invert or args.threshold != 0.5):
        raise UserError("--invert and --threshold apply to two classes only.")
    try:
        result = _score(args, LabelReader("masks", args.num_classes, args.ignore_255))
    except MarksIgnoredPixels:
        # Only now is it worth a look at the whole truth: the masks read so far may be misread.
        cases = find_cases(args.pred, args.gt, args.fov, args.subset)
        samples = [Sample(case.name, case.prediction, case.truth) for case in cases]
        result = _score(args, LabelReader().fitted_to(samples))
        print("note: the truth is read as 0 and 1, with 255 ignored.", file=sys.stderr)
    scores = result.scores
    rows = {
        "pooled in view" if args.fov else "pooled": scores,
        "mean over images": {key: scores.get(f"image_mean_{key}") for key in _KEYS},
    }
    if args.fov:
        rows["pooled, whole image"] = scores["whole_image"]
    rows |= {f"class {index}": values for index, values in scores.get("classes", {}).items()}
    print(f"{len(result.names)} images")
    print(format_scores(rows, [key for key in _KEYS if key in scores]))
    if binary and not result.counts[..., :2].any():
        print(
            f"note: no prediction reaches the threshold, {args.threshold:g}. If they are class "
            "indices, pass --num_classes; if they are faint, a lower --threshold.",
            file=sys.stderr,
        )


def _score(args: argparse.Namespace, reader: LabelReader) -> Result:
    scorer = MaskScorer(args.threshold, args.num_classes)
    binary = args.num_classes == 2
    return folder_scoring.score_folders(
        args,
        scorer,
        read_truth=reader.truth,
        to_mask=lambda scores: scorer.binarise(scores, args.threshold) if binary else scores,
        quality_name="F1",
        fov=args.fov,
        num_classes=args.num_classes,
    )
