"""Reads LabelMe's and COCO's JSON files as pictures of named shapes.

One image of a COCO file goes by the path `instances.json/<its file_name>`.
"""

import base64
import io
import json
import math
import posixpath
from collections import defaultdict
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import Files, stem_of
from ppseg_repro.io.images import check_pixel_count, reading

JSON = ".json"
# LabelMe's own sizes for what has no area.
_LINE_WIDTH, _POINT_RADIUS = 10, 5
_FARTHEST_CORNER = 4
"""In image sizes. A rasteriser's time and memory grow with a polygon's outline."""

Record = dict[str, Any]


class Drawing(NamedTuple):
    """An image's shapes."""

    codes: NDArray[np.uint16]
    """H×W: 0 where nothing is drawn, and otherwise 1 + the place of the shape's name."""
    names: list[str]


def is_annotation(path: Path) -> bool:
    """Whether this label is a LabelMe file or an image of a COCO file."""
    return stored_in(path).suffix.lower() == JSON


def stored_in(path: Path) -> Path:
    """The file on disk that holds this label."""
    inside = (each for each in path.parents if each.suffix.lower() == JSON and each.is_file())
    return next(inside, path)


def is_labelme(path: Path) -> bool:
    """Other tools leave JSON files among the labels too."""
    return b'"shapes"' in path.read_bytes()


def list_coco_images(path: Path) -> Files:
    """The images of a COCO file, named as `list_files` would name them."""
    images = _coco_images(path)
    shared = posixpath.commonpath([posixpath.dirname(name) for name in images])
    files = {
        PurePosixPath(name).relative_to(shared).with_name(stem_of(Path(name))).as_posix(): name
        for name in images
    }
    if len(files) < len(images):
        raise UserError(f"{path} lists images whose names differ only in their suffix.")
    return {name: path / file for name, file in sorted(files.items())}


def annotation_of(path: Path) -> Record:
    """LabelMe's record, or one image of a COCO file with its named `annotations`."""
    file = stored_in(path)
    if file != path:
        return _coco_images(file)[path.relative_to(file).as_posix()]
    with reading(path, "LabelMe's JSON"):
        return json.loads(path.read_bytes())


def read_drawing(path: Path) -> Drawing:
    """Later shapes cover earlier ones. COCO has no order, so there small ones cover large."""
    record, is_coco = annotation_of(path), stored_in(path) != path
    with reading(path, "COCO's JSON" if is_coco else "LabelMe's JSON"):
        size = _size(record, path)
        if is_coco:
            return _draw_coco(record["annotations"], size, path)
        return _draw_labelme(record["shapes"], size, path)


def drawing_size(path: Path) -> tuple[int, int]:
    """Height and width, without drawing."""
    with reading(path, "an annotation"):
        return _size(annotation_of(path), path)


def _size(record: Record, path: Path) -> tuple[int, int]:
    keys = ("imageHeight", "imageWidth") if "shapes" in record else ("height", "width")
    height, width = (int(record[key]) for key in keys)
    check_pixel_count(height, width, path)
    return height, width


def _coco_images(path: Path) -> dict[str, Record]:
    status = path.stat()
    return _parse_coco(path, path.resolve(), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=4)
def _parse_coco(path: Path, *_version: object) -> dict[str, Record]:
    with reading(path, "COCO's JSON, which has images, annotations and categories"):
        content = json.loads(path.read_bytes())
        names = {each["id"]: str(each["name"]) for each in content["categories"]}
        shapes = defaultdict(list)
        for each in content["annotations"]:
            shapes[each["image_id"]].append(each | {"name": names[each["category_id"]]})
        images = {
            _inner_path(each["file_name"]): each | {"annotations": shapes[each["id"]]}
            for each in content["images"]
        }
    if not 0 < len(images) == len(content["images"]):
        raise UserError(f"{path} must list at least one image, and each file_name once.")
    return images


def _inner_path(file_name: str) -> str:
    parts = file_name.replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", "..") and ":" not in part)


def _check_corners(points: Any, size: tuple[int, int], path: Path) -> None:
    if not (np.abs(np.asarray(points, float)) <= _FARTHEST_CORNER * max(size)).all():
        raise UserError(f"{path} has a shape far outside its {size[1]}×{size[0]} pixels.")


def _draw_coco(shapes: list[Record], size: tuple[int, int], path: Path) -> Drawing:
    from pycocotools import mask as coco

    names = sorted({shape["name"] for shape in shapes})
    runs = [(_run_lengths(shape, size, path), shape["name"]) for shape in shapes]
    codes = np.zeros(size, np.uint16)
    for run, name in sorted(runs, key=lambda each: -int(coco.area(each[0]))):
        codes[coco.decode(run).view(bool)] = 1 + names.index(name)
    return Drawing(codes, names)


def _run_lengths(shape: Record, size: tuple[int, int], path: Path) -> Record:
    from pycocotools import mask as coco

    outline = shape.get("segmentation")
    if not outline:
        raise UserError(f"{path} has a {shape['name']} with no segmentation. A box is not a mask.")
    if isinstance(outline, list):
        # The library would take four numbers for a box.
        polygons = [each for each in outline if len(each) >= 6] or [[0] * 6]
        _check_corners(np.concatenate(polygons), size, path)
        return coco.merge(coco.frPyObjects(polygons, *size))
    run = coco.frPyObjects(outline, *size) if isinstance(outline["counts"], list) else outline
    whole = not isinstance(outline["counts"], list) or sum(outline["counts"]) == math.prod(size)
    if tuple(outline["size"]) != size or not whole:
        raise UserError(f"{path} has run lengths that are not those of {size[1]}×{size[0]} pixels.")
    return run


def _draw_labelme(shapes: list[Record], size: tuple[int, int], path: Path) -> Drawing:
    names = sorted({str(shape["label"]) for shape in shapes})
    canvas = Image.new("I", size[::-1])
    for shape in shapes:
        _check_corners(shape["points"], size, path)
        _draw_shape(ImageDraw.Draw(canvas), shape, 1 + names.index(str(shape["label"])), path)
    return Drawing(np.asarray(canvas).astype(np.uint16), names)


def _draw_shape(draw: ImageDraw.ImageDraw, shape: Record, code: int, path: Path) -> None:
    points, kind = [(x, y) for x, y in shape["points"]], shape.get("shape_type") or "polygon"
    low, high = np.min(points, axis=0).tolist(), np.max(points, axis=0).tolist()
    if kind in ("polygon", "oriented_rectangle", "rotation"):
        draw.polygon(points, code, code)
    elif kind == "rectangle":
        draw.rectangle([*low, *high], code)
    elif kind in ("circle", "point"):
        (x, y), radius = points[0], math.dist(*points) if kind == "circle" else _POINT_RADIUS
        draw.ellipse([x - radius, y - radius, x + radius, y + radius], code)
    elif kind in ("line", "linestrip"):
        draw.line(points, code, _LINE_WIDTH)
    elif kind == "mask":
        patch = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"])
        check_pixel_count(patch.height, patch.width, path)
        draw.bitmap((int(low[0]), int(low[1])), Image.fromarray(np.asarray(patch) > 0), code)
    else:
        raise UserError(f"{path} has a shape of the type {kind!r}, which is not read.")
