"""Blocks that the twins share."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def unit(
    inputs: int,
    outputs: int,
    batch_norm: bool = False,
    dropout: Callable[[], nn.Module] = nn.Identity,
    dilation: int = 1,
) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation)
    norm = nn.BatchNorm2d(outputs) if batch_norm else nn.Identity()
    return nn.Sequential(conv, norm, dropout(), nn.ReLU(inplace=True))


def pool(x: Tensor) -> Tensor:
    return F.max_pool2d(x, 2, ceil_mode=True)


def crop(x: Tensor, like: Tensor) -> Tensor:
    return x if x.shape[2:] == like.shape[2:] else x[..., : like.shape[2], : like.shape[3]]


def stretch(x: Tensor, like: Tensor) -> Tensor:
    return x if x.shape[2:] == like.shape[2:] else F.interpolate(x, like.shape[2:], mode="bilinear")


def enlarge(x: Tensor, factor: int, like: Tensor) -> Tensor:
    return x if factor == 1 else crop(F.interpolate(x, scale_factor=factor, mode="bilinear"), like)


class DropBlock(nn.Module):
    """Draws corners as ours does, which is several times faster than the usual pooled coin mask."""

    def __init__(self, block_size: int, keep_prob: float) -> None:
        super().__init__()
        self.size, self.share = block_size, 1 - keep_prob

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        draws = (round(self.share * x.numel() / self.size**2), 1, 1)
        limits = (*x.shape[:2], *(side - self.size + 1 for side in x.shape[2:]))
        image, channel, top, left = (torch.randint(n, draws, device=x.device) for n in limits)
        within = torch.arange(self.size, device=x.device)
        mask = torch.ones_like(x)
        mask[image, channel, top + within[:, None], left + within] = 0
        return x * mask.div_(mask.mean())
