"""Study files, and the records that their runs leave."""

import json
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import write_json
from ppseg_repro.io.images import reading
from ppseg_repro.io.yaml_files import read_yaml, refuse_unknown
from ppseg_repro.paths import CONFIGS

FORMAT_VERSION = 1
STUDIES = CONFIGS / "studies"
RECORD, EXAMPLE, TEST = "record.json", "example.jpg", "test"
WEIGHTS_FILE = "weights.safetensors"

T = TypeVar("T")


@dataclass(frozen=True)
class Figure:
    """A row of the results table: one of our scores, and what it stands beside."""

    score: str
    """A key of metrics.json, dotted if nested."""
    scoring: str = TEST
    target: float | None = None
    article: float | str | None = None
    best: str | None = None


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


@dataclass(frozen=True)
class Claim:
    """That one arm scores above another."""

    better: str
    than: str
    score: str | None = None


@dataclass(frozen=True)
class Study:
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
            name: Arm(arm.full, arm.label, scorings=arm.scorings, figures=arm.figures)
            for name, arm in self.arms.items()
            if arm.full
        }
        claims = [each for each in self.claims if {each.better, each.than} <= set(arms)]
        changes: dict[str, Any] = {"arms": arms, "claims": claims, "summary": "", "is_full": True}
        return replace(self, name=f"{self.name}_full", **changes)

    def run_folder(self, root: Path, arm: str, seed: int) -> Path:
        return root / self.name / f"{arm}_seed{seed}"


def read_study(name: str | Path) -> Study:
    """The study in a file, or the bundled one of that name."""
    path = Path(name) if Path(name).is_file() else STUDIES / f"{Path(name).stem}.yml"
    if not path.is_file():
        known = ", ".join(sorted(each.stem for each in STUDIES.glob("*.yml")))
        raise UserError(f"There is no study at {name}. The bundled ones are: {known}.")
    content: dict[str, Any] = {"title": path.stem, **read_yaml(path)}
    refuse_unknown(content, ("title", "summary", "seeds", "arms", "claims"), f"a key of {path}")
    if not isinstance(content.get("arms"), dict):
        raise UserError(f"{path} needs 'arms': a name and a config for each.")
    arms = {str(key): _read_arm(str(key), arm, path) for key, arm in content["arms"].items()}
    claims = [_build(Claim, claim, path) for claim in content.get("claims", [])]
    for claim in claims:
        refuse_unknown((claim.better, claim.than), arms, f"an arm of {path}")
    seeds = content.get("seeds", [0])
    if not (isinstance(seeds, list) and seeds and len(set(map(str, seeds))) == len(seeds)):
        raise UserError(f"{path}: seeds must be a list of different numbers, not {seeds!r}.")
    content.update(arms=arms, claims=claims)
    return Study(path.stem, path.parent, **content)


def _read_arm(name: str, content: Any, path: Path) -> Arm:
    arm = _build(Arm, content, path)
    for folder in (name, *arm.scorings):
        if Path(folder).name != folder or folder == "..":
            raise UserError(f"{path}: '{folder}' names a folder, so it cannot hold a path.")
    figures = [_build(Figure, figure, path) for figure in arm.figures]
    refuse_unknown(
        [each.scoring for each in figures], (TEST, *arm.scorings), f"a scoring of {name}"
    )
    return replace(arm, label=arm.label or name, figures=figures)


def _build(kind: type[T], content: Any, path: Path) -> T:
    what = kind.__name__.lower()
    known = [each.name for each in fields(kind)]  # type: ignore[arg-type]
    refuse_unknown(
        content if isinstance(content, dict) else (), known, f"a key of a {what} ({path})"
    )
    try:
        return kind(**content)
    except TypeError:
        raise UserError(f"{path}: {content!r} is not a whole {what}.") from None


def write_record(folder: Path, record: dict[str, Any]) -> None:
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
