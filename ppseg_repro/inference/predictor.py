"""From a photo to probabilities at the photo's size."""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import paddle
from PIL import Image, ImageOps

from ppseg_repro.backend import kernels
from ppseg_repro.backend.device import Device
from ppseg_repro.data import scale as scales
from ppseg_repro.data.scan_plan import MARGIN, planned, without_margin
from ppseg_repro.data.test_time import Augmentation, Preprocessing, SizeChange, restored
from ppseg_repro.errors import Diverged, UserError, explained
from ppseg_repro.inference.arrays import ARRAYS
from ppseg_repro.inference.tiles import TILE, Floats, run_tiled
from ppseg_repro.io.photos import Photo, as_photo, channels_of, white_level_of
from ppseg_repro.io.scans import Scan
from ppseg_repro.metrics.base import Array
from ppseg_repro.models.blocks.transformer import fold_adapters
from ppseg_repro.recipes.trained import Trained
from ppseg_repro.weights.record import Scale, ScanPlan, TrainingData

_STOCK_STRIDE = 32
_ONE_AT_A_TIME = threading.RLock()
"""One for all models, as Paddle's choice of a card and Numba's fallback pool are the process's."""


class ModelInput(NamedTuple):
    """A preprocessed photo."""

    image: Floats
    """1×channels×H×W."""
    changes: list[SizeChange]
    zoom: float | None = None
    """The factor that brought it to the training's scale, if it needed one."""


