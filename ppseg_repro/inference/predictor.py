"""From a photo to probabilities at the photo's size."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np
import paddle
from numpy.typing import NDArray
from paddleseg.transforms import LimitLong, Normalize, Resize, ResizeByLong, ResizeByShort
from PIL import Image, ImageOps

from ppseg_repro.data.pipeline import Item, Transform, apply_transforms
from ppseg_repro.errors import Diverged, UserError, explained
from ppseg_repro.inference.tiles import TILE, WHOLE_PIXELS, Floats, empty_scores, run_tiled
from ppseg_repro.io.images import MAX_PIXELS, as_photo

_RESIZES = (Resize, ResizeByLong, ResizeByShort, LimitLong)
_STOCK_STRIDE = 32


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

    def flips(self) -> list[tuple[int, ...]]:
        """Each choice of axes to reverse in an H×W array."""
        axes = [0] * self.flip_vertical + [1] * self.flip_horizontal
        return [each for n in range(len(axes) + 1) for each in itertools.combinations(axes, n)]


class ModelInput(NamedTuple):
    """A preprocessed photo."""

    image: Floats
    """Channels×H×W."""
    steps: list[Any]
    """How its size came about: PaddleSeg's `trans_info`."""


@dataclass
class Predictor:
    """A model in evaluation mode with its preprocessing. Call it on an RGB array."""

    model: paddle.nn.Layer
    preprocessing: Sequence[Any]
    augmentation: Augmentation = field(default_factory=Augmentation)
    threshold: float = 0.5
    binarise: Callable[[NDArray[Any], float], NDArray[Any]] = np.greater_equal
    tile: int = TILE

    def __call__(self, photo: NDArray[Any] | Image.Image) -> Floats:
        """H×W foreground probabilities, or classes×H×W for more than two classes."""
        if isinstance(photo, Image.Image):
            photo = as_photo(ImageOps.exif_transpose(photo))
        return self.predict([self.prepare(photo)])[0]

    def prepare(self, photo: NDArray[Any]) -> ModelInput:
        photo = as_photo(photo)
        with explained("The test-time transforms fail"):
            transforms = [_undoable(each) for each in self.preprocessing]
            photo, steps = _shrink_smoothly(photo, self.preprocessing)
            item = apply_transforms(transforms[len(steps) :], photo)
        return ModelInput(item["img"], steps + item["trans_info"])

    def predict(self, batch: Sequence[ModelInput]) -> list[Floats]:
        """The probabilities of inputs of one size, from one pass a view."""
        planes = np.concatenate([each.image for each in batch]) if batch[1:] else batch[0].image
        views = list(itertools.product(self.augmentation.scales, self.augmentation.flips()))
        total = self._view(planes, len(batch), *views[0])
        for view in views[1:]:
            total += self._view(planes, len(batch), *view)
        total /= len(views)
        maps = []
        for scores, each in zip(np.split(total, len(batch)), batch, strict=True):
            scores = _restore(scores, each.steps)
            np.clip(scores, 0, 1, out=scores)
            maps.append(scores[0] if len(scores) == 1 else scores)
        return maps

    def mask(self, probabilities: Floats) -> NDArray[Any]:
        """A mask or thin edges at the recorded threshold; with more classes, their indices."""
        if probabilities.ndim == 3:
            return probabilities.argmax(axis=0).astype(np.uint8)
        return self.binarise(probabilities, self.threshold)

    def every_output(self, photo: NDArray[np.uint8]) -> dict[str, Floats]:
        """The probabilities of each of the model's outputs, by name, for a small photo."""
        image, steps = self.prepare(photo)
        outputs = self._logits(image[None])
        names = getattr(self.model, "output_names", None) or range(len(outputs))
        return {
            str(name): _restore(_probabilities(logits), steps)
            for name, logits in zip(names, outputs, strict=False)
        }

    def _view(self, planes: Floats, photos: int, scale: float, axes: tuple[int, ...]) -> Floats:
        """From the channels of each photo in turn to the classes of each photo in turn."""
        height, width = (max(1, int(side * scale + 0.5)) for side in planes.shape[1:])
        if height * width > MAX_PIXELS:
            raise UserError(
                f"At scale {scale} the image is {width}×{height}, "
                f"past the limit of {MAX_PIXELS // 10**6} megapixels."
            )

        def run(tile: Floats) -> Floats:
            return _probabilities(self._logits(tile.reshape(photos, -1, *tile.shape[1:]))[0])

        flipped = [axis + 1 for axis in axes]
        scores = run_tiled(run, np.flip(_resize(planes, (height, width)), flipped), self.tile)
        return _resize(np.flip(scores, flipped), planes.shape[1:])

    def _logits(self, batch: Floats) -> list[paddle.Tensor]:
        height, width = batch.shape[2:]
        with explained(f"The model fails on {width}×{height} pixels"), paddle.no_grad():
            try:
                return self.model(paddle.to_tensor(np.ascontiguousarray(batch)))
            except ValueError:  # Some of PaddleSeg's models take only multiples of their stride.
                margins = [
                    (0, 0),
                    (0, 0),
                    (0, -height % _STOCK_STRIDE),
                    (0, -width % _STOCK_STRIDE),
                ]
                padded = self.model(paddle.to_tensor(np.pad(batch, margins, "symmetric")))
                return [logits[:, :, :height, :width] for logits in padded]


