"""Score a model on its config's test set, or on its validation set."""

import argparse
from pathlib import Path

from ppseg_repro.cli.model_options import add_inference_arguments, device_from, trained_from
from ppseg_repro.cli.scoring_options import add_output_arguments
from ppseg_repro.reports.tables import format_mask_scores
from ppseg_repro.scoring.output import Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    add_inference_arguments(parser, precision="fp32")
    parser.add_argument(
        "--split",
        choices=["test", "val"],
        help="test_dataset or val_dataset (default: test_dataset, if the config has one)",
    )
    add_output_arguments(parser, "default: output/<config name>/<split>")


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    trained, device = trained_from(args), device_from(args)
    from ppseg_repro.inference.evaluation import describe, score_model

    split = args.split or ("test" if trained.recipe.has("test") else "val")
    folder = args.save_dir or Path("output") / trained.recipe.name / split
    output = Output(folder, args.worst, args.plot_format, overwrite=args.overwrite)
    print(f"Scoring the {split} set on {device}.")
    result = score_model(trained, device, split, output)
    for note in result.protocol["prediction"]["notes"]:
        print(note)
    if result.metric in ("MaskScorer", "VolumeScorer"):
        print(format_mask_scores(result.scores))
    print(f"{len(result.names)} images: {describe(result)}\nWrote {folder / 'metrics.json'}.")
