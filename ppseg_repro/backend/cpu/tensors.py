"""Carries arrays in and out of Paddle's tensors and its automatic differentiation, uncopied.

Kernels work on *storage*: N x H x W x C, with zeros up to a multiple of LANES channels. A layer
hands on an N x C x H x W strided view of it. That is an ordinary tensor to any stock operator,
while the next fast layer takes the storage back and so never changes the layout.
Volumes have one more axis before H.
"""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import paddle
from numba import prange
from paddle import Tensor
from paddle.autograd import PyLayer

from ppseg_repro.backend.cpu import runtime
from ppseg_repro.backend.cpu.simd import kernel

Arrays = Sequence[np.ndarray]
Operation = tuple[Arrays, Callable[..., Sequence[np.ndarray | None]]]
"""An operation's outputs, and the function from their gradients to those of its inputs.

That function may overwrite gradients of storage, so no two that it returns may share memory.
"""

_CPU = paddle.CPUPlace()
# By the id of each living view, because Paddle 2.6's tensors take no attributes.
_storages: dict[int, tuple[Tensor, weakref.ref[Tensor]]] = {}


class _Memory:
    """Shows NumPy a tensor's memory, and keeps it alive."""

    def __init__(self, tensor: Tensor, typestr: str) -> None:
        self.tensor = tensor
        data, shape = (tensor.data_ptr(), False), tuple(tensor.shape)
        self.__array_interface__ = {"data": data, "shape": shape, "typestr": typestr, "version": 3}


def array_of(tensor: Tensor, typestr: str = "<f4") -> np.ndarray:
    """The tensor's own memory, unless it is strided."""
    return np.asarray(_Memory(tensor, typestr)) if tensor.is_contiguous() else tensor.numpy().copy()


def tensor_of(array: np.ndarray) -> Tensor:
    """As float32, copied only if need be."""
    # Aligned, because Paddle's matrix products round differently at other addresses.
    # By position: place, persistable, zero_copy, name.
    return Tensor(runtime.aligned(array), _CPU, False, True, "kernel")


class _Differentiable(PyLayer):
    @staticmethod
    def forward(context: Any, operation: Callable[..., Operation], *inputs: Tensor) -> Any:
        outputs, context.gradients = operation(*map(array_of, inputs))
        context.wanted = [not tensor.stop_gradient for tensor in inputs]
        return tuple(map(tensor_of, outputs))

    @staticmethod
    def backward(context: Any, *incoming: Tensor) -> Any:
        gradients = context.gradients(*map(array_of, incoming))
        del context.gradients  # Frees the activations, though the loss may keep the graph.
        pairs = zip(gradients, context.wanted, strict=True)
        return tuple(tensor_of(gradient) if wanted else None for gradient, wanted in pairs)


def needs_gradient(tensors: Sequence[Tensor]) -> bool:
    """Whether a backward pass may reach any of these."""
    return paddle.is_grad_enabled() and not all(tensor.stop_gradient for tensor in tensors)


def run(operation: Callable[..., Operation], *inputs: Tensor) -> Sequence[Tensor]:
    """Applies an operation on arrays to float32 tensors."""
    if needs_gradient(inputs):
        return _Differentiable.apply(operation, *inputs)
    return [tensor_of(output) for output in operation(*map(array_of, inputs))[0]]


@kernel
def _copy_channels(source: np.ndarray, target: np.ndarray, to_storage: bool) -> None:
    """Between N x C x H x W and storage, whose further channels it fills with zeros."""
    planes, storage = (source, target) if to_storage else (target, source)
    images, channels, height, width = planes.shape
    for line in prange(images * height):
        image, y = divmod(np.int64(line), height)
        if to_storage and channels < storage.shape[3]:
            storage[image, y].fill(0)
        for channel in range(channels):
            for x in range(width):
                if to_storage:
                    storage[image, y, x, channel] = planes[image, channel, y, x]
                else:
                    planes[image, channel, y, x] = storage[image, y, x, channel]


def as_rows(planes: np.ndarray) -> np.ndarray:
    """N x C x H x W as it is; a volume's slices are laid one below the other."""
    return planes.reshape(*planes.shape[:2], -1, planes.shape[-1])


def _to_storage(planes: np.ndarray) -> np.ndarray:
    images, channels, *size = planes.shape
    storage = runtime.empty(images, *size, runtime.round_up(channels))
    _copy_channels(as_rows(planes), runtime.as_lines(storage), True)
    return storage


def _to_planes(storage: np.ndarray, channels: int) -> np.ndarray:
    planes = runtime.empty(len(storage), channels, *storage.shape[1:-1])
    _copy_channels(runtime.as_lines(storage), as_rows(planes), False)
    return planes


def is_view(x: Tensor) -> bool:
    """Whether `x` came from `view` and has not been changed in place since."""
    return id(x) in _storages and x.inplace_version == 0


def storage_of(x: Tensor) -> Tensor:
    """The N x H x W x C array behind a map, made if the map is not a view of one."""
    if is_view(x):
        return _storages[id(x)][0]
    channels = x.shape[1]
    return run(lambda a: ([_to_storage(a)], lambda d: [_to_planes(d, channels)]), x)[0]


def view(storage: Tensor, channels: int) -> Tensor:
    """Storage as a strided N x C x H x W tensor."""
    last = storage.ndim - 1
    filled = storage if storage.shape[last] == channels else storage[..., :channels]
    x = filled.transpose([0, last, *range(1, last)])
    key = id(x)
    _storages[key] = storage, weakref.ref(x, partial(_storages.pop, key))
    return x


def planes(storage: Tensor, channels: int) -> Tensor:
    """Storage as a contiguous N x C x H x W tensor."""
    return run(lambda a: ([_to_planes(a, channels)], lambda d: [_to_storage(d)]), storage)[0]
