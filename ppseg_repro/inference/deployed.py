"""The predictor as one Paddle layer, which can be exported: from raw pixels to probabilities."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from ppseg_repro.data.scan_plan import FLATTEST, MARGIN, window_scale, without_margin
from ppseg_repro.data.test_time import Size, restored
from ppseg_repro.inference.predictor import Predictor


class TensorMaps:
    """See `data.test_time.Maps`. Sizes are symbols here, so that an export serves every size."""

    def floats(self, x: Tensor | np.ndarray) -> Tensor:
        """An array becomes a constant of the program."""
        return paddle.assign(x.astype(np.float32)) if isinstance(x, np.ndarray) else x

    def resize(self, x: Tensor, size: Size) -> Tensor:
        """Linear along each axis."""
        if x.ndim == 5:
            return F.interpolate(x, size=size, mode="trilinear", data_format="NCDHW")
        return F.interpolate(x, size=size, mode="bilinear")

    def rescale(self, x: Tensor, factor: float) -> Tensor:
        """In double precision, so that sizes round as they do in the predictor."""
        # A program of Paddle 2 holds no float64 constants, so the factor enters as two integers.
        ratio = Fraction(factor).limit_denominator(10**9).as_integer_ratio()
        above, below = (paddle.assign(np.array([n], np.int64)).astype("float64") for n in ratio)
        sides = paddle.shape(x)[2:].astype("float64") * (above / below)
        size = (sides + paddle.full([1], 0.5, "float64")).astype("int32")
        return self.resize(x, paddle.maximum(size, paddle.ones_like(size)))

    def flip(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        """paddle2onnx cannot convert `paddle.flip` along an axis of unknown length."""
        for axis in axes:
            last = paddle.shape(x)[axis].astype("int64") - 1
            x = paddle.gather(x, last - paddle.arange(last + 1), axis=axis)
        return x

    def size(self, x: Tensor) -> Size:
        """Two symbols."""
        return paddle.shape(x)[2:].astype("int32")

    def peak(self, x: Tensor) -> Tensor:
        """N×1×1×1."""
        return paddle.clip(x.max(axis=[1, 2, 3], keepdim=True), min=1e-6)


class DeployedModel(nn.Layer):
    """Takes N×3×H×W RGB values from 0 to 255, or N×C×D×H×W values of scans at the planned spacing.

    Returns N×classes×H×W probabilities or, with `indices`, N×H×W int32 classes. Two classes are
    then parted at the predictor's threshold.
    """

    def __init__(self, predictor: Predictor, indices: bool) -> None:
        super().__init__()
        predictor.preprocessing.refuse_unexportable()
        self.model, self._predictor, self._indices = predictor.model, predictor, indices
        # Paddle Inference needs a file of parameters, and a classical operator has none.
        self.register_buffer("one", paddle.ones([1]))

    def forward(self, x: Tensor) -> Tensor:
        maps = TensorMaps()
        image, changes = self._predictor.preprocessing(x * self.one, maps)
        if self._predictor.scans is not None:
            image = _normalised(image, self._predictor.scans.windows)
            image = F.pad(image, [MARGIN] * 6, data_format="NCDHW")
        means = self._predictor.augmentation.averaged(self._probabilities, image, maps)
        if self._predictor.scans is not None:
            means = without_margin(means)
        scores = restored(means, changes, maps)
        if not self._indices:
            return scores
        if scores.shape[1] == 2:
            return (scores[:, 1] >= self._predictor.threshold).astype("int32")
        return paddle.argmax(scores, axis=1, dtype="int32")

    def _probabilities(self, x: Tensor) -> Tensor:
        return F.softmax(self.model(x)[0], axis=1)


def _normalised(x: Tensor, windows: Sequence[Sequence[float] | None]) -> Tensor:
    """As `data.scan_plan` normalises arrays."""
    channels = []
    for index, window in enumerate(windows):
        values = x[:, index : index + 1]
        if window is None:
            values = values - _mean(values)
            values = values / paddle.clip(_mean(values * values).sqrt(), min=FLATTEST)
        else:
            middle, unit = window_scale(window)
            values = (paddle.clip(values, window[0], window[1]) - middle) / unit
        channels.append(values)
    return paddle.concat(channels, axis=1)


def _mean(x: Tensor) -> Tensor:
    """Axis by axis, since one float32 sum of millions of voxels loses digits."""
    return x.mean(4, keepdim=True).mean(3, keepdim=True).mean(2, keepdim=True)
