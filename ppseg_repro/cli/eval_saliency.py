"""Score saliency maps: max F, MAE, weighted F, S-measure, relaxed boundary F and a PR curve."""

import argparse
import atexit
import gc

from ppseg_repro.cli import folder_scoring
from ppseg_repro.io.masks import read_salient_mask
from ppseg_repro.metrics.saliency import MEAN_SCORES, SaliencyScorer, salient_pixels
from ppseg_repro.reports.tables import format_scores

add_arguments = folder_scoring.add_arguments


def run(args: argparse.Namespace) -> None:
    atexit.register(gc.freeze)  # Collecting Numba's objects at exit takes a tenth of a whole run.
    result = folder_scoring.score_folders(
        args, SaliencyScorer(), read_salient_mask, salient_pixels, quality_name="S-measure"
    )
    print(format_scores({f"{len(result.names)} images": result.scores}, ["max_f", *MEAN_SCORES]))
