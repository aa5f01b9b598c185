"""DropBlock (Ghiasi et al. 2018): dropout of square patches."""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn

from ppseg_repro.errors import UserError


class DropBlock(nn.Layer):
    """While training, zeroes blocks in each channel and rescales by the share that was kept.

    After [Ghiasi et al. 2018](https://arxiv.org/abs/1810.12890), on N×C×H×W maps.

    Blocks lie wholly inside the map, and shrink to fit a map smaller than `block_size`. Their
    areas add up to `1 - keep_prob` of the tensor; as some overlap, slightly less is dropped.
    """

    def __init__(self, block_size: int = 7, keep_prob: float = 0.9) -> None:
        super().__init__()
        if block_size < 1 or not 0 < keep_prob <= 1:
            raise UserError("DropBlock needs a block_size of 1 or more and a keep_prob in (0, 1].")
        self.block_size = block_size
        self.keep_prob = keep_prob

    def forward(self, x: Tensor) -> Tensor:
        dropped = self.draw_dropped(x.shape) if self.training else None
        if dropped is None:
            return x
        size = x.shape[0] * x.shape[1] * x.shape[2] * x.shape[3]
        mask = paddle.scatter(paddle.ones([size]), dropped, paddle.zeros(dropped.shape))
        mask = mask / paddle.clip(mask.mean(), min=1e-4)
        return x * mask.reshape(x.shape).astype(x.dtype)

    def draw_dropped(self, shape: Sequence[int]) -> Tensor | None:
        """Flat indices, with repeats, of the elements to drop; None if there are none.

        Drawing the expected number of corners is far cheaper than a coin for every element
        followed by a dilation, and needs nothing from the device.
        """
        batch, channels, height, width = shape
        rows, columns = min(self.block_size, height), min(self.block_size, width)
        planes = batch * channels
        blocks = round((1 - self.keep_prob) * planes * height * width / (rows * columns))
        if blocks == 0:
            return None
        plane = paddle.randint(0, planes, [blocks, 1])
        top = paddle.randint(0, height - rows + 1, [blocks, 1])
        left = paddle.randint(0, width - columns + 1, [blocks, 1])
        within = paddle.arange(rows).unsqueeze(1) * width + paddle.arange(columns)
        return ((plane * height + top) * width + left + within.reshape([1, -1])).flatten()
