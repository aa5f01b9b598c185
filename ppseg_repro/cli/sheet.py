"""Show photos, their truth and each method's maps side by side."""

import argparse
from pathlib import Path

from ppseg_repro.errors import UserError
from ppseg_repro.scoring.entries import split_name
from ppseg_repro.scoring.sheet import write_sheet


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    add = parser.add_argument
    add("--photos", type=Path, required=True, help="folder of photos")
    add("--gt", type=Path, required=True, help="folder of masks or BSDS .mat files")
    add("--pred", nargs="+", required=True, metavar="[NAME=]DIR", help="each method's maps")
    add("--images", nargs="+", default=[], help="default: where the first two methods differ most")
    add("--rows", type=int, default=5, help="how many of those (default: 5)")
    add("--output", type=Path, required=True, help="a .png or .jpg file")
    add("--overwrite", action="store_true", help="replace a file that this command did not write")


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    methods = {name or str(path): path for name, path in map(split_name, args.pred)}
    if len(methods) < len(args.pred):
        raise UserError("Two of --pred have one name.")
    names = write_sheet(
        args.photos, args.gt, methods, args.output, args.images, args.rows, args.overwrite
    )
    print(f"Wrote {args.output}: {', '.join(names)}.")
