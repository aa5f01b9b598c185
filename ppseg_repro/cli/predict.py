"""Run a model on a photo or a NIfTI scan, or on a folder of them."""

import argparse
from pathlib import Path

from ppseg_repro.cli.model_options import add_inference_arguments, device_from, trained_from
from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import EXTRA_PICTURES, holds_scans, list_photos
from ppseg_repro.io.photos import check_white_level


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    add = parser.add_argument
    add("model", nargs="?", help="short for --model_path: a task such as edges, or any model")
    add("photos", nargs="?", type=Path, help="short for --image_path")
    add_inference_arguments(parser)
    add("--image_path", type=Path, help="a photo, or a folder with its subfolders")
    add("--save_dir", type=Path, default=Path("output/result"), help="default: output/result")
    add(
        "--also",
        nargs="+",
        choices=EXTRA_PICTURES,
        default=[],
        help="pictures to write in subfolders, besides the probability maps",
    )
    add("--background", type=_colour, help="a plain one for cut-outs, such as white or #00b140")
    add("--threshold", type=_probability, help="for masks (default: recorded with the weights)")
    add("--white_level", type=int, help="the value of white in 16-bit photos, such as 4095")
    add("--bit_depth", type=int, choices=[8, 16], default=8, help="of the probability maps")


def _probability(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1")
    return float(text)


def _colour(text: str) -> tuple[int, ...]:
    from PIL import ImageColor

    try:
        return ImageColor.getrgb(text)[:3]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not a colour such as white or #00b140"
        ) from None


def _read_short_form(args: argparse.Namespace) -> None:
    """`predict MODEL PHOTOS`, of which either may be given by its flag."""
    given = [each for each in (args.model, args.photos) if each is not None]
    if given and not args.image_path:
        args.image_path = Path(given.pop())
    if given and not args.model_path:
        args.model_path = given.pop()
    if given or not (args.image_path and (args.model_path or args.config)):
        raise UserError("Name one model and one photo or folder, as in: predict edges photo.jpg")


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    _read_short_form(args)
    has_scans = holds_scans(args.image_path)
    photos = {} if has_scans else list_photos(args.image_path, args.save_dir)
    trained = trained_from(args)
    from ppseg_repro.inference.pictures import PictureWriter
    from ppseg_repro.inference.prediction import FolderRun
    from ppseg_repro.inference.predictor import Predictor
    from ppseg_repro.inference.scan_files import list_scans, predict_scans

    predictor = Predictor.of(trained, device_from(args))
    predictor.threshold = args.threshold or predictor.threshold
    predictor.white_level = check_white_level(args.white_level) or predictor.white_level
    print(f"Predicting on {predictor.device}.")
    extras = {*args.also, *["cutout"] * bool(args.background)}
    if predictor.scans:
        photos = list_scans(args.image_path, args.save_dir, len(predictor.scans.windows))
        failures = predict_scans(predictor, photos, args.save_dir, extras)
    else:
        photos = photos or list_photos(args.image_path, args.save_dir)
        writer = PictureWriter(args.save_dir, extras, args.bit_depth, args.background)
        failures = FolderRun(predictor, photos, writer).run()
    print(f"Wrote {len(photos) - len(failures)} of {len(photos)} maps to {args.save_dir}.")
    if failures:
        kind = "scans" if predictor.scans else "photos"
        raise UserError("\n".join([f"{len(failures)} of the {kind} failed:", *failures]))
