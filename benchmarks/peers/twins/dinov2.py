"""PyramidNet on DINOv2 with adapters. The frozen weights are buffers of their originals' names."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.peers.twins.layers import enlarge, pool, unit

_WIDTHS = {"small": 384, "base": 768}
_PATCH, _MIXED = 14, 256


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, rank: int, gain: bool = False) -> None:
        super().__init__()
        self.register_buffer("weight", torch.empty(outputs, inputs))
        self.register_buffer("bias", torch.empty(outputs))
        self.register_buffer("gain", torch.empty(outputs) if gain else None)
        self.adapter = (
            nn.Sequential(nn.Linear(inputs, rank, False), nn.Linear(rank, outputs, False))
            if rank
            else None
        )

    def forward(self, x: Tensor) -> Tensor:
        y = F.linear(x, self.weight, self.bias)
        y = y if self.adapter is None else y + self.adapter(x)
        return y if self.gain is None else y * self.gain


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        for name in ("weight", "bias"):
            self.register_buffer(name, torch.empty(width))

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], self.weight, self.bias, 1e-6)


class Block(nn.Module):
    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = Norm(width), Norm(width)
        self.qkv, self.project = Linear(width, 3 * width, rank), Linear(width, width, rank, True)
        self.widen, self.narrow = (
            Linear(width, 4 * width, rank),
            Linear(4 * width, width, rank, True),
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(self.norm1(x)).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        x = x + self.project(F.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2))
        return x + self.narrow(F.gelu(self.widen(self.norm2(x))))


class DINOv2(nn.Module):
    def __init__(
        self, size: str, cell: int, rank: int = 16, frozen_blocks: int = 0, **_: Any
    ) -> None:
        super().__init__()
        self.width, self.cell, self.positions = _WIDTHS[size], cell, None
        self.embed = Linear(3 * _PATCH**2, self.width, 0)
        self.register_buffer("class_token", torch.empty(1, 1, self.width))
        self.register_buffer("table", torch.empty(1, self.width, 37, 37))
        self.blocks = nn.ModuleList(
            Block(self.width, rank * (i >= frozen_blocks)) for i in range(12)
        )
        self.to_map = nn.ModuleDict({"norm": Norm(self.width)})

    def forward(self, x: Tensor) -> Tensor:
        grid = [side // self.cell for side in x.shape[2:]]
        if self.positions is None:
            self.positions = F.interpolate(self.table, grid, mode="bicubic").flatten(2).mT
        x = F.interpolate(x, [side * _PATCH for side in grid], mode="bilinear")
        x = self.embed(F.pixel_unshuffle(x, _PATCH).flatten(2).mT) + self.positions
        x, taken = torch.cat([self.class_token.expand(len(x), -1, -1), x], 1), []
        for index, block in enumerate(self.blocks, 1):
            x = block(x)
            taken += [self.to_map["norm"](x[:, 1:])] if index % 3 == 0 else []
        return torch.cat(taken, 2).mT.unflatten(2, grid)


class PyramidNet(nn.Module):
    """For sizes that are multiples of the cell."""

    def __init__(self, backbone: dict[str, Any], **_: Any) -> None:
        super().__init__()
        encoder = DINOv2(**backbone)
        factors = [encoder.cell // stride for stride in (4, 8, 16) if stride < encoder.cell]
        widths = [16, 32, *[64] * len(factors), _MIXED]
        parts = {
            "backbone": encoder,
            "stem": nn.ModuleList(
                nn.Sequential(unit(a, b, True), unit(b, b, True))
                for a, b in pairwise([3, *widths[:3]])
            ),
            "mix": nn.Sequential(
                nn.Conv2d(4 * encoder.width, _MIXED, 1), nn.BatchNorm2d(_MIXED), nn.ReLU(True)
            ),
            "unfolds": nn.ModuleList(
                nn.ConvTranspose2d(_MIXED, 64, each, each) for each in factors
            ),
        }
        self.pyramid = nn.ModuleDict(parts)
        self.merges = nn.ModuleList(unit(a, b, True) for b, a in pairwise([16, *widths]))
        self.head, self.side = nn.Conv2d(16, 1, 1), nn.Conv2d(32, 1, 1)

    def forward(self, x: Tensor) -> list[Tensor]:
        backbone, stem, mix, unfolds = self.pyramid.values()
        maps, mixed = [stem[0](x)], mix(backbone(x))
        for convs in stem[1:]:
            maps.append(convs(pool(maps[-1])))
        maps[2:] = [maps[2] + unfolds[0](mixed), *(each(mixed) for each in unfolds[1:])]
        merged = [self.merges[-1](mixed)]
        for level in reversed(range(len(maps))):
            merged.insert(0, self.merges[level](maps[level] + enlarge(merged[0], 2, maps[level])))
        return [self.head(merged[0]), enlarge(self.side(merged[2]), 4, x)]
