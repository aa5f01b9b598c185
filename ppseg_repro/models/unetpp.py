"""U-Net++ (Zhou et al. 2018): nested dense skips, deep supervision and pruning."""

from collections.abc import Sequence
from itertools import pairwise

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from paddle.nn.initializer import KaimingNormal, XavierUniform
from paddleseg.cvlibs import manager

from ppseg_repro.errors import UserError
from ppseg_repro.models.base import Network, class_logits, head_channels, logits_of
from ppseg_repro.models.encoders.pyramid import Pyramid
from ppseg_repro.models.layers import Crop, DoubleConv, max_pool, size_of


class NestedNode(nn.Layer):
    """Joins all the earlier nodes of its level with the upsampled node below."""

    def __init__(self, width: int, earlier: int, below_width: int, batch_norm: bool) -> None:
        super().__init__()
        self.up = nn.Conv2DTranspose(below_width, width, 2, stride=2, weight_attr=XavierUniform())
        self.crop = Crop()
        self.convs = DoubleConv((earlier + 1) * width, width, KaimingNormal(), batch_norm)

    def forward(self, earlier: Sequence[Tensor], below: Tensor) -> Tensor:
        return self.convs(self.crop(self.up(below), size_of(earlier[0])), *earlier)


@manager.MODELS.add_component
class NestedUNet(Network):
    """[U-Net++](https://arxiv.org/abs/1807.10165): from N×C×H×W to N×classes×H×W logits.

    Head d tops the nested U-Net of depth d. In training the outputs are the heads, deepest first,
    each for its own loss. In eval mode the mean of their probabilities comes before them.

    Args:
        widths: the channels of each level, from the top.
        batch_norm: whether batch norm follows each convolution. The authors' code has none.
        prune_to: in eval mode, compute only this head and the nodes that it needs.
        pretrained: weights to start from.
        backbone: any encoder, in place of the article's. It sets the number of levels: one for
            each stride up to its largest.
    """

    def __init__(
        self,
        num_classes: int = 2,
        in_channels: int = 3,
        widths: Sequence[int] = (32, 64, 128, 256, 512),
        batch_norm: bool = False,
        prune_to: int | None = None,
        pretrained: str | None = None,
        backbone: nn.Layer | None = None,
    ) -> None:
        super().__init__()
        self.pyramid = (
            None if backbone is None else Pyramid(backbone, widths, in_channels=in_channels)
        )
        widths = widths if self.pyramid is None else self.pyramid.feat_channels
        self.depth = len(widths) - 1
        depths = range(1, self.depth + 1)
        if prune_to is not None and prune_to not in depths:
            raise UserError(f"prune_to names a head from 1 to {self.depth}, not {prune_to!r}.")
        self.prune_to = prune_to
        all_outputs = ("mean", *(f"head {depth}" for depth in reversed(depths)))
        self.output_names = all_outputs if prune_to is None else (f"head {prune_to}",)
        self.pool, self.crop = max_pool(), Crop()
        self.encoder = nn.LayerList(
            DoubleConv(a, b, KaimingNormal(), batch_norm)
            for a, b in pairwise([in_channels, *widths] if backbone is None else [])
        )
        # decoders[d - 1][level] is the node that depth d adds to that level.
        self.decoders = nn.LayerList(
            nn.LayerList(
                NestedNode(widths[level], depth - level, widths[level + 1], batch_norm)
                for level in range(depth)
            )
            for depth in depths
        )
        self.heads = nn.LayerList(
            nn.Conv2D(widths[0], head_channels(num_classes), 1, weight_attr=KaimingNormal())
            for _ in depths
        )
        self.load_pretrained(pretrained)

    def forward(self, x: Tensor) -> list[Tensor]:
        if self.prune_to is not None and not self.training:
            return [self._head(self.prune_to - 1, self._top_nodes(x, self.prune_to), x)]
        tops = self._top_nodes(x, self.depth)
        heads = [self._head(index, tops, x) for index in reversed(range(self.depth))]
        if self.training:
            return heads
        mean = paddle.add_n([F.softmax(head, axis=1) for head in heads]) / self.depth
        return [logits_of(mean), *heads]

    def _head(self, index: int, tops: list[Tensor], x: Tensor) -> Tensor:
        logits = self.heads[index](tops[index])
        return class_logits(logits if self.pyramid is None else self.crop(logits, size_of(x)))

    def _encoded(self, x: Tensor, deepest: int) -> list[Tensor]:
        if self.pyramid is not None:
            return self.pyramid(x)
        maps = [self.encoder[0](x)]
        for depth in range(1, deepest + 1):
            maps.append(self.encoder[depth](self.pool(maps[-1])))
        return maps

    def _top_nodes(self, x: Tensor, deepest: int) -> list[Tensor]:
        """The full-size outputs of the U-Nets of depth 1 to `deepest`."""
        levels = [[each] for each in self._encoded(x, deepest)]
        for depth in range(1, deepest + 1):
            for level in reversed(range(depth)):
                node = self.decoders[depth - 1][level]
                levels[level].append(node(levels[level], levels[level + 1][-1]))
        return levels[0][1:]
