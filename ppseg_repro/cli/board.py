"""Show runs in VisualDL, on this machine only and without its telemetry."""

import argparse
import sys
from pathlib import Path

from ppseg_repro.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    parser.add_argument("--logdir", type=Path, default=Path("output"), help="default: output")
    parser.add_argument("--port", type=int, default=8040, help="default: 8040")


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    if not args.logdir.is_dir():
        raise UserError(f"{args.logdir} does not exist. Name a folder of runs with --logdir.")
    from visualdl.server.app import main

    place = [f"--logdir={args.logdir}", "--host=127.0.0.1", f"--port={args.port}"]
    sys.argv[1:] = [*place, "--disable-telemetry"]
    main()
