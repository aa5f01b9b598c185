"""A light decoder that can replace HED's 1 x 1 fusion."""

from collections.abc import Sequence
from itertools import pairwise

from paddle import Tensor, nn
from paddle.nn.initializer import Constant, KaimingNormal, Normal

from ppseg_repro.models.layers import Add, ConvUnit, Upsample, size_of


class TopDownDecoder(nn.Layer):
    """Merges features of any strides from the deepest up, into one N x 1 x H x W logit."""

    def __init__(
        self, feature_channels: Sequence[int], strides: Sequence[int], channels: int
    ) -> None:
        super().__init__()
        # Pretrained features are far larger than 1, so the laterals start small.
        self.laterals = nn.LayerList(
            nn.Conv2D(width, channels, 1, weight_attr=Normal(std=(3 * width) ** -0.5))
            for width in feature_channels
        )
        self.merges = nn.LayerList(
            ConvUnit(channels, channels, KaimingNormal()) for _ in feature_channels[1:]
        )
        self.upsamples = nn.LayerList(Upsample(b // a) for a, b in pairwise(strides))
        self.enlarge = Upsample(strides[0])
        self.add = Add()
        self.head = nn.Conv2D(channels, 1, 1, weight_attr=Constant(0.0))

    def forward(self, features: Sequence[Tensor], size: Sequence[int]) -> Tensor:
        x = self.laterals[-1](features[-1])
        for level in reversed(range(len(self.merges))):
            lateral = self.laterals[level](features[level])
            x = self.merges[level](self.add(lateral, self.upsamples[level](x, size_of(lateral))))
        return self.enlarge(self.head(x), size)
