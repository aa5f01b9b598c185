"""Write a trained model for Paddle Inference and as ONNX, for raw RGB images of any size."""

import argparse
from pathlib import Path

from ppseg_repro.cli.model_options import add_weights_arguments, trained_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    add_weights_arguments(parser)
    parser.add_argument("--save_dir", type=Path, help="default: output/<config name>/export")
    parser.add_argument(
        "--format",
        nargs="+",
        choices=["paddle", "onnx"],
        help="default: both, or only paddle where ONNX cannot be written",
    )
    parser.add_argument(
        "--output_op",
        choices=["softmax", "argmax"],
        default="softmax",
        help="probabilities (the default) or class indices",
    )


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    trained = trained_from(args)
    from ppseg_repro.backend.internals import onnx_obstacle
    from ppseg_repro.inference.export import export_model

    save_dir = args.save_dir or Path("output") / trained.recipe.name / "export"
    formats = args.format or ["paddle", "onnx"]
    if args.format is None and (obstacle := onnx_obstacle()):
        print(f"Leaving ONNX out. {obstacle}")
        formats = ["paddle"]
    for file in export_model(trained, save_dir, formats, args.output_op):
        print(f"Wrote {file}")
