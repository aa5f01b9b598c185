"""Score edge maps as the BSDS500 MATLAB benchmark does: ODS, OIS and AP."""

import argparse
from pathlib import Path

from ppseg_repro.cli.scoring_options import (
    add_folder_arguments,
    add_switch,
    declaration,
    output_from,
)
from ppseg_repro.errors import UserError
from ppseg_repro.metrics.base import Result
from ppseg_repro.metrics.edges.protocol import EdgeProtocol
from ppseg_repro.scoring.cases import Maps
from ppseg_repro.scoring.edges import score_edges
from ppseg_repro.scoring.matlab_files import read_overlays


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    add = parser.add_argument
    maps, truth = (
        "folder of maps: images, .npy, .mat or ucm2",
        "folder of BSDS .mat files or images",
    )
    add_folder_arguments(parser, maps, truth)
    add_switch(parser, "nms", "thin the maps by NMS (the default)", "the maps are thin already")
    add(
        "--max_dist",
        type=float,
        default=EdgeProtocol.max_dist,
        help="tolerance as a share of the diagonal (default: %(default)s; NYUD uses 0.011)",
    )
    add("--thresholds", type=int, default=EdgeProtocol.thresholds, help="(default: %(default)s)")
    add(
        "--overlay",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="CURVE",
        help="other results to plot: result folders or *_bdry_thr.txt files",
    )


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    if args.overlay and args.save_dir is None:
        raise UserError("--overlay needs --save_dir, where the plot is written.")
    label = (args.pred if args.pred.is_dir() else args.pred.parent).absolute().name
    overlays = read_overlays(args.overlay, label, args.save_dir) if args.overlay else {}
    result = score_edges(
        args.pred,
        args.gt,
        output_from(args, label=label, overlays=overlays),
        Maps(args.invert, args.transpose, args.subset),
        classes=declaration(args.classes),
        nms=args.nms,
        max_dist=args.max_dist,
        thresholds=args.thresholds,
        workers=args.workers,
    )
    print(_summary(result))
    if args.save_dir:
        print(f"Saved to {args.save_dir}")


def _summary(result: Result) -> str:
    scores, protocol = result.scores, result.protocol
    return (
        f"ODS {scores['ods']:.4f}  OIS {scores['ois']:.4f}  AP {scores['ap']:.4f}  "
        f"R50 {scores['r50']:.4f}  (ODS at threshold {scores['ods_threshold']:.3f})\n"
        f"images: {len(result.names)}, NMS: {'on' if protocol['nms'] else 'off'}, "
        f"tolerance: {protocol['max_dist']:g}, thresholds: {protocol['thresholds']}"
    )
