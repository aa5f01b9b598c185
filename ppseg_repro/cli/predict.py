"""Run a model on a photo or a folder of photos."""

import argparse
from pathlib import Path

from ppseg_repro.backend.startup import import_paddleseg
from ppseg_repro.cli.model_options import add_inference_arguments, inference_recipe
from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import list_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_inference_arguments(parser)
    add("--image_path", type=Path, required=True, help="a photo, or a folder of photos")
    add("--save_dir", type=Path, default=Path("output/result"), help="default: output/result")
    add(
        "--also",
        nargs="+",
        choices=["mask", "overlay", "cutout"],
        default=[],
        help="pictures to write in subfolders, besides the probability maps",
    )
    add("--threshold", type=_probability, help="for masks (default: recorded with the weights)")
    add("--bit_depth", type=int, choices=[8, 16], default=8, help="of the probability maps")


def _probability(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1")
    return float(text)


def run(args: argparse.Namespace) -> None:
    photos = list_files(args.image_path)

    import_paddleseg()
    from ppseg_repro.backend.device import select_device
    from ppseg_repro.inference.prediction import predict_files

    recipe = inference_recipe(args)
    device = select_device(args.device, args.stock_kernels, args.threads)
    predictor = recipe.predictor(device, args.model_path)
    predictor.threshold = args.threshold or predictor.threshold
    print(f"Predicting on {device}.")
    failures = predict_files(predictor, photos, args.save_dir, args.also, args.bit_depth)
    print(f"Wrote {len(photos) - len(failures)} of {len(photos)} maps to {args.save_dir}.")
    if failures:
        raise UserError("\n".join([f"{len(failures)} of the photos failed:", *failures]))
