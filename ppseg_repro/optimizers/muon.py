"""Muon (Jordan et al. 2024), scaled as by Liu et al. 2025 to take AdamW's rate and weight decay."""

import math
from collections.abc import Callable
from typing import NamedTuple

import paddle
from paddle import Tensor

Matmul = Callable[..., Tensor]
"""`paddle.matmul`, or a faster one that also takes `transpose_y`."""

_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5
_ADAMW_UPDATE_RMS = 0.2
_FEWEST_CHANNELS = 4
"""The layers that read the photo or give the logits have fewer; its authors use AdamW there."""


def is_hidden(weight: Tensor) -> bool:
    """Whether Muon updates this parameter."""
    return weight.ndim > 1 and min(weight.shape[:2]) >= _FEWEST_CHANNELS


def orthogonalise(matrices: Tensor, matmul: Matmul = paddle.matmul) -> Tensor:
    """Move the singular values of each of N matrices near to 1, keeping the singular vectors."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.transpose([0, 2, 1]), matmul).transpose([0, 2, 1])
    a, b, c = _NEWTON_SCHULZ
    x = matrices / (matrices.square().sum(axis=[1, 2], keepdim=True).sqrt() + 1e-12)
    linear = a * paddle.eye(x.shape[1])
    for _ in range(_ITERATIONS):
        gram = matmul(x, x, transpose_y=True)
        x = matmul(linear + b * gram + c * matmul(gram, gram), x)
    return x


class Update(NamedTuple):
    """One weight's pending step."""

    weight: Tensor
    master: Tensor
    """The weight, or its float32 original where PaddleSeg's loop holds it in float16."""
    direction: Tensor
    rate: float
    decay: float


def apply_updates(updates: list[Update], matmul: Matmul) -> None:
    """Step weights of one shape along their orthogonalised directions."""
    directions = paddle.stack([update.direction for update in updates])
    matrices = orthogonalise(directions.flatten(2), matmul)
    size = _ADAMW_UPDATE_RMS * math.sqrt(max(matrices.shape[1:]))
    changes = matrices.reshape(directions.shape).unbind()
    for (weight, master, _, rate, decay), change in zip(updates, changes, strict=True):
        master.scale_(1 - rate * decay).add_(change.scale(-rate * size))
        if master is not weight:
            paddle.assign(master.astype(weight.dtype), weight)
