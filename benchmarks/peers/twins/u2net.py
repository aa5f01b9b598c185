"""U2-Net and U2-NETP."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.peers.twins.layers import pool, stretch, unit


class RSU(nn.Module):
    def __init__(self, height: int, inputs: int, mid: int, outputs: int, dilated: bool) -> None:
        super().__init__()
        self.dilated = dilated
        levels = [(mid if n else outputs, 2**n if dilated else 1) for n in range(height - 1)]
        self.entry = unit(inputs, outputs, True)
        self.down = nn.ModuleList(unit(width, mid, True, dilation=d) for width, d in levels)
        self.bottom = unit(mid, mid, True, dilation=2 * levels[-1][1])
        self.up = nn.ModuleList(unit(2 * mid, width, True, dilation=d) for width, d in levels)

    def forward(self, x: Tensor) -> Tensor:
        x = entry = self.entry(x)
        skips: list[Tensor] = []
        for down in self.down:
            x = down(pool(x) if skips and not self.dilated else x)
            skips.append(x)
        x = self.bottom(x)
        for up, skip in zip(self.up[::-1], skips[::-1], strict=True):
            x = up(torch.cat([stretch(x, skip), skip], 1))
        return x + entry


class U2Net(nn.Module):
    """Takes its original's tables of stages, so it serves for both sizes."""

    def __init__(self, encoder: Sequence[Any], decoder: Sequence[Any], **_: Any) -> None:
        super().__init__()
        self.down = nn.ModuleList(RSU(*stage) for stage in [(7, 3, *encoder[0][2:]), *encoder[1:]])
        self.up = nn.ModuleList(RSU(*stage) for stage in decoder)
        widths = [stage[3] for stage in (*decoder, encoder[-1])]
        self.sides = nn.ModuleList(nn.Conv2d(width, 1, 3, padding=1) for width in widths)
        self.fuse = nn.Conv2d(len(widths), 1, 1)

    def forward(self, image: Tensor) -> list[Tensor]:
        maps: list[Tensor] = []
        for stage in self.down:
            maps.append(stage(pool(maps[-1]) if maps else image))
        for n in reversed(range(len(self.up))):
            maps[n] = self.up[n](torch.cat([stretch(maps[n + 1], maps[n]), maps[n]], 1))
        sides = [stretch(side(x), image) for side, x in zip(self.sides, maps, strict=True)]
        return [self.fuse(torch.cat(sides, 1)), *sides]
