"""Turns stored measurements into docs/performance.md."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from benchmarks.bench import Row
from benchmarks.records import Check, Cost, Goal, Line
from benchmarks.store import Entry, Measurements, key

_DIFFER = "**results differ**"
_INTRODUCTION = """\
# Performance

`make benchmark` measures all of this into `benchmarks/measurements.json` and writes this page.
Each case runs ours and then its peer, one process at a time, with the same threads. For training
steps, prediction, and the saliency and mask measures, the sides take three turns and each one's
median run counts. Memory is the peak resident size of the largest process. A speed-up counts only
if the results agree.
[benchmarks/README.md](../benchmarks/README.md) says how to measure a single case, or a GPU."""


def render(rows: Mapping[str, Row], measurements: Measurements) -> str:
    parts = [_INTRODUCTION]
    for device in ("cpu", "gpu"):
        parts += _device_sections(device, rows, measurements)
    return "\n\n".join(parts) + "\n"


def tables(lines: Sequence[Line]) -> str:
    """A table for each goal."""
    return "\n\n".join(_goal_table(goal, group) for goal, group in _by_goal(lines).items())


def _device_sections(device: str, rows: Mapping[str, Row], measurements: Measurements) -> list[str]:
    entries: list[Entry] = []
    sections = []
    several_machines = len(_values(measurements.values(), "Hardware")) > 1
    for name, row in rows.items():
        keys = {case: key(device, name, case) for case in row.cases}
        measured = [measurements[key] for key in keys.values() if key in measurements]
        absent = [f"`{case}`" for case, key in keys.items() if key not in measurements]
        if measured:
            sections += [f"### {row.title}", row.method]
            if several_machines:
                sections.append(f"Measured on {'; '.join(_values(measured, 'Hardware'))}.")
            sections.append(tables(_lines(measured)))
        if absent and (device == "cpu" or row.runs_on_gpu):
            sections.append(f"Not measured in `{name}`: {', '.join(absent)}.")
        entries += measured
    heading = f"## On a {device.upper()}"
    if not entries:
        return [heading, "Not measured."]
    return [heading, _summary(_lines(entries)), _settings(entries), *sections]


def _lines(entries: Sequence[Entry]) -> list[Line]:
    return [line for entry in entries for line in entry.lines]


def _by_goal(lines: Sequence[Line]) -> dict[Goal, list[Line]]:
    goals = dict.fromkeys(line.goal for line in lines)
    return {goal: [line for line in lines if line.goal == goal] for goal in goals}


def _summary(lines: Sequence[Line]) -> str:
    body = []
    for goal, group in _by_goal(lines).items():
        if goal.at_least is None and goal.at_most is None:
            continue
        figures = [_number(figure) for figure in sorted(line.figure for line in group)]
        span = " to ".join(figure for figure, _ in groupby([figures[0], figures[-1]]))
        body.append(
            [goal.name, span + goal.unit if all(line.agrees for line in group) else _DIFFER]
        )
    return _table(["Path", "Measured"], body)


def _values(entries: Iterable[Entry], setting: str) -> list[str]:
    return list(dict.fromkeys(entry.setting[setting] for entry in entries))


def _settings(entries: Sequence[Entry]) -> str:
    return "\n".join(
        f"- {name}: {'; '.join(_values(entries, name))}" for name in entries[0].setting
    )


def _goal_table(goal: Goal, lines: Sequence[Line]) -> str:
    body = [
        [
            line.job,
            _cost(line.ours),
            _cost(line.peer),
            _number(line.figure) + goal.unit if line.agrees else _DIFFER,
            "; ".join(map(_agreement, line.checks)),
        ]
        for line in lines
    ]
    header = ["Job", "Ours", "Peer", "Figure", "Largest difference"]
    return f"**{goal.name}**\n\n{_table(header, body)}"


def _table(header: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    """Markdown, without the columns that are empty."""
    columns = [index for index in range(len(header)) if any(cells[index] for cells in body)]
    rows = [header, ["---"] * len(header), *body]
    return "\n".join(f"| {' | '.join(cells[index] for index in columns)} |" for cells in rows)


def shortfalls(lines: Sequence[Line]) -> list[str]:
    """The lines that miss their goal, for whoever runs the benchmark."""
    return [
        f"Missed: {line.goal.name}, {line.job}: {_number(line.figure)}{line.goal.unit} against "
        f"{line.goal.at_least or line.goal.at_most:,g}{line.goal.unit}"
        for line in lines
        if line.goal.is_met(line.figure) is False
    ]


def _agreement(check: Check) -> str:
    return f"{check.difference:.1g} in {check.subject} (limit {check.tolerance:g})"


def _cost(cost: Cost | None) -> str:
    return f"{_number(cost.seconds)} s, {cost.peak_mb:,.0f} MB" if cost else ""


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"
