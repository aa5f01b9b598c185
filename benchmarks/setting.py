"""Describes the hardware and software on which a measurement is taken."""

import datetime
import os
import platform
import subprocess

from benchmarks.bench import ROOT, Bench
from benchmarks.versions import versions
from ppseg_repro.runtime import processor_name


def describe(bench: Bench) -> dict[str, str]:
    memory_gib = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    hardware = f"{processor_name()}, {bench.threads} threads, {memory_gib:.0f} GiB"
    if bench.device == "gpu":
        hardware += ", " + _output("nvidia-smi", "--query-gpu=name", "--format=csv,noheader")
    ours = versions("paddlepaddle", "paddlepaddle-gpu", "numba", "numpy")
    return {
        "Hardware": hardware,
        "Software": f"Python {platform.python_version()}, {ours}",
        "Peers": bench.peer("list_versions").output,
        "Commit": _output("git", "describe", "--always"),
        "Date": datetime.date.today().isoformat(),
    }


def _output(*command: str) -> str:
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    return process.stdout.partition("\n")[0] or "unknown"
