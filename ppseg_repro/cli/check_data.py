"""Look for faults in a data set: pairing, sizes, label values, balance, inversion, duplicates."""

import argparse
from pathlib import Path

from ppseg_repro.cli.process import prepare_for_paddle
from ppseg_repro.cli.scoring_options import add_classes_argument, declaration
from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import holds_scans
from ppseg_repro.io.labels import TASKS, LabelReader
from ppseg_repro.io.list_files import read_list_file
from ppseg_repro.scoring.data_check import (
    Report,
    check_splits,
    paired_despite_faults,
    scan_splits,
    splits_of,
)
from ppseg_repro.scoring.data_report import save_report, summary

_FINDINGS_PRINTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    add, source = parser.add_argument, parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--images", nargs="+", metavar="DIR", help="one folder for each split")
    source.add_argument("--lists", nargs="+", type=Path, metavar="FILE", help="PaddleSeg's lists")
    source.add_argument("-c", "--config", help="check this config's data sets (needs Paddle)")
    add("--masks", nargs="+", default=[], metavar="DIR", help="as many as --images; or COCO files")
    add("--dataset_root", help="where listed paths start (default: by the list)")
    add("--separator", default=" ", help="between the two names of a listed pair")
    add_classes_argument(parser)
    add("--num_classes", type=int, help="background included (default: 2)")
    add("--ignore_255", action="store_true", help="even if most masks have no 1")
    add("--white_level", type=int, help="the value of white in 16-bit photos, such as 4095")
    add("--task", choices=TASKS, default="masks", help="how labels are read")
    add("--save_dir", type=Path, default=Path("output/check_data"))


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    if len(args.masks) != len(args.images or []):
        raise UserError("Give one --masks folder for each --images folder.")
    report = Report()
    if args.config:
        prepare_for_paddle()  # Only a config needs it.
        from ppseg_repro.recipes.data_checks import splits_to_check
        from ppseg_repro.recipes.recipe import Recipe

        splits = splits_to_check(Recipe(args.config), report)
    elif args.images and holds_scans(args.images[0]):
        folders = list(zip(args.images, args.masks, strict=True))
        splits = scan_splits(folders, declaration(args.classes), args.num_classes, report)
    else:
        named = [
            (str(path), read_list_file(path, args.dataset_root or path.parent, args.separator))
            for path in args.lists or ()
        ] + [
            (images, paired_despite_faults(images, masks, report))
            for images, masks in zip(args.images or (), args.masks, strict=True)
        ]
        reader = LabelReader(
            args.task, args.num_classes, declaration(args.classes), args.ignore_255
        )
        splits = splits_of(named, reader, args.white_level, report)
    check_splits(splits, report)
    save_report(report, args.save_dir)
    print(summary(report, _FINDINGS_PRINTED).encode(errors="backslashreplace").decode())
    print(f"The whole report and a contact sheet are in {args.save_dir}")
    if report.faults:
        raise UserError(f"faults found: {len(report.faults)}")
