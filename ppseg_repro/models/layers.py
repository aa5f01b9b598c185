"""Small layers that the networks share. They take N x C x H x W tensors, and some volumes too."""

from collections.abc import Callable, Sequence

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from paddle.nn.initializer import Initializer


def max_pool() -> nn.MaxPool2D:
    """Halves the size, rounding up, so that no pixel is lost and no map becomes empty."""
    return nn.MaxPool2D(2, stride=2, ceil_mode=True)


class ConvUnit(nn.Layer):
    """Joins maps along channels, then: convolution, batch norm, regulariser, ReLU."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        initializer: Initializer,
        batch_norm: bool = False,
        regulariser: Callable[[], nn.Layer] | None = None,
        dilation: int = 1,
        window: int = 3,
    ) -> None:
        super().__init__()
        margin = dilation * (window // 2)
        self.conv = nn.Conv2D(
            in_channels, out_channels, window, 1, margin, dilation, weight_attr=initializer
        )
        self.norm = nn.BatchNorm2D(out_channels) if batch_norm else None
        self.regulariser = None if regulariser is None else regulariser()
        self.prelu: nn.Layer | None = None

    def forward(self, *maps: Tensor) -> Tensor:
        x = self.conv(maps[0] if len(maps) == 1 else paddle.concat(list(maps), axis=1))
        if self.norm is not None:
            x = self.norm(x)
        if self.regulariser is not None:
            x = self.regulariser(x)
        return F.relu(x) if self.prelu is None else self.prelu(x)


class DoubleConv(nn.Layer):
    """A U-Net's node: two convolution units on the joined maps."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        initializer: Initializer,
        batch_norm: bool,
        regulariser: Callable[[], nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        self.first = ConvUnit(in_channels, out_channels, initializer, batch_norm, regulariser)
        self.second = ConvUnit(out_channels, out_channels, initializer, batch_norm, regulariser)

    def forward(self, *maps: Tensor) -> Tensor:
        return self.second(self.first(*maps))


class Add(nn.Layer):
    """The sum of two maps of one shape."""

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b


class Resize(nn.Layer):
    """Bilinear resizing to `size` (height, width), with pixel centres at half-integers."""

    def forward(self, x: Tensor, size: Sequence[int]) -> Tensor:
        if _has_size(x, size):
            return x
        return F.interpolate(x, size=size, mode="bilinear")


class Crop(nn.Layer):
    """Drops the rows and columns beyond `size`, which rounding up added at the bottom and right."""

    def forward(self, x: Tensor, size: Sequence[int]) -> Tensor:
        if _has_size(x, size):
            return x
        return paddle.slice(x, axes=list(range(2, x.ndim)), starts=[0] * len(size), ends=size)


class Upsample(nn.Layer):
    """Enlarges a map by exactly `stride`, then crops it to `size`.

    Pools round up, so a deep map covers more than the image. Stretching it to the image's size
    instead would shift it by up to `stride - 1` pixels.
    """

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.resize = Resize()
        self.crop = Crop()

    def forward(self, x: Tensor, size: Sequence[int]) -> Tensor:
        if self.stride == 1:
            return self.crop(x, size)
        height, width = size_of(x)
        return self.crop(self.resize(x, [height * self.stride, width * self.stride]), size)


def size_of(x: Tensor) -> list[int]:
    """The map's sides: plain numbers when run, which no GPU is asked for; symbols in an export."""
    if x.ndim == 5:
        return [x.shape[2], x.shape[3], x.shape[4]]
    return [x.shape[2], x.shape[3]]


def _has_size(x: Tensor, size: Sequence[int]) -> bool:
    """An export must serve every size, so there it is never known."""
    return paddle.in_dynamic_mode() and size_of(x) == list(size)
