"""Reads a mask or a score map down to one plane of numbers, however it was saved."""

from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ppseg_repro.errors import UserError
from ppseg_repro.io.classes import UnclearLabels, Value
from ppseg_repro.io.images import decode, reading
from ppseg_repro.io.photos import DEEP_MODES, check_pixel_count

ARRAY_SUFFIXES = (".npy", ".mat")

Colour = tuple[int, ...]

_GREY_SPREAD = 16
"""How far a grey's channels may differ: dithered palettes and JPEG tint it a little."""
_LABEL_PALETTES = (
    [0, 0, 0, 128, 0, 0],  # PASCAL VOC and LabelMe
    [128, 0, 0, 0, 128, 0],  # PaddleSeg's pseudo-colour
)
_PAINTS, _PAINTED_SHARE = 16, 0.9
"""A drawing's few commonest colours cover nearly all of it, and a photo's do not."""


class Content(Enum):
    """What a file is expected to hold, which decides what its colours may mean."""

    SCORES = auto()
    """Greys, or one flat colour. Shades of a colour would be a heat map."""
    MASK = auto()
    """Also shades of one colour, as its soft edges have."""
    INDICES = auto()
    """Several classes, which a colour alone cannot name."""


class StoredValues(NamedTuple):
    """A label file before its values are given a meaning."""

    codes: NDArray[Any]
    """H×W."""
    spellings: dict[int, tuple[Value, ...]]
    """What each code that occurs goes by, the most telling first."""


def read_plane(path: str | Path, content: Content) -> NDArray[Any]:
    """H×W brightness, or class indices where the file has a labelling tool's palette."""
    return read_painted_plane(path, content)[0]


def read_painted_plane(path: str | Path, content: Content) -> tuple[NDArray[Any], Colour | None]:
    """As `read_plane`, with the colour that the file is painted in, if it is."""
    image, indexed = _open(Path(path)), content is Content.INDICES
    if indexed and is_jpeg(path):
        raise UserError(f"{path} is a JPEG, which alters class indices. Save labels as PNG.")
    if isinstance(image, np.ndarray):
        return image, None
    if image.mode == "P" and _has_class_palette(image, indexed):
        return np.asarray(image), None
    image = _without_alpha(image)
    if image.mode == "L" or (image.mode == "P" and _is_grey(_palette(image)[_used(image)])):
        return np.asarray(image.convert("L")), None
    colours = np.asarray(image.convert("RGB"))
    if colours.max() <= _GREY_SPREAD:  # Small numbers in one channel would round to black.
        return colours.max(axis=2), None
    if _is_grey(colours):
        return np.asarray(image.convert("L")), None
    if indexed:
        raise UnclearLabels(f"{path} is in colour, and colours do not say which class is which.")
    return _strength_of_one_colour(colours, path, content is Content.MASK, is_jpeg(path))


def read_stored_values(path: Path) -> StoredValues:
    """A grey goes by its level or its colour, and a palette's entry by its colour or its index."""
    image = _open(path)
    if isinstance(image, np.ndarray):
        return _numbered(image, path)
    has_indices = image.mode == "P" and _has_class_palette(image, indexed=True)
    if has_indices:
        order = 1 if _has_class_palette(image, indexed=False) else -1
        colours = _palette(image)
        spellings = {index: (index, _hex(colours[index]))[::order] for index in _used(image)}
        return StoredValues(np.asarray(image), spellings)
    image = _without_alpha(image, keep_paint=True)
    channels = np.asarray(image.convert("RGB")).astype(np.int32)
    if (channels == channels[..., :1]).all():
        return _numbered(channels[..., 0].astype(np.uint8), path)
    packed, codes = np.unique(channels @ [1 << 16, 1 << 8, 1], return_inverse=True)
    return StoredValues(
        codes.reshape(channels.shape[:2]),
        {code: _colour_spellings(colour) for code, colour in enumerate(packed.tolist())},
    )


def is_jpeg(path: str | Path) -> bool:
    """By its first bytes: a JPEG is often renamed to .png."""
    with Path(path).open("rb") as file:
        return file.read(2) == b"\xff\xd8"


def histogram(levels: NDArray[np.uint8]) -> NDArray[Any]:
    """How many pixels have each of the 256 levels."""
    return np.array(Image.fromarray(levels).histogram())


def _colour_spellings(packed: int) -> tuple[Value, ...]:
    grey, tint = divmod(packed, 0x010101)
    return (f"#{packed:06x}", grey) if not tint else (f"#{packed:06x}",)


def _numbered(plane: NDArray[Any], path: Path) -> StoredValues:
    if plane.dtype == np.uint8:
        levels = np.flatnonzero(histogram(plane)).tolist()
        return StoredValues(plane, {level: (level, _hex([level] * 3)) for level in levels})
    values, codes = np.unique(plane.astype(np.float64), return_inverse=True)
    if not (np.isfinite(values) & (values == np.rint(values))).all():
        raise UserError(f"{path} holds values that are not whole numbers, so they name no class.")
    numbers: dict[int, tuple[Value, ...]] = {code: (int(n),) for code, n in enumerate(values)}
    return StoredValues(codes.reshape(plane.shape), numbers)


def _hex(colour: Any) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


