"""Measure each fast path beside its peer, store the figures, and write docs/performance.md."""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import page, peer_environment, setting, store
from benchmarks.bench import ROOT, Bench, Row
from benchmarks.catalogue import ROWS, select
from benchmarks.records import Line
from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import write_text
from ppseg_repro.runtime import usable_cores


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="rows and their cases:\n"
        + "\n".join(f"  {name}: {' '.join(row.cases)}" for name, row in ROWS.items()),
    )
    add = parser.add_argument
    add("cases", nargs="*", help="ROW or ROW/CASE, with wildcards (default: all)")
    add("--device", choices=["cpu", "gpu"], help="default: the GPU if Paddle sees one")
    add(
        "--threads",
        type=int,
        default=usable_cores(),
        help="for us and the peers (default: all cores)",
    )
    add("--peers", type=Path, default=peer_environment.DEFAULT, help="an existing environment")
    add("--edge_sample", type=int, default=8, help="how many maps pyEdgeEval scores")
    add("--time_limit", type=float, default=1800, help="seconds for one process (default: 1800)")
    add("--no_save", action="store_true", help="only print the figures")
    add("--smoke", action="store_true", help="see that the cases run, on tiny jobs; saves nothing")
    add("--page_only", action="store_true", help="write the page from the stored figures")
    add("--measurements", type=Path, default=ROOT / "benchmarks" / "measurements.json")
    add("--page", type=Path, default=ROOT / "docs" / "performance.md")
    return parser.parse_args()


def _has_gpu() -> bool:
    code = "import paddle; raise SystemExit(not paddle.device.cuda.device_count())"
    return subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def measure(bench: Bench, row: Row, case: str, first_of_row: bool) -> list[Line]:
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        bench = replace(bench, scratch=Path(scratch))
        if first_of_row and row.warm_up:
            row.warm_up(bench)
        lines = row.cases[case](bench)
    print(f"{page.tables(lines)}\n\n({time.perf_counter() - start:.0f} s)", flush=True)
    print(*page.shortfalls(lines), sep="\n")
    return lines


def passes_cuda_tests() -> bool:
    """A GPU's figures count only if its results are right."""
    command = [sys.executable, "-m", "pytest", "-m", "cuda"]
    return subprocess.run(command, cwd=ROOT).returncode == 0


def run(args: argparse.Namespace) -> list[str]:
    """Measure the chosen cases, saving after each. Returns those that failed or disagreed."""
    measurements = store.load(args.measurements)
    if args.page_only:
        write_text(args.page, page.render(ROWS, measurements))
        return []
    args.device = args.device or ("gpu" if _has_gpu() else "cpu")
    cases = select(args.cases, args.device)
    bench = Bench(
        args.device,
        args.threads,
        args.smoke,
        args.edge_sample,
        args.peers,
        Path(),
        args.time_limit,
    )
    conditions = setting.describe(bench)
    failed = []
    if args.device == "gpu" and not passes_cuda_tests():
        failed.append("the CUDA tests")
    for index, (row, case) in enumerate(cases):
        print(f"\n=== {row}/{case}", flush=True)
        try:
            lines = measure(bench, ROWS[row], case, index == 0 or cases[index - 1][0] != row)
        except UserError as error:
            print(f"error: {error}", file=sys.stderr)
            failed.append(f"{row}/{case}")
            continue
        if not all(line.agrees for line in lines):
            failed.append(f"{row}/{case}")
        if not (args.no_save or args.smoke):
            measurements[store.key(args.device, row, case)] = store.Entry(conditions, lines)
            store.save(args.measurements, measurements)
            write_text(args.page, page.render(ROWS, measurements))
    return failed


if __name__ == "__main__":
    try:
        if failures := run(parse_arguments()):
            raise UserError(f"these failed or disagree with their peer: {' '.join(failures)}")
    except UserError as error:
        raise SystemExit(f"error: {error}") from None
