"""A transformer block as one operation, with its gradients.

Tokens pass from block to block in float32. Inside, they have the precision of the products.
"""

import weakref
from collections.abc import Callable

import numpy as np
from paddle import Tensor, nn

from ppseg_repro.backend.cpu import activation, primitives, runtime
from ppseg_repro.backend.cpu.primitives import KeptMatrix, converted, multiply, product
from ppseg_repro.backend.cpu.self_attention import Traced, attend
from ppseg_repro.backend.cpu.simd import LANES
from ppseg_repro.backend.cpu.tensors import Operation, array_of, needs_gradient, run, view
from ppseg_repro.models.blocks.transformer import AdaptedLinear, Block, TokenMap, TokenNorm

_kept: weakref.WeakKeyDictionary[AdaptedLinear, tuple[Tensor, KeptMatrix]]
_kept = weakref.WeakKeyDictionary()


def _matrix(layer: AdaptedLinear, gain: np.ndarray | float) -> KeptMatrix:
    """The layer's weight times its gain. That of a frozen weight is kept."""
    weight = layer.weight
    if layer not in _kept or _kept[layer][0] is not weight or layer.is_tuned:
        values, has_gain = array_of(weight), layer.gain is not None
        _kept[layer] = weight, KeptMatrix(lambda: values * gain if has_gain else values)
    return _kept[layer][1]


class _Pass:
    """One call of a layer, whose backward functions collect the parameters' gradients."""

    def __init__(self, differentiable: bool) -> None:
        self.dtype, self.differentiable = runtime.product_type(), differentiable
        self.gradients: dict[int, np.ndarray] = {}

    def norm(self, layer: TokenNorm, x: np.ndarray, dtype: type) -> Traced:
        affine = layer.weight, layer.bias
        scale, shift = map(array_of, affine)
        y, gradients = primitives.layer_norm(x, scale, shift, layer.EPSILON, dtype)

        def backward(dy: np.ndarray) -> np.ndarray:
            dx, *daffine = gradients(dy)
            self.gradients.update(zip(map(id, affine), daffine, strict=True))
            return dx

        return y, backward

    def linear(self, layer: AdaptedLinear, x: np.ndarray, onto: np.ndarray | None = None) -> Traced:
        """With `onto`, the result is added to a copy of those float32 tokens."""
        dtype, adapted = self.dtype, layer.down is not None
        gain = 1.0 if layer.gain is None else array_of(layer.gain)
        matrix = _matrix(layer, gain)
        bias = array_of(layer.bias)
        y = runtime.empty(len(x), len(bias), dtype=dtype) if onto is None else runtime.copy(onto)
        if adapted:
            down = converted(array_of(layer.down), dtype)
            up = converted(array_of(layer.up) * gain, dtype)
            narrow = product(x, down, dtype)
            multiply(narrow, up, y, add=onto is not None)
        matrix.multiply(x, y, adapted or onto is not None, (bias * gain)[None])

        def backward(given: np.ndarray) -> np.ndarray:
            dy, dx = converted(given, dtype), runtime.empty(*x.shape, dtype=dtype)
            if adapted:
                dnarrow = product(dy, up.T.copy(), dtype)
                self.gradients[id(layer.up)] = product(narrow.T.copy(), dy, np.float32) * gain
                self.gradients[id(layer.down)] = product(dnarrow.T.copy(), x, np.float32).T
                multiply(dnarrow, down.T.copy(), dx)
            if layer.is_tuned:
                dweight, dbias = product(x.T, dy, np.float32), converted(given, np.float32).sum(0)
                self.gradients |= {id(layer.weight): dweight * gain, id(layer.bias): dbias * gain}
                if layer.gain is not None:
                    through_weight = np.einsum("ij,ij->j", dweight, array_of(layer.weight))
                    self.gradients[id(layer.gain)] = through_weight + dbias * bias
            return matrix.multiply(dy, dx, adapted, transposed=True)

        return y, backward

    def branch(
        self,
        layers: tuple[TokenNorm, AdaptedLinear, AdaptedLinear],
        between: Callable[[np.ndarray], Traced],
        x: np.ndarray,
    ) -> Traced:
        """x + last(between(first(norm(x)))): either half of a block."""
        norm, first, last = layers
        y, through_norm = self.norm(norm, x, self.dtype)
        y, through_first = self.linear(first, y)
        y, through_between = between(y)
        y, through_last = self.linear(last, y, onto=x)

        def backward(dy: np.ndarray) -> np.ndarray:
            dx = through_norm(through_first(through_between(through_last(dy))))
            activation.add(dx, dy, dx)
            return dx

        return y, backward


def _traced(layer: nn.Layer, x: Tensor, trace: Callable[[_Pass, np.ndarray], Traced]) -> Tensor:
    """Runs `trace` as one differentiable operation on `x` and the layer's parameters."""
    parameters = [each for each in layer.parameters() if not each.stop_gradient]
    call = _Pass(needs_gradient([x, *parameters]))

    def operation(tokens: np.ndarray, *_: np.ndarray) -> Operation:
        y, backward = trace(call, tokens)
        return [y], lambda dy: [backward(dy), *(call.gradients.pop(id(p)) for p in parameters)]

    return run(operation, x, *parameters)[0]


def _rows(tokens: np.ndarray) -> np.ndarray:
    return tokens.reshape(-1, tokens.shape[-1])


def block(layer: Block, x: Tensor) -> Tensor:
    """`Block.forward`."""

    def trace(call: _Pass, tokens: np.ndarray) -> Traced:
        def attention(qkv: np.ndarray) -> Traced:
            return attend(qkv, len(tokens), layer.heads, call.differentiable)

        y, first = call.branch((layer.norm1, layer.qkv, layer.project), attention, _rows(tokens))
        y, second = call.branch((layer.norm2, layer.widen, layer.narrow), primitives.gelu, y)
        return y.reshape(tokens.shape), lambda dy: first(second(_rows(dy))).reshape(dy.shape)

    return _traced(layer, x, trace)


def linear(layer: AdaptedLinear, x: Tensor) -> Tensor:
    """`AdaptedLinear.forward`, outside a block."""

    def trace(call: _Pass, tokens: np.ndarray) -> Traced:
        y, backward = call.linear(layer, converted(_rows(tokens), call.dtype))
        return (
            converted(y, np.float32).reshape(*tokens.shape[:-1], -1),
            lambda dy: converted(backward(_rows(dy)), np.float32).reshape(tokens.shape),
        )

    return _traced(layer, x, trace)


def token_map(layer: TokenMap, x: Tensor, size: list[int]) -> Tensor | None:
    """`TokenMap.forward`. Tokens lie in memory as the convolutions want their maps."""
    images, count, channels = x.shape
    if channels % LANES:
        return None

    def trace(call: _Pass, tokens: np.ndarray) -> Traced:
        y, through_norm = call.norm(layer.norm, _rows(runtime.copy(tokens[:, 1:])), np.float32)

        def backward(dy: np.ndarray) -> np.ndarray:
            dx = runtime.empty(*tokens.shape)
            dx[:, 0], dx[:, 1:] = 0, through_norm(_rows(dy)).reshape(images, count - 1, channels)
            return dx

        return y.reshape(images, *size, channels), backward

    return view(_traced(layer, x, trace), channels)
