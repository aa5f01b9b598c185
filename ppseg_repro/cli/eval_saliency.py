"""Score saliency maps: F- and E-measures, MAE, S-measure, boundary scores and a PR curve."""

import argparse

from ppseg_repro.cli.scoring_options import (
    add_mask_folder_arguments,
    declaration,
    maps_from,
    output_from,
)
from ppseg_repro.metrics.saliency import MEAN_SCORES
from ppseg_repro.scoring.folders import score_saliency

_MEANINGS = {
    "max_f": "max F of the mean precision and recall: U2-Net, BASNet, DSS",
    "max_image_mean_f": "max of the mean F: CODToolbox, PySODMetrics, BiRefNet, InSPyReNet",
    **dict.fromkeys(("mean_f", "adaptive_f", "max_e", "mean_e", "adaptive_e"), ""),
    **dict.fromkeys((*MEAN_SCORES, "boundary_iou"), ""),
}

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
    print(f"{len(result.names)} images")
    for key, meaning in _MEANINGS.items():
        print(f"{key:17}{result.scores[key]:.4f}  {meaning}".rstrip())