def _open(path: Path) -> Image.Image | NDArray[Any]:
    """An image whose colours need reading, or else the plane itself."""
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return _read_array(path)
    image = decode(path)
    if isinstance(image, np.ndarray):
        is_opaque = image.shape[2] == 3 or image[..., -1].min() == 65535
        colours = image[..., : 1 if image.shape[2] == 2 else 3]
        if is_opaque and (colours == colours[..., :1]).all():
            return np.ascontiguousarray(image[..., 0])
        return Image.fromarray(
            np.where(image.max(axis=(0, 1)) > 255, image >> 8, image).astype("u1")
        )
    if image.mode == "1":
        return np.asarray(image.convert("L"))
    return np.asarray(image) if image.mode in (*DEEP_MODES, "L") else image


def _read_array(path: Path) -> NDArray[Any]:
    with reading(path, "an array"):
        if path.suffix.lower() == ".npy":
            array = np.load(path, mmap_mode="r", allow_pickle=False)
        else:
            array = _only_matrix(path)
    if array.ndim > 2:
        array = array.squeeze()
    if array.ndim != 2 or array.dtype.kind not in "buif":
        raise UserError(f"{path} holds {array.dtype} of shape {array.shape}, not H×W numbers.")
    check_pixel_count(array.shape[0], array.shape[1], path)
    return np.array(array, order="C")


def _only_matrix(path: Path) -> NDArray[Any]:
    from scipy.io import loadmat, whosmat  # Slow to import, and seldom needed.

    matrices = {name: shape for name, shape, _ in whosmat(path) if sum(n > 1 for n in shape) > 1}
    if len(matrices) != 1:
        raise UserError(f"{path} must hold one matrix, but holds {sorted(matrices) or 'none'}.")
    ((name, shape),) = matrices.items()
    check_pixel_count(shape[0], shape[1], path)
    return loadmat(path, variable_names=[name])[name]


def _palette(image: Image.Image) -> NDArray[Any]:
    palette = np.zeros(768, np.uint8)
    listed = image.getpalette() or []
    palette[: len(listed)] = listed
    return palette.reshape(256, 3)


def _used(image: Image.Image) -> list[int]:
    return np.flatnonzero(image.histogram()).tolist()


def _has_class_palette(image: Image.Image, indexed: bool) -> bool:
    """Whether the indices are the classes. Elsewhere they are an encoder's arbitrary choice."""
    if (image.getpalette() or [])[:6] in _LABEL_PALETTES:
        return True
    # Judged by the palette, not by the colours in use: a file may lack any of its set's classes.
    palette = _palette(image)
    if indexed:
        return not _is_grey(palette)
    if image.format != "PNG" or any(image.histogram()[2:]) or _is_grey(palette[:2]):
        return False
    # Of two colours, black is the background wherever it is in the palette.
    return bool(palette[:2].max(axis=1).min() > _GREY_SPREAD)


def _is_grey(colours: NDArray[Any]) -> bool:
    red, green, blue = (colours[..., channel].astype(np.int16) for channel in range(3))
    return bool(max(np.abs(red - green).max(), np.abs(blue - green).max()) <= _GREY_SPREAD)


def _without_alpha(image: Image.Image, keep_paint: bool = False) -> Image.Image:
    """Transparent is background. The alpha of a cut-out, or of one paint, is the mask.

    With `keep_paint`, a paint other than black stays as it is, for a declaration to name.
    """
    if not image.has_transparency_data:
        return image
    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    opacity = np.asarray(alpha)
    if opacity.min() == opacity.max() > 0:
        return image.convert("RGB")
    solid = opacity >= max(int(opacity.max()) // 2, 1)
    paint = np.asarray(image)[solid, :3]
    if paint.size == 0 or not _is_drawing(paint):
        return alpha
    if np.ptp(paint, axis=0).max() <= _GREY_SPREAD and not (keep_paint and paint.any()):
        return alpha
    shown = Image.fromarray(solid) if keep_paint else alpha
    return Image.composite(image.convert("RGB"), Image.new("RGB", image.size), shown)


def _is_drawing(pixels: NDArray[np.uint8]) -> bool:
    """Whether a run of N×3 pixels has few colours, each mostly like the one before."""
    packed = pixels.astype(np.int32) @ [1 << 16, 1 << 8, 1]
    commonest = np.sort(np.unique(packed, return_counts=True)[1])[-_PAINTS:]
    changes = np.count_nonzero(np.diff(packed))
    return bool(commonest.sum() >= _PAINTED_SHARE * len(packed) and changes < len(packed) / 3)


def _strength_of_one_colour(
    colours: NDArray[Any], path: str | Path, graded: bool, lossy: bool
) -> tuple[NDArray[np.uint8], Colour]:
    """Brightness of a picture painted in one colour on a dark ground, that colour being 255."""
    strength = np.maximum(np.maximum(colours[..., 0], colours[..., 1]), colours[..., 2])
    peak = int(strength.max())
    painted = strength > peak // 2
    hues = colours[painted] / strength[painted, None].astype(np.float32)
    hue = np.median(hues, axis=0)
    colour = tuple(np.rint(hue * peak).astype(int).tolist())
    strays = (np.abs(hues - hue).max(axis=1) > (0.5 if lossy else 0.25)).mean()
    few = Image.fromarray(colours).getcolors(2) is not None
    if few and strays == 0 and hues.std(axis=0).max() < 0.01:
        return painted * np.uint8(255), colour
    if few or not graded or strays > (0.05 if lossy else 0):
        raise UnclearLabels(
            f"{path} has several colours, so its foreground is not clear: is it a photo, an "
            "overlay, a heat map or a mask of several classes?"
        )
    return np.rint(strength * np.float32(255 / peak)).astype(np.uint8), colour
