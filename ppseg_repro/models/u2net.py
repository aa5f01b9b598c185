"""U2-Net and U2-NETP (Qin et al. 2020): a U of residual U-blocks."""

import paddle
from paddle import Tensor, nn
from paddle.nn.initializer import XavierUniform
from paddleseg.cvlibs import manager

from ppseg_repro.models.base import Network, class_logits, head_channels
from ppseg_repro.models.blocks.rsu import RSU, Stage
from ppseg_repro.models.layers import Resize, max_pool, size_of


@manager.MODELS.add_component
class SalientU2Net(Network):
    """[U2-Net](https://arxiv.org/abs/2005.09007).

    From N×C×H×W it returns N×classes×H×W logits: the fused ones, then six sides, shallowest first.

    Args:
        pretrained: weights to start from.
    """

    # Both tables run from the full-size level down.
    ENCODER: tuple[Stage, ...] = (
        Stage(7, 3, 32, 64),
        Stage(6, 64, 32, 128),
        Stage(5, 128, 64, 256),
        Stage(4, 256, 128, 512),
        Stage(4, 512, 256, 512, dilated=True),
        Stage(4, 512, 256, 512, dilated=True),
    )
    DECODER: tuple[Stage, ...] = (
        Stage(7, 128, 16, 64),
        Stage(6, 256, 32, 64),
        Stage(5, 512, 64, 128),
        Stage(4, 1024, 128, 256),
        Stage(4, 1024, 256, 512, dilated=True),
    )
    output_names = ("fused", *(f"side {level}" for level in range(1, 7)))

    def __init__(
        self, num_classes: int = 2, in_channels: int = 3, pretrained: str | None = None
    ) -> None:
        super().__init__()
        first = self.ENCODER[0]._replace(in_channels=in_channels)
        self.encoder = nn.LayerList(RSU(stage) for stage in (first, *self.ENCODER[1:]))
        self.decoder = nn.LayerList(RSU(stage) for stage in self.DECODER)
        logits = head_channels(num_classes)
        self.sides = nn.LayerList(
            nn.Conv2D(stage.out_channels, logits, 3, padding=1, weight_attr=XavierUniform())
            for stage in (*self.DECODER, self.ENCODER[-1])
        )
        self.fuse = nn.Conv2D(len(self.sides) * logits, logits, 1, weight_attr=XavierUniform())
        self.pool = max_pool()
        self.resize = Resize()
        self.load_pretrained(pretrained)

    def forward(self, x: Tensor) -> list[Tensor]:
        levels = [self.encoder[0](x)]
        for level in range(1, len(self.encoder)):
            levels.append(self.encoder[level](self.pool(levels[-1])))
        for level in reversed(range(len(self.decoder))):
            from_below = self.resize(levels[level + 1], size_of(levels[level]))
            levels[level] = self.decoder[level](from_below, levels[level])
        sides = [self.resize(self.sides[i](level), size_of(x)) for i, level in enumerate(levels)]
        fused = self.fuse(paddle.concat(sides, axis=1))
        return [class_logits(logit) for logit in [fused, *sides]]


@manager.MODELS.add_component
class SalientU2NetP(SalientU2Net):
    """The small variant: every block has 16 middle and 64 output channels."""

    ENCODER = tuple(Stage(s.height, 64, 16, 64, s.dilated) for s in SalientU2Net.ENCODER)
    DECODER = tuple(Stage(s.height, 128, 16, 64, s.dilated) for s in SalientU2Net.DECODER)
