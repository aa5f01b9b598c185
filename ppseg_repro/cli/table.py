"""Write saved results as a table of methods by sets: Markdown, LaTeX or CSV."""

import argparse

from ppseg_repro.cli.scoring_options import add_paper_arguments
from ppseg_repro.reports.score_table import TABLE_FORMATS
from ppseg_repro.scoring.paper import write_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    add_paper_arguments(parser, TABLE_FORMATS)
    parser.add_argument(
        "--keys", nargs="+", default=[], help="scores of metrics.json (default: the usual)"
    )
    parser.add_argument("--digits", type=int, default=3, help="decimals (default: 3; CSV has 6)")


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    table = write_table(
        args.results, args.output, args.keys, args.digits, args.same_protocol, args.overwrite
    )
    print(*table.notes, f"Wrote {args.output}.", sep="\n")
