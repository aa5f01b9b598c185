"""What a network needs to know of its encoder."""

import math
from typing import NamedTuple

import paddle
from paddle import Tensor, nn

_PROBE = 64


class Layout(NamedTuple):
    """An encoder's feature maps, from the finest to the coarsest."""

    channels: list[int]
    strides: list[int]
    size_multiple: int
    """Inputs are padded to a multiple of this, because the encoder would drop their last pixels."""


def layout_of(encoder: nn.Layer, in_channels: int = 3) -> Layout:
    """From `feat_channels`, `feat_strides` and `size_multiple`.

    PaddleSeg's backbones state no strides, so those are measured on a blank image.
    """
    if hasattr(encoder, "feat_strides"):
        multiple = getattr(encoder, "size_multiple", 1)
        return Layout(list(encoder.feat_channels), list(encoder.feat_strides), multiple)
    was_training = encoder.training
    encoder.eval()
    with paddle.no_grad():
        maps = encoder(paddle.zeros([1, in_channels, _PROBE, _PROBE]))
    if was_training:
        encoder.train()
    strides = [2 ** round(math.log2(_PROBE / each.shape[2])) for each in maps]
    return Layout([each.shape[1] for each in maps], strides, max(strides))


def padded(x: Tensor, multiple: int) -> Tensor:
    """N×C×H×W, mirrored at its last row and column up to a multiple of `multiple`.

    Many photos end in a dark line. Repeating that would make a band, and so a false edge.
    """
    is_eager = paddle.in_dynamic_mode()
    if multiple == 1 or (is_eager and x.shape[2] % multiple == x.shape[3] % multiple == 0):
        return x
    for axis in (2, 3):  # In an export the sizes are symbols, which padding does not take.
        length = x.shape[axis] if is_eager else paddle.shape(x)[axis].astype("int64")
        places = paddle.arange((length + multiple - 1) // multiple * multiple)
        first = paddle.zeros_like(places)
        mirrored = paddle.maximum(first + (length + length - 2) - places, first)
        x = paddle.gather(x, paddle.minimum(places, mirrored), axis=axis)
    return x
