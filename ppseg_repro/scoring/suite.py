"""Scores many methods on many sets, as `eval_all` does."""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from ppseg_repro import __version__
from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import every_file
from ppseg_repro.io.yaml_files import read_yaml, refuse_unknown
from ppseg_repro.metrics.base import Result
from ppseg_repro.metrics.edges.protocol import SETTINGS
from ppseg_repro.scoring.cases import Maps
from ppseg_repro.scoring.edges import score_edges
from ppseg_repro.scoring.folders import score_masks, score_saliency
from ppseg_repro.scoring.output import Output
from ppseg_repro.scoring.regions import score_regions
from ppseg_repro.scoring.results import load_result

_TASKS: dict[str, tuple[Callable[..., Result], tuple[str, ...]]] = {
    "edges": (score_edges, SETTINGS),
    "regions": (score_regions, ()),
    "masks": (score_masks, ("distances", "spacing", "tolerance", "cldice")),
    "saliency": (score_saliency, ()),
}
"""Each task's function, and the keywords that it hands on."""
_PATHS = ("pred", "gt", "fov", "best_of")
_SWITCHES = (
    "invert",
    "transpose",
    "subset",
    "resize",
    "nms",
    "nms_smoothing",
    "thinning",
    "ignore_255",
    "distances",
    "cldice",
)
_SET = "{set}"


class Job(NamedTuple):
    """One method on one set."""

    method: str
    dataset: str
    task: str
    settings: dict[str, Any]


class Outcome(NamedTuple):
    """What became of a job."""

    job: Job
    state: str
    """One of "scored", "kept", "no maps" and "failed"."""
    result: Result | None = None
    error: str = ""


def score_suite(
    suite: str | Path, save_dir: str | Path, workers: int | None = None
) -> Iterator[Outcome]:
    """Score each method of a suite file on each set, into `save_dir/<method>/<set>`.

    A result whose files and settings have not changed is kept. A job that fails stops no other.
    """
    for job in read_suite(Path(suite)):
        folder = Path(save_dir, job.method, job.dataset)
        try:
            yield _run(job, folder, workers)
        except UserError as error:
            yield Outcome(job, "failed", error=str(error))


def read_suite(path: Path) -> list[Job]:
    """A job for each pair of its `methods` and `sets`. Paths start from the file's folder."""
    if not path.is_file():
        raise UserError(f"{path} does not exist.")
    content = read_yaml(path)
    refuse_unknown(content, ("task", "sets", "methods"), f"a key of {path}")
    sets, methods = (
        _section(content, *names, path) for names in (("sets", "gt"), ("methods", "pred"))
    )
    jobs = []
    for method, of_method in methods.items():
        only = of_method.pop("sets", list(sets))
        only = [str(each) for each in (only if isinstance(only, list) else [only])]
        refuse_unknown(only, sets, f"a set of {path}")
        if len(only) > 1 and _SET not in str(of_method["pred"]):
            raise UserError(
                f"{path}: {method}'s pred needs {_SET} in it, or name its one set in `sets`."
            )
        for dataset in only:
            settings = {"task": content.get("task")} | sets[dataset] | of_method
            task = str(settings.pop("task"))
            refuse_unknown([task], _TASKS, f"a `task` for {dataset} in {path}")
            refuse_unknown(settings, _keywords(task), f"a setting for {task} in {path}")
            for key in settings.keys() & _SWITCHES:
                if not isinstance(settings[key], bool):
                    raise UserError(f"{path}: {key} must be true or false, not {settings[key]!r}.")
            for key in settings.keys() & _PATHS:
                settings[key] = _resolved(
                    settings[key], path.parent, dataset, is_list=key == "best_of"
                )
            jobs.append(Job(method, dataset, task, settings))
    return jobs


def _section(
    content: dict[str, Any], name: str, needed: str, path: Path
) -> dict[str, dict[str, Any]]:
    given = content.get(name)
    if not (isinstance(given, dict) and given):
        raise UserError(f"{path} needs '{name}': a name and a folder for each.")
    section = {
        str(key): dict(each) if isinstance(each, dict) else {needed: each}
        for key, each in given.items()
    }
    for key, each in section.items():
        if not key or key.startswith(".") or set(key) & set("/\\\0"):
            raise UserError(
                f"{path}: '{key}' names a folder, so it cannot hold a path or start with a dot."
            )
        if not each.get(needed):
            raise UserError(f"{path}: {key} has no '{needed}'.")
    return section


def _keywords(task: str) -> list[str]:
    function, handed_on = _TASKS[task]
    parameters = inspect.signature(function).parameters
    named = [
        name
        for name, each in parameters.items()
        if each.kind is each.KEYWORD_ONLY and name != "workers"
    ]
    of_maps = ["invert", "transpose", "subset", "resize", "pred_classes"] * ("maps" in parameters)
    return ["pred", "gt", *named, *handed_on, *of_maps]


def _resolved(value: Any, folder: Path, dataset: str, is_list: bool = False) -> Any:
    if is_list:
        return [
            _resolved(each, folder, dataset)
            for each in (value if isinstance(value, list) else [value])
        ]
    return folder / Path(str(value).replace(_SET, dataset)).expanduser()


def _run(job: Job, folder: Path, workers: int | None) -> Outcome:
    function, settings = _TASKS[job.task][0], dict(job.settings)
    if not (settings["pred"].exists() or "*" in str(settings["pred"])):
        return Outcome(job, "no maps")
    names = {"method": job.method, "dataset": job.dataset, "inputs": _fingerprint(job)}
    with suppress(UserError):
        earlier = load_result(folder)
        if earlier.protocol.get("prediction", {}).get("inputs") == names["inputs"]:
            return Outcome(job, "kept", earlier)
    if job.task != "regions":
        of_maps = {
            each.name: settings.pop(each.name)
            for each in fields(Maps)
            if each.name in settings.keys() - {"classes"}
        }
        settings["maps"] = Maps(**of_maps, classes=settings.pop("pred_classes", None))
    result = function(
        output=Output(folder, label=job.method, names=names), workers=workers, **settings
    )
    return Outcome(job, "scored", result)


def _fingerprint(job: Job) -> str:
    """Of this release, the settings, and each input file's name, size and time."""
    files = []
    for key in (key for key in _PATHS if key in job.settings):
        for source in job.settings[key] if key == "best_of" else [job.settings[key]]:
            listed = every_file(source)
            files.append(
                [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in listed]
            )
    settings = {key: str(value) for key, value in sorted(job.settings.items()) if key not in _PATHS}
    return hashlib.sha256(json.dumps([__version__, job.task, settings, files]).encode()).hexdigest()
