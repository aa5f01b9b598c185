"""Makes of any encoder one with a map at every stride."""

from collections.abc import Sequence
from itertools import pairwise

from paddle import Tensor, nn
from paddle.nn.initializer import KaimingNormal, Normal

from ppseg_repro.errors import UserError
from ppseg_repro.models.encoders.layout import layout_of, padded
from ppseg_repro.models.layers import Add, ConvUnit, DoubleConv, max_pool

WIDTHS = (16, 32, 64)
_STEM_STRIDES = (1, 2, 4)


class Pyramid(nn.Layer):
    """Maps at strides 1, 2, 4 and on to the encoder's largest, of the photo padded as it needs.

    The encoder's maps of one stride are mixed into one. Strides from 4 up that it lacks are
    unfolded from its next coarser map, and a stem on the photo gives the detail that it lacks at
    strides 1, 2 and 4.

    Args:
        widths: the channels at each stride. The last serves all further strides.
        mixed_width: the channels of a map that finer ones are unfolded from.
    """

    def __init__(
        self,
        encoder: nn.Layer,
        widths: Sequence[int] = WIDTHS,
        mixed_width: int = 256,
        in_channels: int = 3,
    ) -> None:
        super().__init__()
        self.backbone = encoder
        channels, self._given, self.size_multiple = layout_of(encoder, in_channels)
        strides = self.feat_strides = [2**level for level in range(max(self._given).bit_length())]
        if not set(self._given) <= set(strides):
            raise UserError(f"The backbone's strides must be powers of two, not {self._given}.")
        stem = [each for each in _STEM_STRIDES if each < min(self._given)]
        # Where each lacking stride is unfolded from.
        self._sources = {
            stride: min(each for each in self._given if each > stride)
            for stride in strides
            if stride not in self._given and (stride >= 4 or stride not in stem)
        }
        width = {
            stride: mixed_width
            if stride in self._sources.values()
            else widths[min(i, len(widths) - 1)]
            for i, stride in enumerate(strides)
        }
        self.feat_channels = list(width.values())
        self.pool, self.add = max_pool(), Add()
        self.stem = nn.LayerList(
            DoubleConv(a, b, KaimingNormal(), batch_norm=True)
            for a, b in pairwise([in_channels, *self.feat_channels[: len(stem)]])
        )
        self.mixes = nn.LayerDict()
        for stride in sorted(set(self._given)):
            joined = sum(self._at(stride, channels))
            self.mixes[str(stride)] = ConvUnit(
                joined, width[stride], KaimingNormal(), batch_norm=True, window=1
            )
        self.unfolds = nn.LayerDict()
        for stride, source in self._sources.items():
            factor, start = source // stride, Normal(std=width[source] ** -0.5)
            self.unfolds[str(stride)] = nn.Conv2DTranspose(
                width[source], width[stride], factor, factor, weight_attr=start
            )

    def _at(self, stride: int, items: Sequence[Tensor]) -> list[Tensor]:
        return [item for i, item in enumerate(items) if self._given[i] == stride]

    def forward(self, x: Tensor) -> list[Tensor]:
        x = padded(x, self.size_multiple)
        given = self.backbone(x)
        maps = {
            int(stride): mix(*self._at(int(stride), given)) for stride, mix in self.mixes.items()
        }
        for stride, source in self._sources.items():
            maps[stride] = self.unfolds[str(stride)](maps[source])
        for level, convs in enumerate(self.stem):
            x = convs(self.pool(x) if level else x)
            maps[2**level] = self.add(maps[2**level], x) if 2**level in maps else x
        return [maps[stride] for stride in self.feat_strides]
