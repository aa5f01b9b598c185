"""Transforms that change a photo's values and leave its labels alone."""

import math
import random
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from paddleseg.cvlibs import manager

from ppseg_repro.data.pipeline import ByteTransform, Item
from ppseg_repro.errors import UserError
from ppseg_repro.io.photos import as_bytes

_RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_YIQ_TO_RGB = np.linalg.inv(_RGB_TO_YIQ)
_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)
_NOISE_POOL = 2**22


@manager.TRANSFORMS.add_component
class RandomColorJitter(ByteTransform):
    """Random brightness, contrast, saturation and hue as one colour matrix, then gamma.

    Each strength s draws a factor from [1 − s, 1 + s]; `hue` is a share of the colour circle,
    either way. It works on values in [0, 255], so it goes before `Normalize`.
    """

    def __init__(
        self,
        brightness: float = 0.0,
        contrast: float = 0.0,
        saturation: float = 0.0,
        hue: float = 0.0,
        gamma: float = 0.0,
    ) -> None:
        self.strengths = brightness, contrast, saturation, hue, gamma
        if not all(0 <= strength < 1 for strength in self.strengths):
            raise UserError("RandomColorJitter's strengths must be at least 0 and below 1")

    def __call__(self, item: Item) -> Item:
        brightness, contrast, saturation, hue, gamma = (
            random.uniform(1 - strength, 1 + strength) for strength in self.strengths
        )
        photo = _in_its_depth(item)
        cos, sin = saturation * math.cos(math.tau * hue), saturation * math.sin(math.tau * hue)
        chroma = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
        grey = _RGB_TO_YIQ[0] @ cv2.mean(photo)[:3]
        matrix = np.empty((3, 4))
        matrix[:, :3] = brightness * contrast * (_YIQ_TO_RGB @ chroma @ _RGB_TO_YIQ)
        matrix[:, 3] = brightness * (1 - contrast) * grey
        photo = cv2.transform(photo, matrix)
        if photo.dtype != np.uint8:
            photo = 255 * (photo.clip(0, 255) / 255) ** np.float32(gamma)
        elif gamma != 1:
            photo = cv2.LUT(photo, np.rint(255 * _LEVELS**gamma).astype(np.uint8))
        item["img"] = photo
        return item


@manager.TRANSFORMS.add_component
class RandomGaussianNoise(ByteTransform):
    """With probability `prob`, add noise whose deviation, in grey levels, is up to `max_sigma`."""

    def __init__(self, max_sigma: float = 5.0, prob: float = 0.5) -> None:
        self.max_sigma = max_sigma
        self.prob = prob

    def __call__(self, item: Item) -> Item:
        if random.random() < self.prob:
            photo = _in_its_depth(item)
            noise = _standard_noise(photo.size).reshape(photo.shape)
            sigma = random.uniform(0, self.max_sigma)
            if photo.dtype == np.uint8:
                item["img"] = cv2.addWeighted(photo, 1, noise, sigma, 0, dtype=cv2.CV_8U)
            else:
                item["img"] = (photo + np.float32(sigma) * noise).clip(0, 255)
        return item


@manager.TRANSFORMS.add_component
class DivideByMax(ByteTransform):
    """Stretch a photo so that its largest value is 255: with `Normalize`, U2-Net's own scaling."""

    def __call__(self, item: Item) -> Item:
        largest = float(item["img"].max())
        item["img"] = item["img"] * np.float32(255 / largest if largest > 0 else 1)
        return item


def _in_its_depth(item: Item) -> NDArray[Any]:
    """8-bit photos are fastest as bytes, even after PaddleSeg's transforms made floats of them."""
    return item["img"] if item.get("precise") else as_bytes(item["img"])


def _standard_noise(count: int) -> NDArray[np.float32]:
    """A random stretch of a fixed pool: drawing afresh costs more than the rest of a sample."""
    if count > 0.8 * _NOISE_POOL:
        return np.random.default_rng(random.getrandbits(64)).standard_normal(count, np.float32)
    start = random.randrange(_NOISE_POOL - count)
    return _noise_pool()[start : start + count]


@cache
def _noise_pool() -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal(_NOISE_POOL, np.float32)
