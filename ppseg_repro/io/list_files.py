"""Reads PaddleSeg's list files, in which each line names a photo and its label."""

import os
import re
from collections import Counter
from pathlib import Path

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import stem_of
from ppseg_repro.io.samples import Sample

_FAULTS_SHOWN = 5


def read_list_file(path: str | Path, root: str | Path, separator: str = " ") -> list[Sample]:
    """The listed pairs, in order. Relative paths start at `root`."""
    pairs, faults = [], []
    for number, line in enumerate(_lines(Path(path)), 1):
        if not line.strip():
            continue
        try:
            pairs.append(_parse(line, Path(root), separator))
        except UserError as error:
            faults.append(f"{path}, line {number}: {error}")
    if faults:
        more = len(faults) - _FAULTS_SHOWN
        raise UserError("\n".join(faults[:_FAULTS_SHOWN] + [f"and {more} more"] * (more > 0)))
    if not pairs:
        raise UserError(f"{path} lists no files.")
    names = _names([image for image, _ in pairs])
    return [Sample(names[image], image, label) for image, label in pairs]


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except FileNotFoundError:
        raise UserError(f"The list file {path} does not exist.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _parse(line: str, root: Path, separator: str) -> tuple[Path, Path]:
    """Names may hold spaces, so the line is cut at the gap that has a file on either side."""
    gaps = re.finditer(rf"\s+|{re.escape(separator or ' ')}", line)
    cuts = [(_path(line[: gap.start()], root), _path(line[gap.end() :], root)) for gap in gaps]
    pairs = {cut for cut in cuts if all(map(_is_file, cut))}
    if len(pairs) > 1:
        raise UserError(f"{line!r} can be read in two ways. Put the names in double quotes.")
    if pairs:
        return pairs.pop()
    for image, label in cuts:
        if _is_file(image) and label != root:
            raise UserError(f"the label {str(label)!r} does not exist.")
        if _is_file(label) and image != root:
            raise UserError(f"the photo {str(image)!r} does not exist.")
    raise UserError(
        f"{line!r} does not name a photo and a label under {root}, parted by {separator!r}."
    )


def _path(text: str, root: Path) -> Path:
    return root / text.strip().strip('"').replace("\\", "/")


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  Path.is_file raises on a name that is too long.


def _names(images: list[Path]) -> dict[Path, str]:
    """Stems; photos in different folders that share one are numbered."""
    stems = {image: stem_of(image) for image in images}
    uses = Counter(stems.values())
    return {
        image: stem if uses[stem] == 1 else f"{stem}~{place}"
        for place, (image, stem) in enumerate(stems.items(), 1)
    }
