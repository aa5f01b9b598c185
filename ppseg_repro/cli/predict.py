"""Run a model on a photo or a folder of photos."""

import argparse
from pathlib import Path

from ppseg_repro.cli.model_options import add_inference_arguments, device_from, trained_from
from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import EXTRA_PICTURES, list_photos
from ppseg_repro.io.photos import check_white_level


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    add = parser.add_argument
    add_inference_arguments(parser)
    add("--image_path", type=Path, required=True, help="a photo, or a folder with its subfolders")
    add("--save_dir", type=Path, default=Path("output/result"), help="default: output/result")
    add(
        "--also",
        nargs="+",
        choices=EXTRA_PICTURES,
        default=[],
        help="pictures to write in subfolders, besides the probability maps",
    )
    add("--threshold", type=_probability, help="for masks (default: recorded with the weights)")
    add("--white_level", type=int, help="the value of white in 16-bit photos, such as 4095")
    add("--bit_depth", type=int, choices=[8, 16], default=8, help="of the probability maps")


def _probability(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1")
    return float(text)


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    photos, trained = list_photos(args.image_path, args.save_dir), trained_from(args)
    from ppseg_repro.inference.pictures import PictureWriter
    from ppseg_repro.inference.prediction import FolderRun
    from ppseg_repro.inference.predictor import Predictor

    predictor = Predictor.of(trained, device_from(args))
    predictor.threshold = args.threshold or predictor.threshold
    predictor.white_level = check_white_level(args.white_level) or predictor.white_level
    print(f"Predicting on {predictor.device}.")
    writer = PictureWriter(args.save_dir, args.also, args.bit_depth)
    failures = FolderRun(predictor, photos, writer).run()
    print(f"Wrote {len(photos) - len(failures)} of {len(photos)} maps to {args.save_dir}.")
    if failures:
        raise UserError("\n".join([f"{len(failures)} of the photos failed:", *failures]))
