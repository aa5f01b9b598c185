"""V-Net and V2-Net as their short recipes set them, for sizes that halve evenly."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from torch import Tensor, nn


def _unit(conv: nn.Module) -> nn.Module:
    return nn.Sequential(conv, nn.BatchNorm3d(conv.out_channels), nn.ReLU(inplace=True))


def _same(inputs: int, outputs: int, dilation: int = 1) -> nn.Module:
    return _unit(nn.Conv3d(inputs, outputs, 3, padding=dilation, dilation=dilation))


def _down(inputs: int, outputs: int) -> nn.Module:
    return _unit(nn.Conv3d(inputs, outputs, 2, 2))


def _up(inputs: int, outputs: int) -> nn.Module:
    return _unit(nn.ConvTranspose3d(inputs, outputs, 2, 2))


class NestedV(nn.Module):
    def __init__(self, inputs: int, outputs: int, halvings: int) -> None:
        super().__init__()
        mid = max(outputs // 2, 16)
        self.narrow = _same(inputs, mid)
        self.downs = nn.ModuleList(
            nn.Sequential(_down(mid, mid), _same(mid, mid)) for _ in range(halvings)
        )
        self.bottom = _same(mid, mid, 2)
        self.ups = nn.ModuleList(_up(mid, mid) for _ in range(halvings))
        self.merges = nn.ModuleList(_same(mid, mid if i else outputs) for i in range(halvings + 1))

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.narrow(x)]
        for down in self.downs:
            skips.append(down(skips[-1]))
        x = self.merges[-1](self.bottom(skips[-1]) + skips[-1])
        for level in reversed(range(len(self.ups))):
            x = self.merges[level](self.ups[level](x) + skips[level])
        return x


class VNet(nn.Module):
    def __init__(self, type: str, widths: Sequence[int], num_classes: int, **_: Any) -> None:
        super().__init__()

        def branch(level: int, inputs: int) -> nn.Module:
            width = widths[level]
            if type == "V2Net":
                return NestedV(inputs, width, len(widths) - 1 - level)
            return nn.Sequential(_same(inputs, width), _same(width, width))

        self.encoder = nn.ModuleList(branch(*each) for each in enumerate([1, *widths[1:]]))
        self.downs = nn.ModuleList(_down(a, b) for a, b in pairwise(widths))
        self.ups = nn.ModuleList(_up(b, a) for a, b in pairwise(widths))
        self.decoder = nn.ModuleList(branch(*each) for each in enumerate(widths[:-1]))
        self.head = nn.Conv3d(widths[0], num_classes, 1)

    def forward(self, x: Tensor) -> list[Tensor]:
        skips = []
        for level, branch in enumerate(self.encoder):
            x = self.downs[level - 1](x) if level else x
            x = branch(x) + x
            skips.append(x)
        for level in reversed(range(len(self.decoder))):
            x = self.ups[level](x) + skips[level]
            x = self.decoder[level](x) + x
        return [self.head(x)]
