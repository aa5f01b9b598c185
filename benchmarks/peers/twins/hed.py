"""HED and HED-CBAM."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.peers.twins.layers import enlarge, pool, unit

_WIDTHS = (64, 128, 256, 512, 512)
_DEPTHS = (2, 2, 3, 3, 3)


class CBAM(nn.Module):
    def __init__(self, width: int, reduction: int, gain: float) -> None:
        super().__init__()
        hidden = width // reduction
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))
        self.spatial = nn.Sequential(nn.Conv2d(2, 1, 7, padding=3, bias=False), nn.BatchNorm2d(1))
        self.gain = gain

    def forward(self, x: Tensor) -> Tensor:
        mean, peak = F.adaptive_avg_pool2d(x, 1), F.adaptive_max_pool2d(x, 1)
        channels = self.mlp(mean.flatten(1)) + self.mlp(peak.flatten(1))
        x = x * (self.gain * channels.sigmoid())[..., None, None]
        pixels = self.spatial(torch.stack([x.max(1).values, x.mean(1)], 1))
        return x * (self.gain * pixels.sigmoid())


class TopDown(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(nn.Conv2d(inputs, width, 1) for inputs in _WIDTHS)
        self.merges = nn.ModuleList(unit(width, width) for _ in _WIDTHS[1:])
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        *laterals, x = (conv(each) for conv, each in zip(self.laterals, features, strict=True))
        for merge, lateral in zip(self.merges[::-1], laterals[::-1], strict=True):
            x = merge(lateral + enlarge(x, 2, lateral))
        return self.head(x)


class HED(nn.Module):
    def __init__(self, decoder_channels: int | None = None, **_: Any) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(unit(inputs, width), *(unit(width, width) for _ in range(depth - 1)))
            for (inputs, width), depth in zip(pairwise((3, *_WIDTHS)), _DEPTHS, strict=True)
        )
        self.sides = nn.ModuleList(nn.Conv2d(width, 1, 1) for width in _WIDTHS)
        self.fuse = TopDown(decoder_channels) if decoder_channels else nn.Conv2d(5, 1, 1)
        self.gates = nn.ModuleList(nn.Identity() for _ in _WIDTHS)

    def forward(self, image: Tensor) -> list[Tensor]:
        x, features, sides = image, [], []
        for level, block in enumerate(self.blocks):
            x = block(pool(x) if level else x)
            features.append(self.gates[level](x))
            sides.append(enlarge(self.sides[level](features[-1]), 2**level, image))
        fused = self.fuse(features if isinstance(self.fuse, TopDown) else torch.cat(sides, 1))
        return [fused, *sides]


class HEDCBAM(HED):
    def __init__(self, reduction: int = 16, identity_start: bool = False, **others: Any) -> None:
        super().__init__(**others)
        gain = 2.0 if identity_start else 1.0
        self.gates = nn.ModuleList(CBAM(width, reduction, gain) for width in _WIDTHS)