def _undoable(transform: Transform) -> Transform:
    """`transform`, refusing a change of size that it does not note, such as a crop."""

    def checked(item: Item) -> Item:
        size, steps = item["img"].shape[:2], len(item["trans_info"])
        item = transform(item)
        if item["img"].shape[:2] != size and len(item["trans_info"]) == steps:
            raise UserError(
                f"{type(transform).__name__} cannot be undone, so it has no place among "
                "the transforms of val_dataset or test_dataset."
            )
        return item

    return transform if isinstance(transform, Normalize) else checked


def _shrink_smoothly(
    photo: NDArray[np.uint8], transforms: Sequence[Transform]
) -> tuple[NDArray[np.uint8], list[Any]]:
    """Do a large photo's first resize by averaging: interpolation would skip most of its pixels."""
    is_large = photo.shape[0] * photo.shape[1] > WHOLE_PIXELS
    if not (is_large and transforms and isinstance(transforms[0], _RESIZES)):
        return photo, []
    height, width = transforms[0]({"img": photo, "trans_info": []})["img"].shape[:2]
    if 2 * height > photo.shape[0] and 2 * width > photo.shape[1]:
        return photo, []
    small = Image.fromarray(photo).resize((width, height), Image.Resampling.BOX)
    return np.array(small), [("resize", photo.shape[:2])]


def _probabilities(logits: paddle.Tensor) -> Floats:
    """The softmax of N×classes×H×W, as planes. Of two classes, only the foreground is kept."""
    scores = logits.astype("float32").numpy()
    if not np.isfinite(scores).all():
        raise Diverged("The model gave values that are not finite. Its weights have diverged.")
    with np.errstate(over="ignore"):
        if scores.shape[1] == 2:
            return 1 / (1 + np.exp(scores[:, 0] - scores[:, 1]))
        scores = np.exp(scores - scores.max(axis=1, keepdims=True))
    return (scores / scores.sum(axis=1, keepdims=True)).reshape(-1, *scores.shape[2:])


def _resize(planes: Floats, size: Sequence[int]) -> Floats:
    if planes.shape[1:] == tuple(size):
        return np.ascontiguousarray(planes)
    resized = empty_scores(len(planes), *size)
    skips_pixels = planes[0].size > max(WHOLE_PIXELS, 4 * resized[0].size)
    method = cv2.INTER_AREA if skips_pixels else cv2.INTER_LINEAR
    for plane, target in zip(planes, resized, strict=True):
        cv2.resize(plane, (size[1], size[0]), target, interpolation=method)
    return resized


def _restore(scores: Floats, trans_info: list[Any]) -> Floats:
    """Undo the resizing and padding that PaddleSeg's transforms noted."""
    for kind, (height, width) in reversed(trans_info):
        scores = (
            _resize(scores, (height, width)) if kind == "resize" else scores[:, :height, :width]
        )
    return scores
