"""The predictor as one Paddle layer, which can be exported: from raw pixels to probabilities."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from paddleseg import transforms

from ppseg_repro.data.colour import DivideByMax
from ppseg_repro.errors import UserError
from ppseg_repro.inference.predictor import Augmentation
from ppseg_repro.models.layers import Resize, size_of


class DeployedModel(nn.Layer):
    """Takes N x 3 x H x W RGB values from 0 to 255.

    Returns N x classes x H x W probabilities or, with `argmax`, N x H x W int32 class indices.
    """

    def __init__(
        self,
        model: nn.Layer,
        preprocessing: Sequence[Any],
        augmentation: Augmentation,
        argmax: bool,
    ) -> None:
        super().__init__()
        self.preprocess = nn.Sequential(*(_as_layer(transform) for transform in preprocessing))
        self.views = nn.LayerList(
            _View(scale, axes) for scale in augmentation.scales for axes in augmentation.flips()
        )
        self.model = model
        self.resize = Resize()
        self.resizes = any(isinstance(layer, _FixedSize) for layer in self.preprocess)
        self.argmax = argmax

    def forward(self, x: Tensor) -> Tensor:
        image = self.preprocess(x)
        scores = []
        for view in self.views:
            probabilities = F.softmax(self.model(view(image))[0], axis=1)
            scores.append(view.undo(probabilities, size_of(image)))
        mean = scores[0] if len(scores) == 1 else paddle.add_n(scores) / len(scores)
        if self.resizes:
            mean = self.resize(mean, size_of(x))
        return paddle.argmax(mean, axis=1, dtype="int32") if self.argmax else mean


class _View(nn.Layer):
    """One scale and flip of test-time augmentation. `axes` are those of an H x W array."""

    def __init__(self, scale: float, axes: Sequence[int]) -> None:
        super().__init__()
        self.rescales = scale != 1
        # In double precision, so that sizes round as they do in the predictor.
        self.register_buffer("factor", paddle.to_tensor([scale], "float64"))
        self.axes = [axis + 2 for axis in axes]
        self.resize = Resize()

    def forward(self, x: Tensor) -> Tensor:
        if self.rescales:
            sides = paddle.shape(x)[2:].astype("float64") * self.factor
            size = (sides + paddle.full([1], 0.5, "float64")).astype("int32")
            x = self.resize(x, paddle.maximum(size, paddle.ones_like(size)))
        return self._flip(x)

    def undo(self, x: Tensor, size: Sequence[int]) -> Tensor:
        x = self._flip(x)
        return self.resize(x, size) if self.rescales else x

    def _flip(self, x: Tensor) -> Tensor:
        # paddle2onnx cannot convert paddle.flip along an axis of unknown length.
        for axis in self.axes:
            last = paddle.shape(x)[axis].astype("int64") - 1
            x = paddle.gather(x, last - paddle.arange(last + 1), axis=axis)
        return x


class _FixedSize(nn.Layer):
    def __init__(self, width: int, height: int) -> None:
        super().__init__()
        self.size = [height, width]
        self.resize = Resize()

    def forward(self, x: Tensor) -> Tensor:
        return self.resize(x, self.size)


class _Normalize(nn.Layer):
    def __init__(self, mean: Any, std: Any) -> None:
        super().__init__()
        for name, values in {"mean": mean, "std": std}.items():
            self.register_buffer(name, paddle.to_tensor(values.reshape(1, -1, 1, 1), "float32"))

    def forward(self, x: Tensor) -> Tensor:
        return (x / 255 - self.mean) / self.std


class _DivideByMax(nn.Layer):
    def forward(self, x: Tensor) -> Tensor:
        return 255 * x / paddle.clip(x.max(axis=[1, 2, 3], keepdim=True), min=1e-6)


def _as_layer(transform: Any) -> nn.Layer:
    if isinstance(transform, transforms.Normalize):
        return _Normalize(transform.mean, transform.std)
    if isinstance(transform, DivideByMax):
        return _DivideByMax()
    if isinstance(transform, transforms.Resize):
        plain = not (transform.keep_ratio or transform.size_divisor)
        if plain and transform.interp == "LINEAR":
            return _FixedSize(*transform.target_size)
    raise UserError(
        f"This {type(transform).__name__} among the test-time transforms cannot be exported. "
        "Those that can are Normalize, DivideByMax and a LINEAR Resize to a fixed size."
    )
