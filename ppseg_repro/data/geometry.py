"""Geometric augmentation. Each transform is one warp, from the photo straight to the crop."""

import math
import random
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from paddleseg.cvlibs import manager

from ppseg_repro.data.base import choose
from ppseg_repro.data.pipeline import ByteTransform, Item
from ppseg_repro.errors import UserError
from ppseg_repro.io.classes import IGNORE_INDEX

LABEL_MODES = ("nearest", "linear", "lines")

Size = tuple[int, int]
"""Width and height, in PaddleSeg's order."""
Matrix = NDArray[np.float64]


@manager.TRANSFORMS.add_component
class RandomWarp(ByteTransform):
    """Scale, rotation, flips, shift and crop. Labels outside the photo are ignored by the loss.

    Args:
        size: The crop's side, or its [width, height].
        scale: A magnification, or the [lowest, highest] of a log-uniform one.
        base_scale: Multiplies `scale`, for a set that is tested at another size than its own.
        fit: First stretch the whole photo to `size`, as `Resize` does at test time.
        rotation: The largest angle, in degrees either way.
        hflip: Mirror half of the samples.
        vflip: Turn half of them upside down.
        shift: How far the crop may leave the photo, as a share of the crop's size.
        label_interp: `nearest` keeps a label's values; `linear` makes a soft label of a
            two-class one (with more it is `nearest`); `lines` is `nearest` that loses no
            thin line when it shrinks.
        fill: The grey level around the photo. By default the photo is mirrored there.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        scale: float | Sequence[float] = 1.0,
        base_scale: float = 1.0,
        fit: bool = False,
        rotation: float = 0.0,
        hflip: bool = False,
        vflip: bool = False,
        shift: float = 0.0,
        label_interp: str = "nearest",
        fill: float | None = None,
    ) -> None:
        self.size = _as_size(size)
        self.log_scales = [math.log(base_scale * s) for s in _positive_pair("scale", scale)]
        self.base_scale, self.fit = base_scale, fit
        self.rotation = _one_number("rotation", rotation)
        self.hflip = hflip
        self.vflip = vflip
        self.shift = _one_number("shift", shift)
        self.label_interp = choose("label_interp", label_interp, LABEL_MODES)
        self.fill = fill

    def __call__(self, item: Item) -> Item:
        source = _size_of(item["img"])
        linear = _similarity(
            math.exp(random.uniform(*self.log_scales)),
            random.uniform(-self.rotation, self.rotation),
            self.hflip and random.random() < 0.5,
            self.vflip and random.random() < 0.5,
        )
        if self.fit:
            linear *= np.divide(self.size, source)[:, None]
        matrix = _aim(linear, source, self.size, self._offset(linear, source))
        return warp(item, matrix, self.size, self.label_interp, self.fill)

    def _offset(self, linear: Matrix, source: Size) -> Matrix:
        """Where the photo's centre lands, from the crop's: anywhere that keeps the crop filled."""
        inverse = _inverse(linear)
        room = np.maximum(source - np.abs(inverse) @ self.size, 0) / 2
        return linear @ _uniform(room) + _uniform(np.multiply(self.shift, self.size))


@manager.TRANSFORMS.add_component
class HEDAugmentation(ByteTransform):
    """One of HED's 96 variants of a photo: 16 rotations, mirrored or not, at three scales.

    The rotated photo is cut to its largest inner rectangle. So that samples can be batched,
    that is then cropped at random to `size`, or padded with pixels that the loss ignores.
    """

    def __init__(
        self,
        size: int | Sequence[int] = 400,
        rotations: int = 16,
        scales: Sequence[float] = (0.5, 1.0, 1.5),
    ) -> None:
        self.size = _as_size(size)
        self.variants = [
            (scale, 360 * step / rotations, mirrored)
            for scale in scales
            for step in range(rotations)
            for mirrored in (False, True)
        ]

    def __call__(self, item: Item) -> Item:
        scale, angle, mirrored = random.choice(self.variants)
        source = _size_of(item["img"])
        whole = np.maximum(np.floor(scale * inner_rectangle(source, angle) + 1e-6), 1)
        kept = _as_size(np.minimum(whole, self.size))
        linear = _similarity(scale, angle, mirrored, False)
        item = warp(item, _aim(linear, source, kept, _uniform((whole - kept) / 2)), kept, "lines")
        margins = 0, self.size[1] - kept[1], 0, self.size[0] - kept[0]
        item["img"] = cv2.copyMakeBorder(item["img"], *margins, cv2.BORDER_REFLECT)
        for key in item.get("gt_fields", []):
            item[key] = cv2.copyMakeBorder(
                item[key], *margins, cv2.BORDER_CONSTANT, value=IGNORE_INDEX
            )
        return item


def inner_rectangle(size: Size, degrees: float) -> Matrix:
    """Width and height of the largest upright rectangle inside a rotated one."""
    width, height = size
    sin, cos = abs(math.sin(math.radians(degrees))), abs(math.cos(math.radians(degrees)))
    if min(size) <= 2 * sin * cos * max(size) + 1e-9:
        # Only two corners touch, both on the long sides.
        divisors = (sin, cos) if width >= height else (cos, sin)
        return min(size) / 2 / np.array(divisors)
    return np.array([width * cos - height * sin, height * cos - width * sin]) / (cos**2 - sin**2)


def warp(
    item: Item, matrix: Matrix, size: Size, label_interp: str, fill: float | None = None
) -> Item:
    """Move the photo and its labels by `matrix`, which maps their pixels to the output's."""
    item["img"] = cv2.warpAffine(
        item["img"],
        matrix,
        size,
        flags=cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REFLECT if fill is None else cv2.BORDER_CONSTANT,
        borderValue=(fill or 0,) * 3,
    )
    for key in item.get("gt_fields", []):
        label = item[key]
        item[key] = cv2.warpAffine(
            label, matrix, size, flags=cv2.INTER_NEAREST, borderValue=IGNORE_INDEX
        )
        if label_interp == "linear" and item.get("num_classes") == 2:
            item[key] = _interpolate(label, matrix, item[key])
        elif label_interp == "lines" and np.hypot(*matrix[:, :2].T).min() < 0.999:
            _draw_lines(label, matrix, item[key])
    return item


