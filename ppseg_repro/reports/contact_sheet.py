"""One picture of many photos: with their labels painted over them, or beside their maps."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps, PngImagePlugin

from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.io.images import write_image
from ppseg_repro.io.scans import Scan
from ppseg_repro.reports.fonts import lettering
from ppseg_repro.reports.pictures import class_colours, legend
from ppseg_repro.reports.slices import GAP, Slices

_SIDE, _CAPTION, _GAP, _COLUMNS = 220, 20, 6, 6
_OPACITY = 0.55
_WIDE, _MARK = 320, "ppseg-repro sheet"


class Tile(NamedTuple):
    """One photo of the sheet."""

    picture: Image.Image
    caption: str
    suspect: bool


def labelled_thumbnail(photo: NDArray[np.uint8], label: NDArray[Any]) -> Image.Image:
    """A small copy of the photo under its class indices or soft label."""
    soft = label.dtype == np.float32
    cover = np.sqrt(label) if soft else label > 0
    paint = Image.fromarray(class_colours()[np.ones_like(label, np.uint8) if soft else label])
    mask = Image.fromarray((cover * np.float32(255 * _OPACITY)).astype(np.uint8))
    painted = Image.composite(paint, Image.fromarray(photo), mask)
    return ImageOps.contain(painted, (_SIDE, _SIDE), Image.Resampling.BOX)


def outlined_thumbnail(scan: Scan, label: NDArray[Any]) -> Image.Image:
    """Three slices of a scan's first channel under its labels' outlines, in a square."""
    strip = Slices(label != 0, scan.spacing, _SIDE // 2 - 2).outlined(scan.voxels[0], label)
    cut = 2 * (_SIDE // 2 - 2 + GAP)
    square = Image.new("RGB", (_SIDE, _SIDE))
    square.paste(Image.fromarray(strip[:, :cut]))
    square.paste(Image.fromarray(strip[:, cut:]), (0, _SIDE // 2))
    return square


def write_contact_sheet(path: Path, tiles: Sequence[Tile], class_names: Sequence[str]) -> None:
    """The tiles above a legend of the classes. Suspect tiles get a red caption."""
    width, height = _SIDE + _GAP, _SIDE + _CAPTION + _GAP
    rows = -(-len(tiles) // _COLUMNS)
    columns = min(len(tiles), _COLUMNS)
    key = legend(class_names, columns)
    sheet = Image.new("RGB", (columns * width + _GAP, rows * height + key.height), "white")
    sheet.paste(key, (0, rows * height))
    for index, (picture, caption, suspect) in enumerate(tiles):
        cell = _captioned(picture, caption, _SIDE, "#c00000" if suspect else "black")
        sheet.paste(cell, (_GAP + index % _COLUMNS * width, index // _COLUMNS * height))
    write_image(path, np.asarray(sheet))


def write_side_by_side(
    path: Path, heading: Sequence[str], rows: Iterable[tuple[str, Sequence[NDArray[np.uint8]]]]
) -> None:
    """A row of equally large pictures for each name. The first is captioned with that name."""
    cells = [
        [
            _captioned(
                ImageOps.contain(
                    Image.fromarray(picture), (_WIDE, _WIDE), Image.Resampling.LANCZOS
                ),
                caption,
                _WIDE,
            )
            for picture, caption in zip(pictures, [name, *heading[1:]], strict=True)
        ]
        for name, pictures in rows
    ]
    tops = np.cumsum([0, *(row[0].height + _GAP for row in cells)]).tolist()
    sheet = Image.new("RGB", (len(heading) * (_WIDE + _GAP) + _GAP, tops[-1]), "white")
    for row, top in zip(cells, tops, strict=False):
        for column, cell in enumerate(row):
            sheet.paste(cell, (_GAP + column * (_WIDE + _GAP), top))
    header = PngImagePlugin.PngInfo()
    header.add_text("comment", _MARK)
    with atomic_path(path) as temporary:
        sheet.save(temporary, pnginfo=header, comment=_MARK, quality=90)


def is_side_by_side(path: Path) -> bool:
    """Whether `write_side_by_side` wrote this file."""
    with Image.open(path) as picture:
        return picture.info.get("comment") in (_MARK, _MARK.encode())


def _captioned(picture: Image.Image, caption: str, width: int, ink: str = "black") -> Image.Image:
    cell, line = Image.new("RGB", (width, picture.height + _CAPTION), "white"), lettering(caption)
    cell.paste(picture, (0, _CAPTION))
    ImageDraw.Draw(cell).text((0, 3), line.text, ink, line.pillow_font(13))
    return cell
