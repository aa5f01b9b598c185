"""What happens around a model at test time, written once for the predictor and for an export.

The predictor passes arrays and an export passes symbols, each with its own `Maps`.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from paddleseg.transforms import LimitLong, Normalize, Resize, ResizeByLong, ResizeByShort

from ppseg_repro.data.colour import DivideByMax
from ppseg_repro.data.pipeline import Transform, apply_transforms
from ppseg_repro.errors import UserError

Size = Sequence[Any]
"""Height and width, after a volume's depth."""

_RESIZES = (Resize, ResizeByLong, ResizeByShort, LimitLong)


class Maps[X](Protocol):
    """Operations on N×C×H×W maps that arrays and symbols spell differently."""

    def floats(self, x: X | NDArray[Any]) -> X:
        """The values as float32 maps of this kind."""

    def size(self, x: X) -> Size:
        """Height and width."""

    def resize(self, x: X, size: Size) -> X:
        """Bilinear, with pixel centres at half-integers."""

    def rescale(self, x: X, factor: float) -> X:
        """`resize` to the nearest whole size, and at least one pixel."""

    def flip(self, x: X, axes: Sequence[int]) -> X:
        """Reverse these axes."""

    def peak(self, x: X) -> X:
        """N×1×1×1: each image's largest value, or a tiny one for a black image."""


@dataclass(frozen=True)
class Augmentation:
    """Test-time scales and flips, whose probabilities are averaged."""

    scales: Sequence[float] = (1.0,)
    flip_horizontal: bool = False
    flip_vertical: bool = False

    def __post_init__(self) -> None:
        scales = np.atleast_1d(self.scales).tolist()
        if not scales or not all(
            isinstance(each, int | float) and 0 < each < 100 for each in scales
        ):
            raise UserError(f"scales must be numbers between 0 and 100, not {self.scales}.")
        object.__setattr__(self, "scales", [float(each) for each in scales])

    def averaged[X: Any](self, run: Callable[[X], X], x: X, maps: Maps[X]) -> X:
        """The mean of `run` over every view of `x`, at the size of `x`."""
        axes = [x.ndim - 2] * self.flip_vertical + [x.ndim - 1] * self.flip_horizontal
        flips = [each for n in range(len(axes) + 1) for each in itertools.combinations(axes, n)]
        views = list(itertools.product(self.scales, flips))
        total: Any = None
        for scale, flipped in views:
            view = x if scale == 1 else maps.rescale(x, scale)
            scores = maps.flip(run(maps.flip(view, flipped)), flipped)
            scores = scores if scale == 1 else maps.resize(scores, maps.size(x))
            total = scores if total is None else total + scores
        return total if len(views) == 1 else total / len(views)


class SizeChange(NamedTuple):
    """An entry of PaddleSeg's `trans_info`."""

    kind: Literal["resize", "padding"]
    before: Size


@dataclass(frozen=True)
class Preprocessing:
    """A config's test-time transforms, on N×3×H×W values from 0 to 255."""

    transforms: Sequence[Transform] = ()

    def __call__[X: Any](self, x: X, maps: Maps[X]) -> tuple[X, list[SizeChange]]:
        """The model's input, and what `restored` needs."""
        changes = []
        for each in self.transforms:
            if isinstance(each, Normalize):
                mean, std = (maps.floats(v.reshape(1, -1, 1, 1)) for v in (each.mean, each.std))
                x = (maps.floats(x) / 255 - mean) / std
            elif isinstance(each, DivideByMax):
                x = maps.floats(x) * 255 / maps.peak(x)
            elif _is_bilinear(each):
                changes.append(SizeChange("resize", maps.size(x)))
                x = maps.resize(x, _resized(each, changes[-1].before))
            else:
                x = _by_paddleseg(each, x, changes)
        return maps.floats(x), changes

    def size_for(self, size: Size) -> Size:
        """The size that the transforms resize a photo of `size` to."""
        for each in self.transforms:
            size = _resized(each, size) if isinstance(each, _RESIZES) else size
        return size

    def resizing_to(self, size: Size) -> "Preprocessing":
        """The same, with one resize to `size` in place of its own."""
        others = [each for each in self.transforms if not isinstance(each, _RESIZES)]
        return Preprocessing([Resize(list(size[::-1])), *others])

    def refuse_unexportable(self) -> None:
        """Other transforms run only on arrays."""
        for each in self.transforms:
            if not (
                isinstance(each, Normalize | DivideByMax) or _is_bilinear(each) and _is_fixed(each)
            ):
                raise UserError(
                    f"This {type(each).__name__} cannot be exported. "
                    "The test-time transforms that can are Normalize, DivideByMax, and a LINEAR "
                    "Resize to a fixed size."
                )


def restored[X: Any](scores: X, changes: Sequence[SizeChange], maps: Maps[X]) -> X:
    """N×C×H×W scores at the size that the photo had before these changes."""
    for kind, size in reversed(changes):
        scores = (
            maps.resize(scores, size) if kind == "resize" else scores[..., : size[0], : size[1]]
        )
    return scores


def _is_bilinear(transform: Transform) -> bool:
    return isinstance(transform, _RESIZES) and getattr(transform, "interp", "LINEAR") == "LINEAR"


def _is_fixed(transform: Transform) -> bool:
    return isinstance(transform, Resize) and not (transform.keep_ratio or transform.size_divisor)


def _resized(transform: Any, size: Size) -> Size:
    if _is_fixed(transform):
        return list(transform.target_size[::-1])
    return transform({"img": np.zeros((*size, 3), np.uint8), "trans_info": []})["img"].shape[:2]


def _by_paddleseg(transform: Transform, x: Any, changes: list[SizeChange]) -> Any:
    item = apply_transforms([transform], x[0].transpose(1, 2, 0))
    if item["img"].shape[1:] != x.shape[2:] and not item["trans_info"]:
        raise UserError(
            f"{type(transform).__name__} cannot be undone, so it has no place among "
            "the transforms of val_dataset or test_dataset."
        )
    changes += map(SizeChange._make, item["trans_info"])
    return item["img"][None]
