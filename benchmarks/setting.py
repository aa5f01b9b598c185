"""Describes the hardware and software on which a measurement is taken."""

import datetime
import os
import platform
import re
import subprocess
from pathlib import Path

from benchmarks.bench import ROOT, Bench
from benchmarks.versions import versions


def describe(bench: Bench) -> dict[str, str]:
    memory_gib = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    hardware = f"{_processor()}, {bench.threads} threads, {memory_gib:.0f} GiB"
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


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", text, flags=re.MULTILINE))
    if "model name" not in fields:
        return platform.machine()
    vectors = "AVX-512" if "avx512f" in text else "AVX2" if "avx2" in text else "no AVX2"
    return f"{fields['model name']} (family {fields.get('cpu family')}, {vectors})"


def _output(*command: str) -> str:
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    return process.stdout.partition("\n")[0] or "unknown"
