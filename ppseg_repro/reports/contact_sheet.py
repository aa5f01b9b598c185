"""One picture of many photos with their labels painted over them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from ppseg_repro.io.images import write_image
from ppseg_repro.reports.fonts import lettering
from ppseg_repro.reports.pictures import class_colours, legend

_SIDE, _CAPTION, _GAP, _COLUMNS = 220, 20, 6, 6
_OPACITY = 0.55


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


def write_contact_sheet(path: Path, tiles: Sequence[Tile], class_names: Sequence[str]) -> None:
    """The tiles above a legend of the classes. Suspect tiles get a red caption."""
    width, height = _SIDE + _GAP, _SIDE + _CAPTION + _GAP
    rows = -(-len(tiles) // _COLUMNS)
    columns = min(len(tiles), _COLUMNS)
    key = legend(class_names, columns)
    sheet = Image.new("RGB", (columns * width + _GAP, rows * height + key.height), "white")
    sheet.paste(key, (0, rows * height))
    for index, (picture, caption, suspect) in enumerate(tiles):
        cell = Image.new("RGB", (_SIDE, _SIDE + _CAPTION), "white")
        cell.paste(picture, (0, _CAPTION))
        line, ink = lettering(caption), "#c00000" if suspect else "black"
        ImageDraw.Draw(cell).text((0, 3), line.text, ink, line.pillow_font(13))
        sheet.paste(cell, (_GAP + index % _COLUMNS * width, index // _COLUMNS * height))
    write_image(path, np.asarray(sheet))