@dataclass
class Predictor:
    """A model in evaluation mode with its preprocessing. Call it on an RGB array."""

    model: paddle.nn.Layer
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    augmentation: Augmentation = field(default_factory=Augmentation)
    device: Device = field(default_factory=Device)
    scale: Scale | None = None
    """Photos are brought to this. With None they keep their size."""
    threshold: float = 0.5
    binarise: Callable[[Array, float], Array] = np.greater_equal
    class_names: tuple[str, ...] | None = None
    white_level: int | None = None
    """The stored value of white in 16-bit photos, if it is to be just that."""
    trained_white_level: int | None = None
    tile: int = TILE
    scans: ScanPlan | None = None
    """Set for a model of volumes."""

    @classmethod
    def of(cls, trained: Trained, device: Device, split: str | None = None) -> "Predictor":
        """The trained model on `device`, with the transforms of `split` or else of any photo."""
        recipe, data = trained.recipe, trained.record.data or TrainingData()
        with device.active():
            model = trained.model(split)
            if getattr(model, "axes", 2) == 3 and not data.scans:
                raise UserError(
                    f"{trained.weights} does not record the spacing of its scans. Name the "
                    "checkpoint's whole folder, with its state.json."
                )
            fold_adapters(model)
            device.accelerate(model)
        return cls(
            model,
            recipe.preprocessing(split),
            recipe.augmentation,
            device,
            data.scale if recipe.matches_scale else None,
            trained.record.threshold,
            getattr(recipe.scorer(), "binarise", np.greater_equal),
            data.class_names,
            recipe.white_level,
            data.white_level,
            scans=data.scans,
        )

    def __call__(self, photo: Array | Image.Image | Scan) -> Floats:
        """H×W foreground probabilities, or classes×H×W for more than two classes.

        `photo` is H×W or H×W×(1 to 4), of any depth, or a Pillow image. A model of volumes takes
        what `io.scans.read_scan` gives, and its results have that scan's D×H×W.
        """
        if isinstance(photo, Scan):
            return self.predict([self.prepare(photo)])[0]
        upright = ImageOps.exif_transpose(photo) if isinstance(photo, Image.Image) else photo
        pixels = channels_of(upright, "The photo")
        is_deep = pixels.dtype.kind in "ui" and pixels.itemsize > 1
        white = self.white_level_for(white_level_of(pixels) if is_deep else None)
        return self.predict([self.prepare(as_photo(pixels, white_level=white))])[0]

    @property
    def sees_whole_photos(self) -> bool:
        """Whether every photo is resized to one size, whatever its own."""
        sizes = {tuple(self.preprocessing.size_for((side, side))) for side in (64, 128)}
        return self.scale is None and len(sizes) == 1

    def white_level_for(self, found: int | None) -> int | None:
        """For photos whose values reach the level `found`: training's, unless they exceed it."""
        return found and (self.white_level or max(found, self.trained_white_level or 0))

    def prepare(self, photo: Photo | Scan) -> ModelInput:
        """The first half of a call, for a photo from `as_photo` or a scan."""
        if isinstance(photo, Scan) and self.scans:
            change = SizeChange("resize", photo.voxels.shape[1:])
            return ModelInput(planned(photo, self.scans, MARGIN)[None], [change])
        if isinstance(photo, Scan) or self.scans:
            kind = (
                "a scan from ppseg_repro.io.scans.read_scan" if self.scans else "photos, not scans"
            )
            raise UserError(f"This model takes {kind}.")
        with explained("The test-time transforms fail"):
            zoom, preprocessing = self._zoom(photo), self.preprocessing
            if zoom:
                size = [max(1, round(side * zoom)) for side in photo.shape[:2]]
                preprocessing = preprocessing.resizing_to(size)
            return ModelInput(*preprocessing(photo.transpose(2, 0, 1)[None], ARRAYS), zoom)

    def predict(self, batch: Sequence[ModelInput]) -> list[Floats]:
        """The second half, for inputs of one size."""
        return self.restored(batch, self.scores(batch))

    def scores(self, batch: Sequence[ModelInput]) -> Floats:
        """`predict`, short of bringing the probabilities to the photos' sizes."""
        return self._means(
            np.concatenate([each.image for each in batch]) if batch[1:] else batch[0].image
        )

    @staticmethod
    def restored(batch: Sequence[ModelInput], scores: Floats) -> list[Floats]:
        """The rest of `predict`."""
        return [_finished(own, each) for own, each in zip(scores, batch, strict=True)]

    @cached_property
    def is_reentrant(self) -> bool:
        """Whether calls from several threads run side by side. If not, they take turns."""
        return self.device.fast_kernels and kernels.is_reentrant(self.model)

    def mask(self, probabilities: Floats) -> Array:
        """H×W: a mask or thin edges at the recorded threshold; with more classes, their indices."""
        if probabilities.ndim > (3 if self.scans else 2):
            return probabilities.argmax(axis=0).astype(np.uint8)
        return self.binarise(probabilities, self.threshold)

    def labels(self, scan: Scan) -> Array:
        """A scan's class indices. At its own size it holds only two classes' scores at a time."""
        prepared = self.prepare(scan)
        means = self._means(prepared.image)[0]
        prepared = prepared._replace(image=np.empty(0, np.float32))
        best = _finished(means[:1], prepared)
        if len(means) == 1:
            return self.mask(best).view(np.uint8)
        classes = np.zeros(best.shape, np.uint8)
        for index in range(1, len(means)):
            scores = _finished(means[index : index + 1], prepared)
            classes[scores > best] = index
            np.maximum(best, scores, out=best)
        return classes

    def every_output(self, photo: Photo) -> dict[str, Floats]:
        """The probabilities of each of the model's outputs, by name, for a small photo."""
        prepared = self.prepare(photo)
        outputs = self._logits(prepared.image)
        names = getattr(self.model, "output_names", None) or range(len(outputs))
        return {
            str(name): _finished(_probabilities(logits)[0], prepared)
            for name, logits in zip(names, outputs, strict=False)
        }

    def _zoom(self, photo: Photo) -> float | None:
        if not (self.scale and (size := scales.measured(photo, self.scale.measure))):
            return None
        zooms = np.divide(self.preprocessing.size_for(photo.shape[:2]), photo.shape[:2])
        return scales.zoom_to(self.scale, size, zooms.tolist())

    def _means(self, images: Floats) -> Floats:
        means = self.augmentation.averaged(self._run, images, ARRAYS)
        return without_margin(means) if self.scans else means

    def _run(self, images: Floats) -> Floats:
        return run_tiled(
            lambda tile: _probabilities(self._logits(tile)[0]),
            images,
            min(self.tile, self._largest_tile),
        )

    @cached_property
    def _largest_tile(self) -> int:
        """An encoder whose cost grows faster than the area states a `largest_tile`."""
        return min(
            getattr(layer, "largest_tile", sys.maxsize) for layer in self.model.sublayers(True)
        )

    def _logits(self, batch: Floats) -> list[paddle.Tensor]:
        height, width = batch.shape[-2:]
        failure = explained(f"The model fails on {width}×{height} pixels")
        turn = nullcontext() if self.is_reentrant else _ONE_AT_A_TIME
        with turn, self.device.active(), self.device.products(), failure, paddle.no_grad():
            try:
                return self.model(paddle.to_tensor(np.ascontiguousarray(batch)))
            except ValueError:  # Some of PaddleSeg's models take only multiples of their stride.
                if self.scans:
                    raise
                margins = [
                    (0, 0),
                    (0, 0),
                    *((0, -side % _STOCK_STRIDE) for side in (height, width)),
                ]
                padded = self.model(paddle.to_tensor(np.pad(batch, margins, "symmetric")))
                return [logits[:, :, :height, :width] for logits in padded]


def _probabilities(logits: paddle.Tensor) -> Floats:
    """The softmax of N×classes×H×W. Of two classes, only the foreground is kept."""
    scores = logits.numpy().astype(np.float32, copy=False)
    if not np.isfinite(scores).all():
        raise Diverged("The model gave values that are not finite. Its weights have diverged.")
    with np.errstate(over="ignore"):
        if scores.shape[1] == 2:
            return 1 / (1 + np.exp(scores[:, :1] - scores[:, 1:]))
        scores = np.exp(scores - scores.max(axis=1, keepdims=True))
    return scores / scores.sum(axis=1, keepdims=True)


def _finished(scores: Floats, source: ModelInput) -> Floats:
    scores = ARRAYS.floats(restored(scores[None], source.changes, ARRAYS)[0])
    np.clip(scores, 0, 1, out=scores)
    return scores[0] if len(scores) == 1 else scores