def _interpolate(label: NDArray[Any], matrix: Matrix, nearest: NDArray[Any]) -> NDArray[np.float32]:
    if label.dtype == np.float32:
        source, unit = cv2.threshold(label, 1, 0, cv2.THRESH_TOZERO_INV)[1], 1
    else:  # As 0 and 255 it can be interpolated without making the whole of it float.
        source, unit = (label == 1).view(np.uint8) * np.uint8(255), 255
    soft = cv2.warpAffine(source, matrix, _size_of(nearest), borderMode=cv2.BORDER_REPLICATE)
    soft = np.minimum(soft / np.float32(unit), 1, dtype=np.float32)
    soft[nearest == IGNORE_INDEX] = IGNORE_INDEX
    return soft


def _draw_lines(label: NDArray[Any], matrix: Matrix, output: NDArray[Any]) -> None:
    """Carry every marked pixel to where it lands: sampling skips some, and would break lines."""
    marked = np.flatnonzero(label > 0)
    rows, columns = np.divmod(marked, label.shape[1])
    x, y = (np.rint(a * columns + b * rows + c).astype(np.intp) for a, b, c in matrix)
    inside = (x >= 0) & (x < output.shape[1]) & (y >= 0) & (y < output.shape[0])
    np.maximum.at(output, (y[inside], x[inside]), label.ravel()[marked[inside]])


def _similarity(scale: float, degrees: float, hflip: bool, vflip: bool) -> Matrix:
    cos, sin = scale * math.cos(math.radians(degrees)), scale * math.sin(math.radians(degrees))
    x, y = -1 if hflip else 1, -1 if vflip else 1
    return np.array([[cos * x, sin * x], [-sin * y, cos * y]])


def _inverse(linear: Matrix) -> Matrix:
    (a, b), (c, d) = linear.tolist()
    return np.array([[d, -b], [-c, a]]) / (a * d - b * c)


def _aim(linear: Matrix, source: Size, target: Size, offset: Matrix) -> Matrix:
    """The 2×3 map that applies `linear` and puts the source's centre `offset` from the target's."""
    translation = np.subtract(target, 1) / 2 + offset - linear @ np.subtract(source, 1) / 2
    if np.abs(linear - np.rint(linear)).max() < 1e-9 and np.abs(linear).max() < 1.5:
        translation = np.rint(translation)  # A plain crop or flip copies pixels, without blur.
    return np.column_stack([linear, translation])


def _uniform(limits: Matrix) -> Matrix:
    return np.array([random.uniform(-limit, limit) for limit in limits.tolist()])


def _size_of(array: NDArray[Any]) -> Size:
    return array.shape[1], array.shape[0]


def _as_size(size: Any) -> Size:
    width, height = _positive_pair("size", size)
    if width % 1 or height % 1:
        raise UserError(f"`size` is {size!r}; it counts whole pixels")
    return int(width), int(height)


def _one_number(name: str, value: Any) -> float:
    if not isinstance(value, int | float):
        raise UserError(f"`{name}` is {value!r}; it must be one number, the limit either way")
    return value


def _positive_pair(name: str, value: Any) -> list[float]:
    pair = np.ravel(value)
    if pair.dtype.kind not in "iuf" or len(pair) not in (1, 2) or not (pair > 0).all():
        raise UserError(f"`{name}` is {value!r}; it must be one positive number or two")
    return [float(pair[0]), float(pair[-1])]
