"""V-Net (Milletari et al. 2016), and V2-Net, our reading of U2-Net's nesting for volumes."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import paddle
from paddle import Tensor, nn
from paddle.nn.initializer import Normal
from paddleseg.cvlibs import manager

from ppseg_repro.errors import UserError
from ppseg_repro.models.base import Network, class_logits, head_channels
from ppseg_repro.models.blocks.volumes import NestedV, Units
from ppseg_repro.models.layers import Add, Crop, size_of

_FEWEST_MID_CHANNELS = 16

Branch = Callable[[int, int, int], nn.Layer]
"""From a level, its input's channels and its output's to what a stage adds to its input."""


class _V(Network):
    """Residual stages down and up, with strided convolutions between the levels."""

    axes = 3

    def __init__(
        self,
        branch: Branch,
        units: Units,
        num_classes: int,
        in_channels: int,
        widths: Sequence[int],
        skips: str,
    ) -> None:
        super().__init__()
        if skips not in ("concatenate", "add"):
            raise UserError(f"skips is concatenate or add, not {skips!r}.")
        if len(widths) < 2 or in_channels > widths[0]:
            raise UserError("widths needs two levels or more, and the first at least in_channels.")
        self.joins, self.first_width = skips == "concatenate", widths[0]
        self.repeats = -(-widths[0] // in_channels)
        inputs = [in_channels, *widths[1:]]
        merged = [width * (1 + self.joins) for width in widths[:-1]]
        self.encoder = nn.LayerList(map(branch, range(len(widths)), inputs, widths))
        self.downs = nn.LayerList(units.down(a, b) for a, b in pairwise(widths))
        self.ups = nn.LayerList(map(units.up, [*merged[1:], widths[-1]], widths))
        self.decoder = nn.LayerList(map(branch, range(len(merged)), merged, merged))
        self.head = nn.Conv3D(
            merged[0], head_channels(num_classes), 1, weight_attr=Normal(std=0.05)
        )
        self.add, self.crop = Add(), Crop()

    def forward(self, x: Tensor) -> list[Tensor]:
        repeated = paddle.concat([x] * self.repeats, axis=1)[:, : self.first_width]
        skips = [self.add(self.encoder[0](x), repeated)]
        for level in range(1, len(self.encoder)):
            x = self.downs[level - 1](skips[-1])
            skips.append(self.add(self.encoder[level](x), x))
        x = skips[-1]
        for level in reversed(range(len(self.decoder))):
            x, skip = self.crop(self.ups[level](x), size_of(skips[level])), skips[level]
            x = paddle.concat([x, skip], axis=1) if self.joins else self.add(x, skip)
            x = self.add(self.decoder[level](x), x)
        return [class_logits(self.head(x))]


def _units(kernel_size: int, batch_norm: bool, activation: str) -> Units:
    if activation not in ("prelu", "relu"):
        raise UserError(f"activation is prelu or relu, not {activation!r}.")
    if kernel_size < 1 or kernel_size % 2 == 0:
        raise UserError(f"kernel_size must be odd, not {kernel_size}.")
    return Units(kernel_size, batch_norm, activation == "prelu")


@manager.MODELS.add_component
class PlainVNet(_V):
    """[V-Net](https://arxiv.org/abs/1606.04797): from N×C×D×H×W to [N×classes×D×H×W] logits.

    The defaults are the published network. The name `VNet` is taken in PaddleSeg's MedicalSeg.

    Args:
        widths: the channels of each level, from the top.
        convolutions: how many a stage has, at each level.
        kernel_size: the side of those convolutions.
        batch_norm: whether batch norm follows each convolution.
        activation: `prelu` or `relu`.
        skips: `concatenate` or `add`.
        pretrained: weights to start from.
    """

    def __init__(
        self,
        num_classes: int = 2,
        in_channels: int = 1,
        widths: Sequence[int] = (16, 32, 64, 128, 256),
        convolutions: Sequence[int] = (1, 2, 3, 3, 3),
        kernel_size: int = 5,
        batch_norm: bool = False,
        activation: str = "prelu",
        skips: str = "concatenate",
        pretrained: str | None = None,
    ) -> None:
        units = _units(kernel_size, batch_norm, activation)
        if len(convolutions) < len(widths) or min(convolutions) < 1:
            raise UserError("convolutions needs a number from 1 up for each of the widths.")

        def branch(level: int, inputs: int, outputs: int) -> nn.Layer:
            channels = [inputs, *[outputs] * convolutions[level]]
            return nn.Sequential(*(units.same(a, b) for a, b in pairwise(channels)))

        super().__init__(branch, units, num_classes, in_channels, widths, skips)
        self.load_pretrained(pretrained)


@manager.MODELS.add_component
class V2Net(_V):
    """V-Net with a residual V in each stage, as [U2-Net](https://arxiv.org/abs/2005.09007) has a U.

    Each inner V works at half its stage's width, and goes down to the deepest level's size. The
    arguments and shapes are `PlainVNet`'s. No article gives defaults, so these are ours.
    """

    def __init__(
        self,
        num_classes: int = 2,
        in_channels: int = 1,
        widths: Sequence[int] = (16, 32, 64, 128),
        kernel_size: int = 3,
        batch_norm: bool = True,
        activation: str = "relu",
        skips: str = "add",
        pretrained: str | None = None,
    ) -> None:
        units = _units(kernel_size, batch_norm, activation)

        def branch(level: int, inputs: int, outputs: int) -> nn.Layer:
            mid = max(outputs // 2, min(outputs, _FEWEST_MID_CHANNELS))
            return NestedV(units, inputs, mid, outputs, len(widths) - 1 - level)

        super().__init__(branch, units, num_classes, in_channels, widths, skips)
        self.load_pretrained(pretrained)
