"""Score edge maps as the BSDS500 MATLAB benchmark does: ODS, OIS and AP."""

import argparse
import sys
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

from tqdm import tqdm

from ppseg_repro.cli.switches import add_switch
from ppseg_repro.errors import UserError
from ppseg_repro.io.edge_truth import EDGE_TRUTH_SUFFIXES, read_edge_truth
from ppseg_repro.io.folders import list_files, refuse_saving_among, some_of
from ppseg_repro.io.pairing import Pair, image_key, match_files
from ppseg_repro.io.score_maps import (
    SCORE_MAP_SUFFIXES,
    are_binary_masks,
    check_same_size,
    read_score_map,
)
from ppseg_repro.metrics.base import Curve, Result
from ppseg_repro.metrics.edges.checks import looks_dark_on_white, looks_thinned, looks_transposed
from ppseg_repro.metrics.edges.matlab_files import CURVE_FILE
from ppseg_repro.metrics.edges.protocol import EdgeProtocol
from ppseg_repro.metrics.edges.scorer import EdgeScorer, MapAndTruth, save_edge_result
from ppseg_repro.reports.curves import read_matlab_curve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--pred", type=Path, required=True, help="folder of maps: images, .npy, .mat or ucm2")
    add("--gt", type=Path, required=True, help="folder of truth: BSDS .mat files or images")
    add("--save_dir", type=Path, help="where to write metrics.json, MATLAB's files and the plot")
    add_switch(parser, "nms", "thin the maps by NMS (the default)", "the maps are thin already")
    add_switch(parser, "invert", "edges are dark on white", "edges are bright (the default)")
    add_switch(parser, "transpose", "rows and columns are swapped", "they are not (the default)")
    add("--subset", action="store_true", help="pass over truth that has no map")
    add(
        "--max_dist",
        type=float,
        default=EdgeProtocol.max_dist,
        help="tolerance as a share of the diagonal (default: %(default)s; NYUD uses 0.011)",
    )
    add("--thresholds", type=int, default=EdgeProtocol.thresholds, help="(default: %(default)s)")
    add("--workers", type=int, help="threads (default: all cores)")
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
    scorer = EdgeScorer(args.nms is not False, args.max_dist, args.thresholds, args.workers)
    pairs = _pair_files(args.gt, args.pred, args.subset)
    label = pairs[0].second.absolute().parent.name
    overlays = _read_overlays(args.overlay, label)
    _prepare_save_dir(args, pairs[0])

    binary = are_binary_masks(pair.second for pair in pairs)
    for pair in tqdm(pairs, unit="map", disable=None, leave=False):
        scorer.add_lazily(pair.name, partial(_load, pair, args, scorer.protocol, binary))
    result = scorer.result()
    prediction = {"invert": bool(args.invert), "transpose": bool(args.transpose)}
    result = replace(result, protocol=result.protocol | {"prediction": prediction})

    print(_summary(result))
    if args.save_dir:
        save_edge_result(result, args.save_dir, label, overlays)
        print(f"Saved to {args.save_dir}")


def _pair_files(truth_folder: Path, map_folder: Path, subset: bool) -> list[Pair]:
    """Every truth with its map. As in MATLAB, the truth says which images make up the set."""
    truths = list_files(truth_folder, EDGE_TRUTH_SUFFIXES)
    maps = list_files(map_folder, SCORE_MAP_SUFFIXES)
    if subset:
        mapped = set(map(image_key, maps))
        common = {name: path for name, path in truths.items() if image_key(name) in mapped}
        if common:
            _note_unscored(truths.values(), common.values(), "truth files have no map")
            truths = common
    partners = match_files(truths, maps, allow_extra=True)
    _note_unscored(maps.values(), partners.values(), "maps have no truth")
    return [Pair(name, path, partners[name]) for name, path in truths.items()]


def _note_unscored(files: Collection[Path], scored: Collection[Path], cause: str) -> None:
    if names := sorted(path.name for path in set(files) - set(scored)):
        note = f"{len(names)} of the {len(files)} {cause} and are not scored: {some_of(names)}"
        print(f"note: {note}", file=sys.stderr)


def _load(
    pair: Pair, args: argparse.Namespace, protocol: EdgeProtocol, binary: bool
) -> MapAndTruth:
    _, truth_path, map_path = pair
    truth = read_edge_truth(truth_path)
    protocol.check_size(truth, truth_path)
    _, height, width = truth.shape

    edge_map = read_score_map(map_path, ones_are_white=binary)
    edge_map = edge_map.T if args.transpose else edge_map
    if edge_map.shape == (2 * height + 1, 2 * width + 1):
        edge_map = edge_map[2::2, 2::2]  # A ucm2 also holds the cracks between pixels.
    fix = "Leave out --transpose." if args.transpose else "Pass --transpose if all maps are."
    check_same_size(edge_map.shape, (height, width), map_path, truth_path, transposed_fix=fix)

    if args.invert is None and looks_dark_on_white(edge_map):
        raise UserError(
            f"{map_path} looks dark on white. Pass --invert if edges are dark in these maps, "
            "or --no_invert to score them as they are."
        )
    edge_map = 1 - edge_map if args.invert else edge_map
    if args.transpose is None and looks_transposed(edge_map, truth):
        raise UserError(
            f"{map_path} fits its truth far better with rows and columns swapped. Pass "
            "--transpose if these maps are transposed, or --no_transpose to score them as they are."
        )
    if args.nms is None and looks_thinned(edge_map):
        raise UserError(
            f"{map_path} looks already thinned, and a second NMS would change its score. "
            "Pass --no_nms if these maps are thin, or --nms to apply it all the same."
        )
    return edge_map, truth


def _read_overlays(paths: list[Path], own_label: str) -> dict[str, Curve]:
    """Each curve under its method's name, or under its path where that name is taken."""
    curves: dict[str, Curve] = {}
    for path in paths:
        file = path / CURVE_FILE if path.is_dir() else path
        method = file.stem.removesuffix("_bdry_thr")
        label = file.absolute().parent.name if file.name == CURVE_FILE else method
        curves[str(file) if label in (own_label, *curves) else label] = read_matlab_curve(file)
    return curves


def _prepare_save_dir(args: argparse.Namespace, pair: Pair) -> None:
    """Find out before scoring that the results could not, or must not, be written."""
    if args.save_dir is None:
        if args.overlay:
            raise UserError("--overlay needs --save_dir, where the plot is written.")
        return
    curves = (path / CURVE_FILE if path.is_dir() else path for path in args.overlay)
    replaced = (curve for curve in curves if curve.name == CURVE_FILE)
    refuse_saving_among([pair.first, pair.second, *replaced], args.save_dir)
    args.save_dir.mkdir(parents=True, exist_ok=True)


def _summary(result: Result) -> str:
    scores, protocol = result.scores, result.protocol
    return (
        f"ODS {scores['ods']:.4f}  OIS {scores['ois']:.4f}  AP {scores['ap']:.4f}  "
        f"R50 {scores['r50']:.4f}  (ODS at threshold {scores['ods_threshold']:.3f})\n"
        f"images: {len(result.names)}, NMS: {'on' if protocol['nms'] else 'off'}, "
        f"tolerance: {protocol['max_dist']:g}, thresholds: {protocol['thresholds']}"
    )
