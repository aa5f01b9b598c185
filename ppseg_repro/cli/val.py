"""Score a model on its config's test set, or on its validation set."""

import argparse
from pathlib import Path

from ppseg_repro.backend.startup import import_paddleseg
from ppseg_repro.cli.model_options import add_inference_arguments, inference_recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inference_arguments(parser)
    parser.add_argument(
        "--split",
        choices=["test", "val"],
        help="test_dataset or val_dataset (default: test_dataset, if the config has one)",
    )
    parser.add_argument("--save_dir", type=Path, help="default: output/<config name>/<split>")


def run(args: argparse.Namespace) -> None:
    import_paddleseg()
    from ppseg_repro.backend.device import select_device
    from ppseg_repro.inference.evaluation import describe, score_model

    recipe = inference_recipe(args)
    split = args.split or ("test" if "test_dataset" in recipe.settings else "val")
    save_dir = args.save_dir or Path("output") / recipe.name / split
    device = select_device(args.device, args.stock_kernels, args.threads)
    print(f"Scoring the {split} set on {device}.")
    result = score_model(recipe, device, args.model_path, split, save_dir)
    for note in result.protocol["prediction"]["notes"]:
        print(note)
    print(f"{len(result.names)} images: {describe(result)}\nWrote {save_dir / 'metrics.json'}.")
