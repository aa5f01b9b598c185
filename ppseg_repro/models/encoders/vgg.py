"""VGG16's five convolution blocks (Simonyan and Zisserman 2015), with ImageNet weights."""

from collections.abc import Sequence
from pathlib import Path

from paddle import Tensor, nn
from paddle.nn.initializer import KaimingNormal
from paddleseg.cvlibs import manager

from ppseg_repro.errors import UserError
from ppseg_repro.models.layers import ConvUnit, max_pool
from ppseg_repro.weights.files import read_state
from ppseg_repro.weights.sources import locate
from ppseg_repro.weights.state import assign_state

WIDTHS = (64, 128, 256, 512, 512)
DEPTHS = (2, 2, 3, 3, 3)

# Where the convolutions stand in the ImageNet file's one sequence of convolutions, ReLUs and pools.
_TORCHVISION_POSITIONS = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)


@manager.BACKBONES.add_component
class VGG16(nn.Layer):
    """[VGG16](https://arxiv.org/abs/1409.1556)'s five blocks.

    From N×C×H×W it returns each block's output, at strides 1, 2, 4, 8 and 16, sizes rounded up.

    Args:
        pretrained: "imagenet", or the path of a copy of that file. These weights expect RGB,
            normalised by ImageNet's mean and deviation.
        frozen_blocks: how many of the first blocks are not trained.
        widths: the channels of each block.
    """

    def __init__(
        self,
        in_channels: int = 3,
        pretrained: str | None = None,
        frozen_blocks: int = 0,
        widths: Sequence[int] = WIDTHS,
    ) -> None:
        super().__init__()
        if len(widths) != len(DEPTHS) or not 0 <= frozen_blocks <= len(DEPTHS):
            raise UserError("VGG16 has five blocks: give five widths, and freeze from 0 to 5.")
        if pretrained is not None and (in_channels, *widths) != (3, *WIDTHS):
            raise UserError("ImageNet weights fit only VGG16's own widths and 3 input channels.")
        self.feat_channels = list(widths)
        self.feat_strides, self.size_multiple = [1, 2, 4, 8, 16], 1
        for index, (width, depth) in enumerate(zip(widths, DEPTHS, strict=True)):
            block = _block(in_channels, width, depth, pooled=index > 0)
            for parameter in block.parameters():
                parameter.trainable = index >= frozen_blocks
            self.add_sublayer(f"block{index + 1}", block)
            in_channels = width
        if pretrained is not None:
            self._load_torchvision(
                locate("vgg16_imagenet" if pretrained == "imagenet" else pretrained)
            )

    def forward(self, x: Tensor) -> list[Tensor]:
        features = []
        for block in self.children():
            x = block(x)
            features.append(x)
        return features

    def _load_torchvision(self, path: str | Path) -> None:
        convs = [name for name, layer in self.named_sublayers() if isinstance(layer, nn.Conv2D)]
        renamed = {
            f"features.{position}.{kind}": f"{name}.{kind}"
            for position, name in zip(_TORCHVISION_POSITIONS, convs, strict=True)
            for kind in ("weight", "bias")
        }
        state = read_state(path, prefix="features.")
        assign_state(self, {renamed.get(name, name): array for name, array in state.items()}, path)


def _block(in_channels: int, width: int, depth: int, pooled: bool) -> nn.Sequential:
    inputs = [in_channels] + [width] * (depth - 1)
    units = [ConvUnit(channels, width, KaimingNormal()) for channels in inputs]
    return nn.Sequential(max_pool(), *units) if pooled else nn.Sequential(*units)
