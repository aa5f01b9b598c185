"""Test the claim that A is better than B, with a paired bootstrap over their images."""

import argparse
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import write_json
from ppseg_repro.io.ownership import holding, refuse_foreign
from ppseg_repro.metrics.registry import SCORERS
from ppseg_repro.reports.bootstrap import CONFIDENCE, RESAMPLES, Comparison, compare_results
from ppseg_repro.scoring.results import load_result

FORMAT_VERSION = 1
_RESAMPLE_LIMITS = (200, 100_000)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
    add = parser.add_argument
    add("folders", nargs="*", type=Path, metavar="A B", help="two --save_dir of val or eval_*")
    for side in "ab":
        add(f"--{side}", nargs="+", type=Path, metavar="DIR", help="instead, one folder a seed")
    add("--key", help="the score to compare (default: ods, covering_ods, f1 or max_f)")
    add("--resamples", type=int, default=RESAMPLES, help="default: %(default)s")
    add("--save_dir", type=Path, help="where to write comparison.json")


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    a, b = _sides(args)
    if not _RESAMPLE_LIMITS[0] <= args.resamples <= _RESAMPLE_LIMITS[1]:
        raise UserError("--resamples must be from {} to {}.".format(*_RESAMPLE_LIMITS))
    results = [[load_result(folder) for folder in side] for side in (a, b)]
    if results[0][0].metric not in SCORERS:
        import ppseg_repro.components  # noqa: F401  A scorer of the user's is registered with them.
    comparison = compare_results(
        results[0],
        results[1],
        args.key,
        args.resamples,
        labels=[str(folder) for folder in (*a, *b)],
    )
    print(_describe(comparison, a, b))
    if args.save_dir is not None:
        method = {"confidence": CONFIDENCE, "resamples": args.resamples}
        record = {"format_version": FORMAT_VERSION, "a": a, "b": b} | asdict(comparison) | method
        path = args.save_dir / "comparison.json"
        refuse_foreign([path], holding('"seed_interval":'), "compare")
        write_json(path, record)


def _sides(args: argparse.Namespace) -> tuple[list[Path], list[Path]]:
    if len(args.folders) == 2 and not (args.a or args.b):
        return args.folders[:1], args.folders[1:]
    if args.folders or not (args.a and args.b):
        raise UserError("Give two result folders, or one a seed as --a A1 A2 --b B1 B2.")
    for side in (args.a, args.b):
        if len({folder.resolve() for folder in side}) < len(side):
            raise UserError("A folder is listed twice on one side, which would hide the spread.")
    return args.a, args.b


def _describe(comparison: Comparison, a: list[Path], b: list[Path]) -> str:
    lines = [
        f"{comparison.key} on {comparison.images} images",
        _describe_side("A", a, comparison.a_scores, comparison.a_spread),
        _describe_side("B", b, comparison.b_scores, comparison.b_spread),
        f"A - B  {comparison.difference:+.4f}",
    ]
    for over, interval in (("images", comparison.interval), ("seeds", comparison.seed_interval)):
        if interval is not None:
            low, high = interval
            lines.append(f"  {CONFIDENCE:.0%} interval over {over}: {low:+.4f} to {high:+.4f}")
    lines.append(f"A is better than B: {comparison.verdict} ({comparison.reason})")
    return "\n".join(lines)


def _describe_side(
    side: str, folders: list[Path], scores: tuple[float, ...], spread: float | None
) -> str:
    if spread is None:
        return f"{side}       {scores[0]:.4f}  {folders[0]}"
    runs = "".join(
        f"\n        {score:.4f}  {folder}" for score, folder in zip(scores, folders, strict=True)
    )
    return f"{side}       {fmean(scores):.4f}  mean, standard deviation {spread:.4f}, of:{runs}"
