"""Score saliency maps: max F, MAE, weighted F, S-measure, relaxed boundary F and a PR curve."""

import argparse

from ppseg_repro.cli.scoring_options import (
    add_mask_folder_arguments,
    declaration,
    maps_from,
    output_from,
)
from ppseg_repro.metrics.saliency import MEAN_SCORES
from ppseg_repro.reports.tables import format_scores
from ppseg_repro.scoring.folders import score_saliency

add_arguments = add_mask_folder_arguments


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    result = score_saliency(
        args.pred,
        args.gt,
        output_from(args),
        maps_from(args),
        classes=declaration(args.classes),
        workers=args.workers,
    )
    print(format_scores({f"{len(result.names)} images": result.scores}, ["max_f", *MEAN_SCORES]))
