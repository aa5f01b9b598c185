"""Runs a config's transforms, this project's and PaddleSeg's mixed, on one photo."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from paddleseg.transforms import Normalize

from ppseg_repro.errors import UserError

Item = dict[str, Any]
"""PaddleSeg's dictionary: `img` H×W×3 in [0, 255], and the labels that `gt_fields` names."""
Transform = Callable[[Item], Item]


class ByteTransform:
    """A transform that takes uint8 photos, the fast case, as well as PaddleSeg's float32 ones.

    It never writes to its input, which may be the cached original.
    """


class ScanTransform:
    """A transform of volumes. Its item has `img` C×D×H×W, `label`, `spacing` and `foreground`."""


def check_transforms(transforms: Sequence[Transform], axes: int) -> None:
    """Refuse one for other images, and one of values in [0, 255] that would get normalised ones."""
    for transform in transforms:
        if isinstance(transform, ScanTransform) != (axes == 3):
            kind = "scans, which take RandomPatch and RandomIntensity" if axes == 3 else "photos"
            raise UserError(f"{type(transform).__name__} is no transform for {kind}.")
    normalised = False
    for transform in transforms:
        if normalised and isinstance(transform, ByteTransform):
            raise UserError(f"{type(transform).__name__} must come before Normalize")
        normalised = normalised or isinstance(transform, Normalize)


def apply_transforms(
    transforms: Sequence[Transform],
    photo: NDArray[Any],
    label: NDArray[Any] | None = None,
    num_classes: int = 2,
) -> Item:
    """`img` as C×H×W float32 and, if given, `label` as int64, or as float32 if it is soft."""
    item: Item = {"img": photo, "trans_info": [], "gt_fields": [], "num_classes": num_classes}
    item["precise"] = photo.dtype != np.uint8
    if label is not None:
        item.update(label=label, gt_fields=["label"])
    for transform in transforms:
        if isinstance(transform, Normalize):
            # Stored plane by plane, its per-channel arithmetic runs in long vector loops.
            item["img"] = _planes(item["img"]).transpose(1, 2, 0)
        elif not isinstance(transform, ByteTransform):
            item["img"] = np.ascontiguousarray(item["img"], np.float32)
        item = transform(item)
    item["img"] = np.ascontiguousarray(item["img"].transpose(2, 0, 1), np.float32)
    if label is not None:
        soft = item["label"].dtype == np.float32
        item["label"] = item["label"].astype(np.float32 if soft else np.int64)
        # Sizes are only undone at test time, and lists of unequal length cannot be batched.
        item["trans_info"] = []
    del item["gt_fields"], item["num_classes"], item["precise"]
    return item


def _planes(photo: NDArray[Any]) -> NDArray[np.float32]:
    return np.array(cv2.split(photo), np.float32)
