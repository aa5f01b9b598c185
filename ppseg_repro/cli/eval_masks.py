"""Score masks, probability maps or NIfTI volumes: F1, IoU, AUC, HD95, surface Dice and more."""

import argparse
from pathlib import Path

from ppseg_repro.cli.scoring_options import (
    add_mask_folder_arguments,
    declaration,
    maps_from,
    output_from,
)
from ppseg_repro.reports.tables import format_mask_scores
from ppseg_repro.scoring.folders import score_masks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    add_mask_folder_arguments(parser)
    add = parser.add_argument
    add("--fov", type=Path, help="folder of field-of-view masks; the main scores are inside them")
    add("--threshold", type=float, default=0.5, help="least foreground score (default: 0.5)")
    add("--num_classes", type=int, help="above 2, predictions and truth are class indices")
    add("--ignore_255", action="store_true", help="in the truth, even if most masks have no 1")
    add(
        "--spacing",
        type=float,
        nargs=2,
        metavar=("ROW", "COLUMN"),
        help="a pixel's size, for distances",
    )
    add("--tolerance", type=float, default=1.0, help="of surface Dice, in that unit (default: 1)")
    add("--no_distances", action="store_true", help="leave out HD95 and surface Dice")
    add("--cldice", action="store_true", help="add clDice, for thin structures")


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    result = score_masks(
        args.pred,
        args.gt,
        output_from(args),
        maps_from(args),
        classes=declaration(args.classes),
        num_classes=args.num_classes,
        ignore_255=args.ignore_255,
        fov=args.fov,
        threshold=args.threshold,
        workers=args.workers,
        distances=not args.no_distances,
        spacing=args.spacing,
        tolerance=args.tolerance,
        cldice=args.cldice,
    )
    print(f"{len(result.names)} images\n{format_mask_scores(result.scores)}")
