"""Which elements a regulariser keeps, as one bit an element of N x H x W x C storage."""

import math
from collections.abc import Sequence

import numpy as np
import paddle
from paddle import nn

from ppseg_repro.backend.cpu import runtime
from ppseg_repro.backend.cpu.activation import KEEP_ALL
from ppseg_repro.backend.cpu.simd import LANES
from ppseg_repro.backend.cpu.tensors import array_of
from ppseg_repro.models.blocks.dropblock import DropBlock
from ppseg_repro.runtime import cached_jit


def supported(regulariser: nn.Layer | None) -> bool:
    """Whether `draw` knows this regulariser."""
    if regulariser is None or type(regulariser) is DropBlock:
        return True
    if type(regulariser) is nn.Dropout:
        plain = regulariser.axis is None and regulariser.mode == "upscale_in_train"
        return plain and regulariser.p < 1
    return False


def draw(regulariser: nn.Layer | None, shape: Sequence[int]) -> tuple[np.ndarray, float]:
    """The bits for an N x C x H x W map, and the gain of the elements that are kept."""
    if regulariser is None or not regulariser.training:
        return KEEP_ALL, 1.0
    images, channels, height, width = shape
    groups = images * height * width * runtime.round_up(channels) // LANES
    if isinstance(regulariser, nn.Dropout):
        # Paddle's generator is slow, so it only seeds this one.
        generator = np.random.default_rng(paddle.randint(0, 2**31 - 1, [2]).numpy())
        coins = generator.random(groups * LANES, np.float32) >= regulariser.p
        return np.packbits(coins).view(np.uint16), 1 / (1 - regulariser.p)
    dropped = regulariser.draw_dropped(shape)
    if dropped is None:
        return KEEP_ALL, 1.0
    kept = np.full(groups, 2**LANES - 1, np.uint16)
    count = _clear(kept, array_of(dropped, "<i8"), channels, height * width)
    return kept, 1 / max(1 - count / math.prod(shape), 1e-4)


@cached_jit()
def _clear(kept: np.ndarray, dropped: np.ndarray, channels: int, pixels: int) -> int:
    """Clears the bits of flat N x C x H x W indices, and counts the distinct ones."""
    groups = -(-channels // LANES)
    count = start = stop = first = bit = 0
    for index in dropped:
        if not start <= index < stop:  # A block's elements share a plane, which spares divisions.
            start = index - index % pixels
            stop = start + pixels
            image, channel = divmod(start // pixels, channels)
            first, bit = image * pixels * groups + channel // LANES, 1 << channel % LANES
        at = first + (index - start) * groups
        count += kept[at] & bit != 0
        kept[at] &= ~bit
    return count
