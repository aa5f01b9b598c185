"""Score edge maps as the BSDS500 MATLAB benchmark does: ODS, OIS and AP."""

import argparse
from pathlib import Path

from ppseg_repro.cli.scoring_options import (
    add_folder_arguments,
    add_map_arguments,
    add_switch,
    declaration,
    output_from,
)
from ppseg_repro.errors import UserError
from ppseg_repro.metrics.base import Result
from ppseg_repro.metrics.edges.protocol import PROTOCOLS, SETTINGS
from ppseg_repro.scoring.cases import Maps
from ppseg_repro.scoring.edges import score_annotators, score_edges
from ppseg_repro.scoring.entries import Overlays


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    add = parser.add_argument
    maps = "folder of maps: images, .npy, .mat, ucm2 or segs"
    add_folder_arguments(parser, maps, "folder of BSDS .mat files or images", needs_pred=False)
    add_map_arguments(parser)
    add("--protocol", choices=PROTOCOLS, help="published settings (default: bsds; nyud for NYUD)")
    add_switch(parser, "nms", "thin the maps by NMS", "the maps have been through NMS already")
    add_switch(parser, "nms_smoothing", "smooth each map before NMS", "do not")
    add("--nms_radius", type=int, help="how far NMS looks across an edge")
    add("--nms_border", type=int, help="the depth of the frame that NMS fades")
    add("--nms_margin", type=float, help="how much stronger a neighbour may be, such as 1.01")
    add_switch(
        parser, "thinning", "thin each cut to lines of one pixel", "match the cuts as they are"
    )
    add("--max_dist", type=float, help="tolerance as a share of the diagonal, such as 0.0075")
    add("--thresholds", type=int, help="default: 99")
    add("--human", action="store_true", help="instead of --pred, score the annotators")
    add(
        "--best_of",
        type=Path,
        nargs="+",
        default=[],
        metavar="DIR",
        help="more maps, of which the truth picks the best",
    )
    add(
        "--overlay",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="CURVE",
        help="other results to plot: result folders or *_bdry_thr.txt files",
    )
    add("--same_protocol", action="store_true", help="the curve files are of this set and protocol")


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    if args.human == bool(args.pred) or (args.human and (args.best_of or args.overlay)):
        raise UserError("Give either --pred, or --human with no maps and no --overlay.")
    if args.overlay and args.save_dir is None:
        raise UserError("--overlay needs --save_dir, where the plot is written.")
    settings = {key: vars(args)[key] for key in (*SETTINGS, "protocol", "workers")}
    if args.human:
        result = score_annotators(args.gt, output_from(args), **settings)
    else:
        label = (args.pred if args.pred.is_dir() else args.pred.parent).absolute().name
        overlays = Overlays(args.overlay, label, args.save_dir, args.same_protocol)
        result = score_edges(
            args.pred,
            args.gt,
            output_from(args, label=label, overlays=overlays.curves, accepts=overlays.check),
            Maps(args.invert, args.transpose, args.subset),
            classes=declaration(args.classes),
            best_of=args.best_of,
            **settings,
        )
    print(_summary(result))
    if args.save_dir:
        print(f"Saved to {args.save_dir}")


def _summary(result: Result) -> str:
    scores, protocol = result.scores, result.protocol
    if protocol.get("human"):
        line = "Human ODS {ods:.4f}  recall {ods_recall:.4f}  precision {ods_precision:.4f}"
    else:
        crispness = "crispness {crispness:.4f}  " * ("crispness" in scores)
        line = "ODS {ods:.4f}  OIS {ois:.4f}  AP {ap:.4f}  R50 {r50:.4f}  " + crispness
        line += "(ODS at threshold {ods_threshold:.3f})"
    lines = [
        line.format(**scores),
        f"protocol: {protocol['name']}; images: {len(result.names)}, "
        f"NMS: {'on' if protocol['nms'] else 'off'}, "
        f"thinning: {'on' if protocol['thinning'] else 'off'}, "
        f"tolerance: {protocol['max_dist']:g}, thresholds: {protocol['thresholds']}",
    ]
    if "best_of" in protocol:
        lines.append("The truth picked among the maps, so these scores are above any one map's.")
    elif "crispness" in scores and protocol["thinning"] and not protocol["nms"]:
        lines.append("Each cut was still thinned. For papers' CEval, pass --protocol ceval.")
    return "\n".join(lines)
