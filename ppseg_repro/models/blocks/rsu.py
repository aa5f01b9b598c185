"""U2-Net's residual U-block."""

from functools import partial
from typing import NamedTuple

from paddle import Tensor, nn
from paddle.nn.initializer import XavierUniform

from ppseg_repro.models.layers import Add, ConvUnit, Resize, max_pool, size_of


class Stage(NamedTuple):
    """One block of the paper's table. A dilated block ("RSU-4F") keeps its resolution."""

    height: int
    in_channels: int
    mid_channels: int
    out_channels: int
    dilated: bool = False


class RSU(nn.Layer):
    """A convolution of the joined maps, plus a U-Net of `stage.height` levels on its output."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        height, in_channels, mid, out, self.dilated = stage
        unit = partial(ConvUnit, initializer=XavierUniform(), batch_norm=True)
        dilations = [2**level if self.dilated else 1 for level in range(height - 1)]
        outer = [out] + [mid] * (height - 2)
        levels = list(zip(outer, dilations, strict=True))
        self.entry = unit(in_channels, out)
        self.down = nn.LayerList(unit(width, mid, dilation=d) for width, d in levels)
        self.bottom = unit(mid, mid, dilation=2 * dilations[-1])
        self.up = nn.LayerList(unit(2 * mid, width, dilation=d) for width, d in levels)
        self.pool = max_pool()
        self.resize = Resize()
        self.add = Add()

    def forward(self, *maps: Tensor) -> Tensor:
        entry = self.entry(*maps)
        skips = [self.down[0](entry)]
        for level in range(1, len(self.down)):
            skips.append(self.down[level](skips[-1] if self.dilated else self.pool(skips[-1])))
        x = self.bottom(skips[-1])
        for level in reversed(range(len(self.up))):
            x = self.up[level](x, skips[level])
            if level > 0 and not self.dilated:
                x = self.resize(x, size_of(skips[level - 1]))
        return self.add(x, entry)
