"""Writes that leave the whole new file or folder, or nothing."""

import json
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

TEMPORARY_PREFIX = ".tmp-"
"""Hidden, so that what a killed process leaves behind is never listed as an input."""


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a free path beside `path`; the file or folder made there becomes `path` on success."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary_beside(path)
    try:
        yield temporary
        _flush(temporary)
        _replace(temporary, path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):  # Such as a full disk.
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        _remove(temporary)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder inside `folder`, in which to make files whole before they move in."""
    staging = _temporary_beside(folder / "files")
    staging.mkdir(parents=True)
    try:
        yield staging
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from error
    finally:
        _remove(staging)


def write_text(path: str | Path, text: str) -> None:
    """Write UTF-8."""
    with atomic_path(path) as temporary:
        temporary.write_bytes(text.encode("utf-8", errors="backslashreplace"))


def write_json(path: str | Path, content: Any) -> None:
    """Write strict JSON: NumPy values become plain ones, and NaN becomes null."""
    write_text(path, json.dumps(_plain(content), indent=2, ensure_ascii=False) + "\n")


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def _temporary_beside(path: Path) -> Path:
    suffix = "".join(path.suffixes[-2:]) if path.suffix == ".gz" else path.suffix
    return path.with_name(f"{TEMPORARY_PREFIX}{os.urandom(6).hex()}{suffix}")


def _flush(path: Path) -> None:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if not file.is_dir():
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())


def _replace(new: Path, path: Path) -> None:
    if not (new.is_dir() and path.is_dir()):
        new.replace(path)
        return
    # A folder cannot be renamed over another, so the old one steps aside first.
    old = path.rename(_temporary_beside(path))
    try:
        new.rename(path)
    except BaseException:
        if not path.exists():
            old.rename(path)
        raise
    _remove(old)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
