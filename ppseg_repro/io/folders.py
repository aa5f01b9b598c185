"""Lists the files that a user means by a folder."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ppseg_repro.errors import UserError

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".ppm.gz"),
    *(".heic", ".heif", ".avif"),  # Not readable: listed to be refused by name, not passed over.
)


def list_files(folder: str | Path, suffixes: Sequence[str] = IMAGE_SUFFIXES) -> dict[str, Path]:
    """The files of a folder by stem, sorted, without hidden files or subfolders.

    `folder` may also be one file, or end in a pattern such as `*_1stHO.png`.
    """
    folder = Path(folder)
    files: dict[str, Path] = {}
    for path in _candidates(folder):
        if not path.name.lower().endswith(tuple(suffixes)) or path.is_dir():
            continue
        stem = stem_of(path)
        if stem in files:
            raise UserError(
                f"{files[stem]} and {path.name} have the same stem. Remove one, or choose by a "
                f"pattern such as '{path.parent / ('*' + path.suffix)}'."
            )
        files[stem] = path
    if not files:
        raise UserError(f"{folder} has no {', '.join(suffixes)} files.{_subfolder_hint(folder)}")
    return dict(sorted(files.items()))


def refuse_saving_among(inputs: Iterable[Path], *outputs: Path) -> None:
    """Results written into a folder of inputs could replace one, or later be taken for one."""
    homes = {home.resolve() for home in {path.parent for path in inputs}}
    for folder in outputs:
        if folder.resolve() in homes:
            raise UserError(f"{folder} holds the data. Choose another --save_dir.")


def stem_of(path: Path) -> str:
    """The name without its suffix, `.ppm.gz` counting as one."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def some_of(names: Iterable[object], shown: int = 5) -> str:
    """The first few names, for a message."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - shown} more" if len(texts) > shown else ""
    return ", ".join(texts[:shown]) + more


def _candidates(folder: Path) -> list[Path]:
    if folder.is_file():
        return [folder]
    if folder.is_dir():
        return _visible(folder)
    if folder.parent.is_dir() and set(folder.name) & set("*?["):
        return [path for path in _visible(folder.parent) if fnmatchcase(path.name, folder.name)]
    raise UserError(f"{folder} does not exist.")


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _subfolder_hint(folder: Path) -> str:
    inside = [path.name for path in _visible(folder) if path.is_dir()] if folder.is_dir() else []
    return f" Did you mean one of its subfolders: {some_of(inside)}?" if inside else ""
