"""SD-UNet (Guo et al. 2019): a small U-Net with DropBlock after every convolution."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from paddle import Tensor, nn
from paddle.nn.initializer import XavierUniform
from paddleseg.cvlibs import manager

from ppseg_repro.errors import UserError
from ppseg_repro.models.base import Network, class_logits, head_channels
from ppseg_repro.models.blocks.dropblock import DropBlock
from ppseg_repro.models.layers import Crop, DoubleConv, max_pool, size_of


@manager.MODELS.add_component
class SDUNet(Network):
    """[SD-UNet](https://doi.org/10.1109/BIBE.2019.00085): from N×C×H×W to [N×classes×H×W] logits.

    Args:
        regulariser: the article's arms: "dropblock" (SD-UNet), "dropout" (UNet*), "none" (UNet).
        batch_norm: whether batch norm follows each convolution. The article has none.
        widths: the channels of each level, from the top.
        block_size: the side of DropBlock's blocks.
        keep_prob: the share that DropBlock keeps.
        dropout_rate: ordinary dropout's share of dropped elements.
        pretrained: weights to start from.
    """

    def __init__(
        self,
        num_classes: int = 2,
        in_channels: int = 3,
        regulariser: str = "dropblock",
        batch_norm: bool = False,
        widths: Sequence[int] = (16, 32, 64, 128),
        block_size: int = 7,
        keep_prob: float = 0.9,
        dropout_rate: float = 0.25,
        pretrained: str | None = None,
    ) -> None:
        super().__init__()
        dropouts = {
            "dropblock": partial(DropBlock, block_size, keep_prob),
            "dropout": partial(nn.Dropout, dropout_rate),
            "none": None,
        }
        if regulariser not in dropouts:
            raise UserError(f"regulariser is one of {', '.join(dropouts)}, not {regulariser!r}.")
        xavier = XavierUniform()
        node = partial(
            DoubleConv, initializer=xavier, batch_norm=batch_norm, regulariser=dropouts[regulariser]
        )
        self.pool = max_pool()
        self.crop = Crop()
        self.encoder = nn.LayerList(node(a, b) for a, b in pairwise([in_channels, *widths]))
        self.ups = nn.LayerList(
            nn.Conv2DTranspose(deeper, width, 3, 2, padding=1, output_padding=1, weight_attr=xavier)
            for width, deeper in pairwise(widths)
        )
        self.decoder = nn.LayerList(node(2 * width, width) for width in widths[:-1])
        self.head = nn.Conv2D(widths[0], head_channels(num_classes), 1, weight_attr=xavier)
        self.load_pretrained(pretrained)

    def forward(self, x: Tensor) -> list[Tensor]:
        skips = []
        for level in range(len(self.decoder)):
            skips.append(self.encoder[level](x))
            x = self.pool(skips[level])
        x = self.encoder[-1](x)
        for level in reversed(range(len(self.decoder))):
            from_below = self.crop(self.ups[level](x), size_of(skips[level]))
            x = self.decoder[level](from_below, skips[level])
        return [class_logits(self.head(x))]
