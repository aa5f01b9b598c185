"""A vision transformer's layers, whose weights are given: frozen under adapters, or tuned."""

import sys
from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from paddle.nn.initializer import Constant, Uniform

HEAD_WIDTH = 64


class Tuning(NamedTuple):
    """What a layer trains: the weights that it is given, or adapters of a rank, or neither."""

    weights: bool = False
    rank: int = 0


class GivenWeights(nn.Layer):
    """Frozen weights are no part of the state, so no checkpoint holds them."""

    def hold(self, name: str, values: np.ndarray | None, tuned: bool) -> None:
        """Make `values` the attribute `name`."""
        if values is None:
            setattr(self, name, None)
        elif tuned:
            parameter = self.create_parameter(list(values.shape), default_initializer=Constant(0.0))
            parameter.set_value(np.ascontiguousarray(values, np.float32))
            self.add_parameter(name, parameter)
        else:
            tensor = paddle.to_tensor(np.ascontiguousarray(values, np.float32))
            self.register_buffer(name, tensor, persistable=False)


class AdaptedLinear(GivenWeights):
    """(x (weight + down up) + bias) gain, with a [low-rank adapter](https://arxiv.org/abs/2106.09685).

    `weight` is inputs × outputs. The adapter starts at zero.
    """

    def __init__(
        self, weight: np.ndarray, bias: np.ndarray, tuning: Tuning, gain: np.ndarray | None = None
    ) -> None:
        super().__init__()
        self.is_tuned = tuning.weights
        for name, values in {"weight": weight, "bias": bias, "gain": gain}.items():
            self.hold(name, values, tuning.weights)
        (inputs, outputs), rank = weight.shape, tuning.rank
        start = Uniform(-(inputs**-0.5), inputs**-0.5)
        self.down = (
            self.create_parameter([inputs, rank], default_initializer=start) if rank else None
        )
        self.up = (
            self.create_parameter([rank, outputs], default_initializer=Constant(0.0))
            if rank
            else None
        )

    def forward(self, x: Tensor) -> Tensor:
        y = F.linear(x, self.weight, self.bias)
        if self.down is not None:
            y = y + paddle.matmul(paddle.matmul(x, self.down), self.up)
        return y if self.gain is None else y * self.gain

    def fold(self) -> None:
        """Become one frozen matrix and bias that give the same result."""
        if self.down is None and self.gain is None and not self.is_tuned:
            return
        weight, bias = self.weight.numpy(), self.bias.numpy()
        if self.down is not None and self.up is not None:
            weight += self.down.numpy() @ self.up.numpy()
        if self.gain is not None:
            weight *= self.gain.numpy()
            bias *= self.gain.numpy()
        folded = {"weight": weight, "bias": bias, "gain": None, "down": None, "up": None}
        for name, values in folded.items():
            delattr(self, name)
            self.hold(name, values, tuned=False)
        self.is_tuned = False


def fold_adapters(model: nn.Layer) -> None:
    """Make a model faster to predict with, and no longer fit to train or to save."""
    for layer in model.sublayers():
        if isinstance(layer, AdaptedLinear):
            layer.fold()


class TokenNorm(GivenWeights):
    """Layer norm over the channels."""

    EPSILON = 1e-6

    def __init__(self, weight: np.ndarray, bias: np.ndarray, tuning: Tuning) -> None:
        super().__init__()
        self.channels = len(weight)
        self.hold("weight", weight, tuning.weights)
        self.hold("bias", bias, tuning.weights)

    def forward(self, x: Tensor) -> Tensor:
        # Given a frozen weight, Paddle's CPU kernel leaves it out of the gradient.
        return F.layer_norm(x, [self.channels], epsilon=self.EPSILON) * self.weight + self.bias


class TokenMap(nn.Layer):
    """From N×tokens×C, of which the first is the class token, to a normalised N×C×h×w map."""

    def __init__(self, norm: TokenNorm) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, x: Tensor, size: list[int]) -> Tensor:
        patches = self.norm(x[:, 1:]).transpose([0, 2, 1])
        return patches.reshape([-1, self.norm.channels, *size])


class Block(nn.Layer):
    """Attention and then a two-layer perceptron, each after a norm and added to its input."""

    def __init__(
        self,
        norm1: TokenNorm,
        qkv: AdaptedLinear,
        project: AdaptedLinear,
        norm2: TokenNorm,
        widen: AdaptedLinear,
        narrow: AdaptedLinear,
    ) -> None:
        super().__init__()
        self.norm1, self.qkv, self.project = norm1, qkv, project
        self.norm2, self.widen, self.narrow = norm2, widen, narrow
        self.heads = norm1.channels // HEAD_WIDTH

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(self.norm1(x)).reshape([0, 0, 3 * self.heads, HEAD_WIDTH])
        mixed = attention(*paddle.split(parts, 3, axis=2))
        x = x + self.project(mixed.reshape([0, 0, self.norm1.channels]))
        return x + self.narrow(F.gelu(self.widen(self.norm2(x))))


def attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """All are N×tokens×heads×HEAD_WIDTH."""
    if paddle.in_dynamic_mode() and _can_fuse(queries):
        return F.scaled_dot_product_attention(queries, keys, values)
    queries, keys, values = (each.transpose([0, 2, 1, 3]) for each in (queries, keys, values))
    scores = paddle.matmul(queries * HEAD_WIDTH**-0.5, keys, transpose_y=True)
    return paddle.matmul(F.softmax(scores), values).transpose([0, 2, 1, 3])


def _can_fuse(x: Tensor) -> bool:
    """Paddle builds FlashAttention for Linux, half precision, and Ampere and Hopper cards."""
    if not (x.place.is_gpu_place() and x.dtype == paddle.float16 and sys.platform == "linux"):
        return False
    return paddle.device.cuda.get_device_capability(x.place.gpu_device_id())[0] in (8, 9)
