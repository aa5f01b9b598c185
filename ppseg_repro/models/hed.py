"""Holistically-nested edge detection (Xie and Tu 2015), plain and with CBAM (Liu and Si)."""

import paddle
from paddle import Tensor, nn
from paddle.nn.initializer import Constant
from paddleseg.cvlibs import manager

from ppseg_repro.models.base import Network, class_logits, require_two_classes
from ppseg_repro.models.blocks.cbam import CBAM
from ppseg_repro.models.blocks.top_down import TopDownDecoder
from ppseg_repro.models.encoders.layout import layout_of, padded
from ppseg_repro.models.encoders.pyramid import Pyramid
from ppseg_repro.models.encoders.vgg import VGG16
from ppseg_repro.models.layers import Upsample, size_of


@manager.MODELS.add_component
class HED(Network):
    """[Holistically-nested edge detection](https://arxiv.org/abs/1504.06375).

    From N×C×H×W it returns N×2×H×W logits: the fused ones, then each of the backbone's sides.

    Args:
        backbone: any encoder, PaddleSeg's own included. By default an untrained VGG16. A
            transformer, whose maps all have one stride, is first made into a `Pyramid`.
        decoder_channels: if given, a top-down decoder of this width replaces the 1 x 1 fusion.
        pretrained: weights of the whole network to start from.
    """

    def __init__(
        self,
        backbone: nn.Layer | None = None,
        num_classes: int = 2,
        in_channels: int = 3,
        decoder_channels: int | None = None,
        pretrained: str | None = None,
    ) -> None:
        super().__init__()
        require_two_classes(type(self).__name__, num_classes)
        self.backbone = VGG16(in_channels) if backbone is None else backbone
        self.layout = layout_of(self.backbone, in_channels)
        if len(self.layout.strides) > 1 == len(set(self.layout.strides)):
            self.backbone = Pyramid(self.backbone, in_channels=in_channels)
            self.layout = layout_of(self.backbone)
        widths, strides = self.layout.channels, self.layout.strides
        levels = len(widths)
        self.output_names = ("fused", *(f"side {level + 1}" for level in range(levels)))
        self.sides = nn.LayerList(
            nn.Conv2D(width, 1, 1, weight_attr=Constant(0.0)) for width in widths
        )
        self.upsamples = nn.LayerList(Upsample(stride) for stride in strides)
        self.decodes = decoder_channels is not None
        if decoder_channels is None:
            self.fuse = nn.Conv2D(levels, 1, 1, weight_attr=Constant(1 / levels))
        else:
            self.fuse = TopDownDecoder(widths, strides, decoder_channels)
        self.load_pretrained(pretrained)

    def features(self, x: Tensor) -> list[Tensor]:
        """What the side branches see."""
        return self.backbone(x)

    def forward(self, x: Tensor) -> list[Tensor]:
        features = self.features(padded(x, self.layout.size_multiple))
        sides = [self.upsamples[i](self.sides[i](f), size_of(x)) for i, f in enumerate(features)]
        fused = (
            self.fuse(features, size_of(x)) if self.decodes else self.fuse(paddle.concat(sides, 1))
        )
        return [class_logits(logit) for logit in [fused, *sides]]


@manager.MODELS.add_component
class HEDCBAM(HED):
    """HED with a CBAM between each backbone block and its side branch (Liu and Si).

    Args:
        reduction: how much narrower than the block the channel gate's hidden layer is.
        identity_start: whether each CBAM starts as the identity.
    """

    def __init__(
        self,
        backbone: nn.Layer | None = None,
        num_classes: int = 2,
        in_channels: int = 3,
        decoder_channels: int | None = None,
        reduction: int = 16,
        identity_start: bool = False,
        pretrained: str | None = None,
    ) -> None:
        super().__init__(backbone, num_classes, in_channels, decoder_channels)
        self.cbam = nn.LayerList(
            CBAM(width, reduction, identity_start) for width in self.layout.channels
        )
        self.load_pretrained(pretrained)

    def features(self, x: Tensor) -> list[Tensor]:
        """What the side branches see."""
        return [self.cbam[i](feature) for i, feature in enumerate(self.backbone(x))]
