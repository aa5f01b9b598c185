"""Study files, and the records that their runs leave."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import write_json
from ppseg_repro.io.images import reading
from ppseg_repro.io.yaml_files import read_yaml, refuse_unknown
from ppseg_repro.paths import CONFIGS

FORMAT_VERSION = 1
STUDIES = CONFIGS / "studies"
RECORD, EXAMPLE, TEST = "record.json", "example.jpg", "test"
WEIGHTS_FILE = "weights.safetensors"


@dataclass(frozen=True)
class Figure:
    """A row of the results table: one of our scores, and what it stands beside."""

    score: str
    """A key of metrics.json, dotted if nested."""
    scoring: str = TEST
    target: float | None = None
    article: float | str | None = None
    best: float | str | None = None
    beside: str | None = None
    """Another study's arm, as `study/arm`, whose same score is shown beside this one."""


@dataclass(frozen=True)
class Arm:
    """One recipe of a study."""

    config: str
    label: str = ""
    opts: list[str] = field(default_factory=list)
    full: str | None = None
    """The article's own config, for `--budget full`."""
    scorings: dict[str, list[str]] = field(default_factory=dict)
    """Further ways to score the same weights, each a list of overrides."""
    figures: list[Figure] = field(default_factory=list)
    card: dict[str, str] | None = None
    """The model card's text. Only an arm with a card is shipped."""
    full_card: dict[str, str] = field(default_factory=dict)
    """The rows of the card that differ for the `full` config."""
    threshold_from: str | None = None
    """An arm whose held-out photos choose the threshold of this one's shipped weights."""
    series: str | None = None
    """Arms of one series are plotted as a line: their score against their training photos."""
    all_folds: bool = False
    """Whether every fold of the config's `cross_validation` is run, and all are pooled."""


@dataclass(frozen=True)
class Claim:
    """That one arm scores above another."""

    better: str
    than: str
    score: str | None = None


@dataclass(frozen=True)
class Study:
    """Arms that are each trained with every seed."""

    name: str
    folder: Path
    """Where the study file is. Its configs are looked for there, then among the bundled ones."""
    title: str
    arms: dict[str, Arm]
    summary: str = ""
    seeds: list[int] = field(default_factory=lambda: [0])
    claims: list[Claim] = field(default_factory=list)
    is_full: bool = False

    def at_full_budget(self) -> "Study":
        """The arms that have an article's recipe, with that recipe."""
        arms = {
            name: Arm(
                arm.full,
                arm.label,
                scorings=arm.scorings,
                figures=arm.figures,
                all_folds=arm.all_folds,
                card=arm.card and arm.card | arm.full_card,
            )
            for name, arm in self.arms.items()
            if arm.full
        }
        claims = [each for each in self.claims if {each.better, each.than} <= set(arms)]
        changes: dict[str, Any] = {"arms": arms, "claims": claims, "summary": "", "is_full": True}
        return replace(self, name=f"{self.name}_full", **changes)

    def run_folder(self, root: Path, arm: str, seed: int) -> Path:
        """One run's folder, under the folder of checkpoints or of records."""
        return root / self.name / f"{arm}_seed{seed}"


def read_study(name: str | Path) -> Study:
    """The study in a file, or the bundled one of that name."""
    path = Path(name)
    if not path.is_file() and path in (
        Path(path.stem),
        Path("configs/studies", f"{path.stem}.yml"),
    ):
        path = STUDIES / f"{path.stem}.yml"
    if not path.is_file():
        known = ", ".join(sorted(each.stem for each in STUDIES.glob("*.yml")))
        raise UserError(f"There is no study at {name}. The bundled ones are: {known}.")
    content: dict[str, Any] = {"title": path.stem, **read_yaml(path)}
    refuse_unknown(content, ("title", "summary", "seeds", "arms", "claims"), f"a key of {path}")
    if not isinstance(content.get("arms"), dict):
        raise UserError(f"{path} needs 'arms': a name and a config for each.")
    arms = {str(key): _read_arm(str(key), arm, path) for key, arm in content["arms"].items()}
    content |= {
        "arms": arms,
        "claims": _checked(content.get("claims", []), list[Claim], "claims", path),
    }
    study = _build(Study, {"name": path.stem, "folder": path.parent, **content}, path)
    named = [name for claim in study.claims for name in (claim.better, claim.than)]
    named += filter(None, (arm.threshold_from for arm in arms.values()))
    refuse_unknown(named, arms, f"an arm of {path}")
    if not study.seeds or len(set(study.seeds)) < len(study.seeds):
        raise UserError(f"{path}: seeds must be a list of different numbers, not {study.seeds!r}.")
    return study


def _read_arm(name: str, content: Any, path: Path) -> Arm:
    arm = _build(Arm, content, path)
    for folder in (name, *arm.scorings):
        if Path(folder).name != folder or folder == "..":
            raise UserError(f"{path}: '{folder}' names a folder, so it cannot hold a path.")
    refuse_unknown(
        [each.scoring for each in arm.figures], (TEST, *arm.scorings), f"a scoring of {name}"
    )
    if arm.all_folds and arm.card:
        raise UserError(f"{path}: {name} has a model for each fold, so it cannot have a card.")
    return replace(arm, label=arm.label or name)


def _build[T](kind: type[T], content: Any, path: Path) -> T:
    what = kind.__name__.lower()
    types = {each.name: each.type for each in fields(kind)}  # type: ignore[arg-type]
    if not isinstance(content, dict):
        raise UserError(f"{path}: {content!r} is not a whole {what}.")
    refuse_unknown(content, types, f"a key of a {what} ({path})")
    try:
        return kind(
            **{key: _checked(value, types[key], key, path) for key, value in content.items()}
        )
    except TypeError:
        raise UserError(f"{path}: {content!r} is not a whole {what}.") from None


def _checked(value: Any, kind: Any, key: str, path: Path) -> Any:
    """`value` as the type of its field. A number in quotes is a number, and may be text."""
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin is UnionType:
        if type(value) in parts:
            return value
        return _checked(value, parts[0], key, path)
    if origin is list and isinstance(value, list):
        return [_checked(item, parts[0], key, path) for item in value]
    if origin is dict and isinstance(value, dict):
        return {str(name): _checked(item, parts[1], key, path) for name, item in value.items()}
    if isinstance(value, origin) and not (origin is int and isinstance(value, bool)):
        return value
    if origin in (Figure, Claim):
        return _build(origin, value, path)
    if origin in (int, float, str) and type(value) in (int, float, str):
        with suppress(ValueError):
            return origin(str(value))
    wanted = {list: "a list", dict: "'key: value' lines", str: "text", bool: "true or false"}.get(
        origin, "a number"
    )
    raise UserError(f"{path}: {key} needs {wanted} where it has {value!r}.")


def write_record(folder: Path, record: dict[str, Any]) -> None:
    """Write `record.json`."""
    write_json(folder / RECORD, {"format_version": FORMAT_VERSION, **record})


def read_record(folder: Path) -> dict[str, Any] | None:
    """The record of a finished run, or None."""
    if not (folder / RECORD).is_file():
        return None
    with reading(folder / RECORD, "a run's record"):
        record: dict[str, Any] = json.loads((folder / RECORD).read_bytes())
    if record.get("format_version") != FORMAT_VERSION:
        raise UserError(
            f"{folder / RECORD} has format version {record.get('format_version')}, and this "
            f"release reads {FORMAT_VERSION}. Upgrade ppseg-repro."
        )
    return record
