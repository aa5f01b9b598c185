"""The flags that the commands which read labels or save scores share."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ppseg_repro.errors import UserError
from ppseg_repro.io.yaml_files import parse_yaml, read_yaml
from ppseg_repro.reports.curves import PLOT_FORMATS
from ppseg_repro.scoring.cases import Maps
from ppseg_repro.scoring.output import Output


def add_switch(parser: argparse.ArgumentParser, name: str, yes: str, no: str) -> None:
    """`--name` and `--no_name`, with their help. With neither the value is None."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument(f"--{name}", action="store_true", default=None, help=yes)
    group.add_argument(f"--no_{name}", action="store_false", default=None, dest=name, help=no)


def add_classes_argument(parser: argparse.ArgumentParser) -> None:
    """`--classes`."""
    example = "'{background: 0, leaf: [1, 2], ignore: 255}'"
    parser.add_argument("--classes", help=f"what labels mean: {example}, or a file of that")


def declaration(text: str | None) -> Any:
    """The value of `--classes`: YAML, or the path of a file of it."""
    if text is None:
        return None
    if not text.lower().endswith((".yml", ".yaml", ".json")):
        return parse_yaml(text, "--classes")
    if not Path(text).is_file():
        raise UserError(f"{text} does not exist.")
    content = read_yaml(Path(text))
    return content.get("classes", content.get("labels", content))  # nnU-Net's are its `labels`.


def add_output_arguments(parser: argparse.ArgumentParser, save_dir_help: str) -> None:
    """`--save_dir`, and what goes into it."""
    add = parser.add_argument
    add("--save_dir", type=Path, help=save_dir_help)
    add("--overwrite", action="store_true", help="replace another model's or measure's scores")
    add(
        "--plot_format", nargs="*", choices=PLOT_FORMATS, default=["png"], help="empty for no plots"
    )
    add("--worst", type=int, default=5, help="pictures of the worst masks (default: %(default)s)")


def output_from(args: argparse.Namespace, **more: Any) -> Output | None:
    """What `add_output_arguments` asks for."""
    if args.save_dir is None:
        return None
    return Output(args.save_dir, args.worst, args.plot_format, overwrite=args.overwrite, **more)


def add_folder_arguments(
    parser: argparse.ArgumentParser, pred_help: str, gt_help: str, needs_pred: bool = True
) -> None:
    """The flags of every eval command."""
    add = parser.add_argument
    add("--pred", type=Path, required=needs_pred, help=pred_help)
    add("--gt", type=Path, required=True, help=gt_help)
    add_output_arguments(parser, "where to write metrics.json, tables and pictures")
    add("--subset", action="store_true", help="pass over truth that has no prediction")
    add("--workers", type=int, help="threads (default: one a core)")


def add_map_arguments(parser: argparse.ArgumentParser) -> None:
    """How maps and their truth are to be read."""
    add_classes_argument(parser)
    add_switch(parser, "invert", "the foreground is dark", "the maps only look so")
    add_switch(parser, "transpose", "rows and columns are swapped", "the maps only look so")


def add_mask_folder_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags of eval_masks and eval_saliency."""
    truth = "folder of true masks or LabelMe files, a COCO file, or a pattern: 'gt/*_1.png'"
    add_folder_arguments(parser, "folder of masks or probability maps", truth)
    add_map_arguments(parser)
    parser.add_argument("--resize", action="store_true", help="scale each map to its truth's size")
    parser.add_argument("--pred_classes", help="as --classes, for the predictions' values")


def add_paper_arguments(parser: argparse.ArgumentParser, formats: Sequence[str]) -> None:
    """The flags of table and plot."""
    add = parser.add_argument
    results = "result folders, folders of those, or *_bdry_thr.txt files; NAME=PATH names one"
    add("results", nargs="+", metavar="RESULT", help=results)
    add("--output", type=Path, required=True, help=f"a file that ends in .{', .'.join(formats)}")
    add("--overwrite", action="store_true", help="replace a file that this command did not write")
    add(
        "--same_protocol",
        action="store_true",
        help="the curve files are of the results' set and protocol",
    )


def maps_from(args: argparse.Namespace) -> Maps:
    """What `add_mask_folder_arguments` says of the predictions."""
    return Maps(
        args.invert, args.transpose, args.subset, args.resize, declaration(args.pred_classes)
    )
