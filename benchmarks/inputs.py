"""Finds the real inputs, and lays them out as jobs of a chosen size."""

import os
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import IMAGE_SUFFIXES, list_files
from ppseg_repro.paths import data_root


def data(name: str) -> Path:
    return _existing(data_root() / name, "PPSEG_REPRO_DATA")


def reference(name: str) -> Path:
    root = Path(os.environ.get("PPSEG_REPRO_REFERENCE") or "reference")
    return _existing(root / name, "PPSEG_REPRO_REFERENCE")


def files(folder: Path, suffixes: Sequence[str] = IMAGE_SUFFIXES) -> list[Path]:
    return list(list_files(folder, suffixes).values())


def link(paths: Sequence[Path], count: int, folder: Path) -> Path:
    """Fill `folder` with `count` numbered links, going round `paths` as often as it takes."""
    for number, path in enumerate(islice(cycle(paths), count)):
        (folder / f"{number:05}{path.suffix}").symlink_to(path)
    return folder


def _existing(path: Path, variable: str) -> Path:
    if not path.exists():
        raise UserError(f"{path} is missing. Set {variable}; benchmarks/README.md has the layout.")
    return path.resolve()
