"""Score many methods on many sets, as a suite file names them. What is already scored is kept."""

import argparse
from pathlib import Path

from ppseg_repro.errors import UserError
from ppseg_repro.metrics.registry import scorer_class
from ppseg_repro.scoring.suite import score_suite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    add = parser.add_argument
    add("suite", type=Path, help="a YAML file of a task, sets and methods")
    add("--save_dir", type=Path, required=True, help="gets a folder <method>/<set> for each result")
    add("--workers", type=int, help="threads (default: one a core)")


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    failures, results = [], 0
    for job, state, result, error in score_suite(args.suite, args.save_dir, args.workers):
        line = f"{job.method} on {job.dataset}: {state}"
        if result:
            key, results = scorer_class(result.metric).key, results + 1
            line += f", {key} {result.scores[key]:.4f}"
            line += f", protocol {result.protocol['name']}" if "name" in result.protocol else ""
        print(line + f" at {job.settings['pred']}" * (state == "no maps"), flush=True)
        failures += [f"{job.method} on {job.dataset}: {error}"] * bool(error)
    if failures:
        raise UserError("\n".join([f"{len(failures)} of the jobs failed:", *failures]))
    if not results:
        raise UserError(f"None of the maps that {args.suite} names exist.")
