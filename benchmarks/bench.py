"""Runs our commands and the peers under the same conditions."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.peer_environment import peer_python
from benchmarks.records import Cost, Line
from benchmarks.stopwatch import OVERDUE
from ppseg_repro.errors import UserError

ROOT = Path(__file__).resolve().parent.parent
_STOPWATCH = ROOT / "benchmarks" / "stopwatch.py"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
# Otherwise every process on both sides could spend its start compiling Python.
_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}
KEEPING_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
"""Our commands set glibc so. It saves a peer the same page faults."""
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+sse4.1,+sse4.2,+popcnt",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
"""Holds both sides to what most laptops have."""


class Run(NamedTuple):
    cost: Cost
    """Of the whole process, start-up included."""
    output: str
    """Standard output; standard error for a refusal."""

    @property
    def report(self) -> dict[str, Any]:
        """The JSON that a worker or a peer printed last."""
        return json.loads(self.output.splitlines()[-1])


@dataclass(frozen=True)
class Bench:
    device: str
    threads: int
    smoke: bool
    """Shrink every job, to see that it runs."""
    edge_sample: int
    peers: Path
    scratch: Path
    time_limit: float
    """For one process, in seconds."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """For every process, on both sides."""

    def folder(self) -> Path:
        """A new empty folder, which lasts until the case is done."""
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def tool(self, name: str, *arguments: object, **options: Any) -> Run:
        return self._run([sys.executable, ROOT / "tools" / f"{name}.py", *arguments], **options)

    def scores(self, name: str, *arguments: object, **options: Any) -> tuple[Cost, dict[str, Any]]:
        """Run a scoring tool and read its metrics.json."""
        results = self.folder()
        run = self.tool(name, *arguments, "--save_dir", results, **options)
        return run.cost, json.loads((results / "metrics.json").read_text(encoding="utf-8"))

    def worker(self, name: str, **job: Any) -> Run:
        return self._script(sys.executable, f"benchmarks.workers.{name}", job)

    def peer(self, name: str, **job: Any) -> Run:
        return self._script(peer_python(self.peers), f"benchmarks.peers.{name}", job)

    def medians(self, *sides: Callable[[], Any]) -> list[Any]:
        """Each side's median run of three, by the `Cost` with which its result starts.

        The sides take turns, so that a busy spell of the machine meets them alike.
        """
        rounds = [[side() for side in sides] for _ in range(1 if self.smoke else 3)]
        return [
            sorted(runs, key=lambda run: run[0].seconds)[len(runs) // 2]
            for runs in zip(*rounds, strict=True)
        ]

    def having(self, variables: Mapping[str, str]) -> "Bench":
        return replace(self, variables={**self.variables, **variables})

    def _script(self, python: object, module: str, job: Mapping[str, Any]) -> Run:
        return self._run([python, "-m", module], stdin=json.dumps(job, default=str))

    def _run(
        self,
        command: list[Any],
        stdin: str = "",
        variables: Mapping[str, str] | None = None,
        refused: bool = False,
    ) -> Run:
        words = [str(word) for word in command]
        threads = dict.fromkeys(_THREAD_VARIABLES, str(self.threads))
        process = subprocess.run(
            [sys.executable, "-I", "-S", str(_STOPWATCH), str(self.time_limit), *words],
            input=stdin,
            cwd=ROOT,
            env={**os.environ, **_BYTECODE, **threads, **self.variables, **(variables or {})},
            capture_output=True,
            text=True,
        )
        if process.returncode == OVERDUE:
            raise UserError(
                f"{' '.join(words)} was stopped after {self.time_limit:g} s. "
                "--time_limit allows more."
            )
        if bool(process.returncode) != refused:
            raise UserError(
                f"{' '.join(words)} exited with {process.returncode}:\n{process.stderr[-2000:]}"
            )
        output, _, cost = process.stdout.rstrip().rpartition("\n")
        return Run(Cost(**json.loads(cost)), process.stderr if refused else output.strip())


@dataclass(frozen=True)
class Row:
    """A section of the page: its method, and its cases, each of which can be measured alone."""

    title: str
    method: str
    cases: Mapping[str, Callable[[Bench], list[Line]]]
    warm_up: Callable[[Bench], None] | None = None
    """Runs once before the cases, untimed, to fill Numba's cache."""
    runs_on_gpu: bool = False
