"""Draw saved results and MATLAB's curve files of one set, without scoring again."""

import argparse

from ppseg_repro.cli.scoring_options import add_paper_arguments
from ppseg_repro.reports.curves import PLOT_FORMATS
from ppseg_repro.scoring.paper import write_plot


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    add_paper_arguments(parser, PLOT_FORMATS)
    kinds = "precision against recall (the default), or F against the threshold"
    parser.add_argument("--curve", choices=["pr", "f"], default="pr", help=kinds)


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    write_plot(args.results, args.output, args.curve, args.same_protocol, args.overwrite)
    print(f"Wrote {args.output}.")
