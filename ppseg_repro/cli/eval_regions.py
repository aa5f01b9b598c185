"""Score segmentations as the BSDS500 MATLAB benchmark does: covering, PRI and VI."""

import argparse

from ppseg_repro.cli.scoring_options import add_folder_arguments, output_from
from ppseg_repro.reports.tables import format_scores
from ppseg_repro.scoring.regions import score_regions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    maps = "folder of ucm2 files, segs files or label images"
    add_folder_arguments(parser, maps, "folder of BSDS .mat files or label images")
    parser.add_argument("--thresholds", type=int, default=99, help="for a ucm2 (default: 99)")


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    result = score_regions(
        args.pred,
        args.gt,
        output_from(args),
        thresholds=args.thresholds,
        subset=args.subset,
        workers=args.workers,
    )
    rows = {
        label: {
            key.removeprefix(f"{name}_"): value
            for key, value in result.scores.items()
            if key.startswith(name)
        }
        for label, name in (("covering", "covering"), ("PRI", "pri"), ("VI", "vi"))
    }
    print(
        f"{len(result.names)} images, {result.protocol['thresholds']} {result.protocol['levels']}"
    )
    print(format_scores(rows, ["ods", "ois", "best", "threshold"]))
