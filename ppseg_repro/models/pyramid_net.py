"""Our one decoder for all tasks, under any encoder."""

from collections.abc import Sequence

from paddle import Tensor, nn
from paddle.nn.initializer import KaimingNormal, Normal
from paddleseg.cvlibs import manager

from ppseg_repro.errors import UserError
from ppseg_repro.models.base import Network, class_logits, head_channels
from ppseg_repro.models.encoders.pyramid import WIDTHS, Pyramid
from ppseg_repro.models.layers import Add, ConvUnit, Crop, Upsample, size_of

_SIDE_LEVEL = 2


@manager.MODELS.add_component
class PyramidNet(Network):
    """From N×C×H×W to N×classes×H×W logits: the prediction, and a side output from stride 4.

    From the coarsest map down, each level is enlarged, added to the next, and convolved once.

    Args:
        backbone: any encoder that reaches a stride of 4, PaddleSeg's own included.
        widths: the channels at strides 1, 2, 4 and so on. The last serves all further strides.
        mixed_width: the channels into which a transformer's maps are mixed.
        pretrained: weights of the whole network to start from.
    """

    output_names = ("prediction", "side")

    def __init__(
        self,
        backbone: nn.Layer,
        num_classes: int = 2,
        in_channels: int = 3,
        widths: Sequence[int] = WIDTHS,
        mixed_width: int = 256,
        pretrained: str | None = None,
    ) -> None:
        super().__init__()
        outputs = head_channels(num_classes)
        self.pyramid = Pyramid(backbone, widths, mixed_width, in_channels)
        channels = self.pyramid.feat_channels
        if len(channels) <= _SIDE_LEVEL:
            raise UserError("PyramidNet needs a backbone that reaches a stride of 4.")
        # Each level's convolution gives the width of the next finer one.
        finer = [channels[0], *channels[:-1]]
        self.merges = nn.LayerList(
            ConvUnit(a, b, KaimingNormal(), batch_norm=True)
            for a, b in zip(channels, finer, strict=True)
        )
        self.enlarge, self.enlarge_side = Upsample(2), Upsample(2**_SIDE_LEVEL)
        self.add, self.crop = Add(), Crop()
        self.head = nn.Conv2D(finer[0], outputs, 1, weight_attr=Normal(std=0.05))
        self.side = nn.Conv2D(finer[_SIDE_LEVEL], outputs, 1, weight_attr=Normal(std=0.05))
        self.load_pretrained(pretrained)

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = self.pyramid(x)
        merged = [self.merges[-1](maps[-1])]
        for level in reversed(range(len(maps) - 1)):
            coarser = self.enlarge(merged[0], size_of(maps[level]))
            merged.insert(0, self.merges[level](self.add(maps[level], coarser)))
        prediction = self.crop(self.head(merged[0]), size_of(x))
        side = self.enlarge_side(self.side(merged[_SIDE_LEVEL]), size_of(x))
        return [class_logits(prediction), class_logits(side)]
