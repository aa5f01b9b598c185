"""Stored measurements: one entry for each device, row and case, replaced when measured again."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.records import Check, Cost, Goal, Line
from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import write_json

FORMAT_VERSION = 1


class Entry(NamedTuple):
    setting: dict[str, str]
    """Hardware, software, commit and date."""
    lines: list[Line]


Measurements = dict[str, Entry]


def key(device: str, row: str, case: str) -> str:
    return f"{device}/{row}/{case}"


def load(path: Path) -> Measurements:
    if not path.exists():
        return {}
    stored = json.loads(path.read_text(encoding="utf-8"))
    if stored.get("format_version") != FORMAT_VERSION:
        raise UserError(f"{path} is not in format version {FORMAT_VERSION}. Move it away.")
    return {
        name: Entry(entry["setting"], [_line(**line) for line in entry["lines"]])
        for name, entry in stored["cases"].items()
    }


def save(path: Path, measurements: Measurements) -> None:
    cases = {
        name: {"setting": entry.setting, "lines": [asdict(line) for line in entry.lines]}
        for name, entry in sorted(measurements.items())
    }
    write_json(path, {"format_version": FORMAT_VERSION, "cases": cases})


def _line(goal: Any, job: str, figure: float, ours: Any, peer: Any, checks: Any) -> Line:
    checks = tuple(Check(**check) for check in checks)
    return Line(Goal(**goal), job, figure, Cost(**ours), peer and Cost(**peer), checks)
