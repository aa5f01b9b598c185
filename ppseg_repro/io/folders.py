"""Lists the files that a user means by a folder."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from ppseg_repro.errors import UserError
from ppseg_repro.io.ownership import is_prediction, recognises
from ppseg_repro.log import note

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".ppm.gz"),
    *(".heic", ".heif"),  # Not readable: listed to be refused by name, not passed over.
)
SCAN_SUFFIXES = (".nii", ".nii.gz")
EXTRA_PICTURES = ("mask", "overlay", "cutout")
"""The subfolders that `predict` writes beside its maps."""
LEGEND = "_legend"
"""The stem of the picture among the overlays that names the classes."""
COUNTS_FILE = "counts.npz"
"""Marks a folder of scores, whose plots are not data."""

_LITTER = (
    *(".txt", ".md", ".csv", ".tsv", ".xlsx", ".json", ".xml", ".yml", ".yaml", ".log", ".html"),
    *(".db", ".ini", ".xmp", ".aae", ".py", ".pyc", ".ipynb", ".sh", ".m"),
)

Files = dict[str, Path]
"""Files by name: the path inside their folder, with / and without the suffix."""


def list_files(
    folder: str | Path,
    suffixes: Sequence[str] = IMAGE_SUFFIXES,
    apart_from: Collection[Path] = (),
    quietly: bool = False,
) -> Files:
    """The files of a folder and its subfolders, sorted. A note names data that is not listed.

    `folder` may also be one file, or a pattern such as `*_1stHO.png` or `*/photo.png`.
    Hidden files, and the subfolders `apart_from`, are passed over.
    """
    root, candidates = _candidates(Path(folder), {path.resolve() for path in apart_from})
    files: Files = {}
    unread = []
    for path in candidates:
        if not path.name.lower().endswith(tuple(suffixes)):
            unread += [path] * (path.suffix.lower() not in _LITTER)
            continue
        name = path.relative_to(root).with_name(stem_of(path)).as_posix()
        if name in files:
            raise UserError(
                f"{files[name]} and {path.name} have the same stem. Remove one, or choose by a "
                f"pattern such as '{path.parent / ('*' + path.suffix)}'."
            )
        files[name] = path
    if not files:
        others = f" It has {some_of(path.name for path in unread)}." * bool(unread)
        raise UserError(f"{folder} has no {', '.join(suffixes)} files.{others}")
    note_unread([] if quietly else unread, "in a format that is not read here")
    return {name: path for name, path in sorted(files.items()) if not _is_extra(name, files)}


def every_file(folder: Path) -> list[Path]:
    """All that `list_files` chooses from, sorted."""
    return sorted(_candidates(folder, set())[1])


def is_scan(path: str | Path) -> bool:
    """Whether this is a NIfTI file's name."""
    return str(path).lower().endswith(SCAN_SUFFIXES)


def holds_scans(folder: str | Path) -> bool:
    """Whether a folder has more NIfTI files than images."""
    names = [path.name.lower() for path in every_file(Path(folder))]
    return sum(map(is_scan, names)) > sum(name.endswith(IMAGE_SUFFIXES) for name in names)


def list_photos(image_path: Path, save_dir: Path) -> Files:
    """The photos of a folder and its subfolders, without earlier predictions saved among them."""
    photos = list_files(image_path, apart_from=[save_dir])
    nested = (name for name, path in photos.items() if "/" in name and path.suffix == ".png")
    earlier = {name for name in nested if recognises(is_prediction, photos[name])}
    return {name: path for name, path in photos.items() if name not in earlier} or photos


def note_unread(paths: Sequence[Path], cause: str) -> None:
    """Count and name files that look like data and are left out."""
    if paths:
        note(f"{len(paths)} file{'s' * (len(paths) > 1)} left out, {cause}: {some_of(paths)}")


def stem_of(path: Path) -> str:
    """The name without its suffix, `.ppm.gz` counting as one."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def some_of(names: Iterable[object], shown: int = 5) -> str:
    """The first few names, for a message."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - shown} more" if len(texts) > shown else ""
    return ", ".join(texts[:shown]) + more


def _candidates(folder: Path, passed: set[Path]) -> tuple[Path, list[Path]]:
    """The folder from which names start, and the files."""
    if folder.is_file():
        return folder.parent, [folder]
    if folder.is_dir():
        return folder, list(_walk(folder, passed | {folder.resolve()}))
    root = next(parent for parent in (*folder.parents, Path()) if parent.is_dir())
    pattern = folder.relative_to(root)
    if not (pattern.parts and set(pattern.parts[0]) & set("*?[")):
        raise UserError(f"{folder} does not exist.")
    visible = [
        path
        for path in sorted(root.glob(str(pattern)))
        if not any(part.startswith(".") for part in path.relative_to(root).parts)
    ]
    return root, [file for path in visible for file in _matched(path, pattern, passed)]


def _matched(path: Path, pattern: Path, passed: set[Path]) -> Iterable[Path]:
    """A pattern that ends in a plain name, such as `*/images`, may name folders."""
    if not path.is_dir():
        return [path]
    return _walk(path, passed) if path.name == pattern.name else []


def _walk(folder: Path, passed: set[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in passed and not (path / COUNTS_FILE).exists():
            yield from _walk(path, passed | {path.resolve()})  # A link may lead back up.


def _is_extra(name: str, files: Files) -> bool:
    kind, _, rest = name.partition("/")
    is_repeated = rest in files or rest == LEGEND
    return kind in EXTRA_PICTURES and is_repeated and recognises(is_prediction, files[name])
