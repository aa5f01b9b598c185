"""SD-UNet and U-Net++."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.peers.twins.layers import DropBlock, crop, pool, unit


def _node(inputs: int, width: int, **options: Any) -> nn.Module:
    return nn.Sequential(unit(inputs, width, **options), unit(width, width, **options))


class SDUNet(nn.Module):
    def __init__(
        self,
        widths: Sequence[int] = (16, 32, 64, 128),
        batch_norm: bool = False,
        regulariser: str = "dropblock",
        block_size: int = 7,
        keep_prob: float = 0.9,
        **_: Any,
    ) -> None:
        super().__init__()
        dropouts = {"dropblock": partial(DropBlock, block_size, keep_prob), "none": nn.Identity}
        node = partial(_node, batch_norm=batch_norm, dropout=dropouts[regulariser])
        self.down = nn.ModuleList(node(*pair) for pair in pairwise((3, *widths)))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(b, a, 3, 2, 1, 1) for a, b in pairwise(widths))
        self.joins = nn.ModuleList(node(2 * width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 1, 1)

    def forward(self, x: Tensor) -> list[Tensor]:
        skips: list[Tensor] = []
        for node in self.down:
            skips.append(node(pool(skips[-1]) if skips else x))
        x = skips.pop()
        for up, join, skip in zip(self.ups[::-1], self.joins[::-1], skips[::-1], strict=True):
            x = join(torch.cat([crop(up(x), skip), skip], 1))
        return [self.head(x)]


class NestedUNet(nn.Module):
    def __init__(
        self, widths: Sequence[int] = (32, 64, 128, 256, 512), batch_norm: bool = False, **_: Any
    ) -> None:
        super().__init__()
        node = partial(_node, batch_norm=batch_norm)
        self.down = nn.ModuleList(node(*pair) for pair in pairwise((3, *widths)))
        self.nested = nn.ModuleDict()
        for depth in range(1, len(widths)):
            for level, (width, below) in enumerate(pairwise(widths[: depth + 1])):
                self.nested[f"up {depth} {level}"] = nn.ConvTranspose2d(below, width, 2, 2)
                self.nested[f"join {depth} {level}"] = node((depth - level + 1) * width, width)
        self.heads = nn.ModuleList(nn.Conv2d(widths[0], 1, 1) for _ in widths[1:])

    def forward(self, x: Tensor) -> list[Tensor]:
        levels: list[list[Tensor]] = []
        for depth, node in enumerate(self.down):
            x = node(pool(levels[-1][0]) if depth else x)
            levels.append([x])
            for level in reversed(range(depth)):
                x = crop(self.nested[f"up {depth} {level}"](x), levels[level][0])
                x = self.nested[f"join {depth} {level}"](torch.cat([x, *levels[level]], 1))
                levels[level].append(x)
        return [head(top) for head, top in zip(self.heads, levels[0][1:], strict=True)][::-1]
