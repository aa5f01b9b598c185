"""From a photo to probabilities at the photo's size."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
import paddle
from numpy.typing import NDArray

from ppseg_repro.engine.tiles import Floats, run_tiled
from ppseg_repro.errors import UserError
from ppseg_repro.io.images import MAX_PIXELS, as_photo


@dataclass(frozen=True)
class Augmentation:
    """Test-time scales and flips, whose probabilities are averaged."""

    scales: Sequence[float] = (1.0,)
    flip_horizontal: bool = False
    flip_vertical: bool = False

    def __post_init__(self) -> None:
        scales = np.atleast_1d(self.scales).tolist()
        if not scales or not all(isinstance(each, int | float) and each > 0 for each in scales):
            raise UserError(f"scales must be numbers above 0, not {self.scales}.")
        object.__setattr__(self, "scales", [float(each) for each in scales])

    def flips(self) -> list[tuple[int, ...]]:
        """Each choice of axes to reverse in an H×W array."""
        axes = [0] * self.flip_vertical + [1] * self.flip_horizontal
        return [each for n in range(len(axes) + 1) for each in itertools.combinations(axes, n)]


@dataclass
class Predictor:
    """A model in evaluation mode with its preprocessing. Call it on an RGB array."""

    model: paddle.nn.Layer
    preprocessing: Sequence[Any]
    augmentation: Augmentation = field(default_factory=Augmentation)
    threshold: float = 0.5
    binarise: Callable[[NDArray[Any], float], NDArray[Any]] = np.greater_equal

    def __call__(self, photo: NDArray[Any]) -> Floats:
        """H×W foreground probabilities, or classes×H×W for more than two classes."""
        photo = as_photo(photo)
        image, shown = self._preprocess(photo)
        views = list(itertools.product(self.augmentation.scales, self.augmentation.flips()))
        total = self._view(image, *views[0])
        for scale, axes in views[1:]:
            total += self._view(image, scale, axes)
        total /= len(views)
        if not np.isfinite(total).all():
            raise UserError("The model gave values that are not finite. Its weights have diverged.")
        scores = _restore(total, shown)
        np.clip(scores, 0, 1, out=scores)
        return scores[0] if len(scores) == 1 else scores

    def mask(self, probabilities: Floats) -> NDArray[Any]:
        """A mask or thin edges at the recorded threshold; with more classes, their indices."""
        if probabilities.ndim == 3:
            return probabilities.argmax(axis=0).astype(np.uint8)
        return self.binarise(probabilities, self.threshold)

    def every_output(self, photo: NDArray[np.uint8]) -> dict[str, Floats]:
        """The probabilities of each of the model's outputs, by name, for a small photo."""
        image, shown = self._preprocess(photo)
        outputs = self._logits(image)
        names = getattr(self.model, "output_names", None) or range(len(outputs))
        return {
            str(name): _restore(_probabilities(logits), shown)
            for name, logits in zip(names, outputs, strict=False)
        }

    def _preprocess(self, photo: NDArray[np.uint8]) -> tuple[Floats, list[Any]]:
        data: dict[str, Any] = {"img": photo.astype(np.float32), "trans_info": [], "gt_fields": []}
        for transform in self.preprocessing:
            before, steps = data["img"].shape[:2], len(data["trans_info"])
            data = transform(data)
            if data["img"].shape[:2] != before and len(data["trans_info"]) == steps:
                raise UserError(
                    f"{type(transform).__name__} cannot be undone, so it has no place among "
                    "the transforms of val_dataset or test_dataset."
                )
        return data["img"], data["trans_info"]

    def _view(self, image: Floats, scale: float, axes: tuple[int, ...]) -> Floats:
        size = image.shape[:2]
        height, width = (max(1, int(side * scale + 0.5)) for side in size)
        if height * width > MAX_PIXELS:
            raise UserError(
                f"At scale {scale} the image is {width}×{height}, "
                f"past the limit of {MAX_PIXELS // 10**6} megapixels."
            )
        scaled = image if (height, width) == size else cv2.resize(image, (width, height))
        scores = run_tiled(
            lambda tile: _probabilities(self._logits(tile)[0]), np.flip(scaled, axes)
        )
        return _resize(np.flip(scores, [axis + 1 for axis in axes]), size)

    def _logits(self, image: Floats) -> list[paddle.Tensor]:
        batch = np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32)
        with paddle.no_grad():
            return self.model(paddle.to_tensor(batch))


def _probabilities(logits: paddle.Tensor) -> Floats:
    """Softmax over classes×H×W. Of two classes, only the foreground is kept."""
    scores = logits.astype("float32").numpy()[0]
    scores = np.exp(scores - scores.max(axis=0))
    return (scores[1:] if len(scores) == 2 else scores) / scores.sum(axis=0)


def _resize(scores: Floats, size: Sequence[int]) -> Floats:
    if scores.shape[1:] == tuple(size):
        return np.ascontiguousarray(scores)
    return np.stack([cv2.resize(each, (size[1], size[0])) for each in scores])


def _restore(scores: Floats, trans_info: list[Any]) -> Floats:
    """Undo the resizing and padding that PaddleSeg's transforms noted."""
    for kind, (height, width) in reversed(trans_info):
        scores = (
            _resize(scores, (height, width)) if kind == "resize" else scores[:, :height, :width]
        )
    return scores
