"""A convolution with what follows it (bias, batch norm, dropping, ReLU), and their gradients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppseg_repro.backend.cpu import activation, runtime
from ppseg_repro.backend.cpu.activation import KEEP_ALL
from ppseg_repro.backend.cpu.direct import Direct
from ppseg_repro.backend.cpu.runtime import as_lines
from ppseg_repro.backend.cpu.simd import LANES
from ppseg_repro.backend.cpu.tensors import Operation
from ppseg_repro.backend.cpu.winograd import Winograd


class Statistics(NamedTuple):
    """A batch norm's running mean and variance, which `from_batch` updates in place."""

    mean: np.ndarray
    variance: np.ndarray
    momentum: float
    epsilon: float
    from_batch: bool


class Convolution(NamedTuple):
    """One call of a layer. Its methods are operations for `tensors.run`, on storage."""

    method: Winograd | Direct
    channels: Sequence[int]  # of each source, without padding
    floor: float
    to_sources: bool  # whether the sources need gradients
    kept: np.ndarray = KEEP_ALL
    gain: float = 1.0

    def with_bias(self, weight: np.ndarray, bias: np.ndarray, *sources: np.ndarray) -> Operation:
        filters = self._pad(weight)
        affine = _table(self.gain, self.gain * bias)
        z = self.method.forward(sources, filters, affine, self.floor)
        unchanged = activation.identity(z.shape[-1])
        if len(self.kept):
            activation.activate(as_lines(z), unchanged, self.kept, self.floor, as_lines(z))

        def backward(dz: np.ndarray) -> Sequence[np.ndarray | None]:
            terms = _table(0, np.zeros_like(bias), self.gain)
            dbias = activation.propagate(
                as_lines(dz), as_lines(z), unchanged, self.kept, self.floor, terms
            )
            dweight, *dsources = self._backward(sources, filters, dz, weight)
            return dweight, dbias[: len(bias)], *dsources

        return [z], backward

    def with_norm(
        self,
        statistics: Statistics,
        weight: np.ndarray,
        bias: np.ndarray,
        gamma: np.ndarray,
        beta: np.ndarray,
        *sources: np.ndarray,
    ) -> Operation:
        """Normalises the convolution without its bias, which only shifts the running mean."""
        filters = self._pad(weight)
        y = self.method.forward(sources, filters, activation.identity(len(filters)), -np.inf)
        mean, variance = _moments(y, bias, statistics)
        spread = (variance + statistics.epsilon) ** -0.5
        scale = self.gain * gamma * spread
        affine = _table(scale, self.gain * beta - mean * scale, mean)
        z = runtime.empty(*y.shape)
        activation.activate(as_lines(y), affine, self.kept, self.floor, as_lines(z))

        def backward(dz: np.ndarray) -> Sequence[np.ndarray | None]:
            state = as_lines(dz), as_lines(y), affine, self.kept, self.floor
            total, product = activation.gradient_sums(*state)[:, : len(bias)]
            share = scale * (statistics.from_batch * y.shape[-1] / y.size)
            slope = -share * product * spread**2
            dbias = activation.propagate(
                *state, _table(slope, -share * total - slope * mean, scale)
            )
            dweight, *dsources = self._backward(sources, filters, dz, weight)
            dgamma, dbeta = self.gain * product * spread, self.gain * total
            return dweight, dbias[: len(bias)], dgamma, dbeta, *dsources

        return [z], backward

    def with_folded_norm(self, statistics: Statistics, *inputs: np.ndarray) -> np.ndarray:
        """For inference, where batch norm is a fixed scale and shift and costs no pass."""
        weight, bias, gamma, beta, *sources = inputs
        scale = gamma / np.sqrt(statistics.variance + statistics.epsilon)
        affine = _table(scale, beta + (bias - statistics.mean) * scale)
        return self.method.forward(sources, self._pad(weight), affine, self.floor)

    def _backward(
        self, sources: Sequence[np.ndarray], filters: np.ndarray, dy: np.ndarray, weight: np.ndarray
    ) -> Sequence[np.ndarray | None]:
        dsources, dfilters = self.method.backward(sources, filters, dy, self.to_sources)
        dweight = dfilters if filters is weight else dfilters[self._real_filters(weight)]
        return (dweight, *dsources) if self.to_sources else (dweight, *[None for _ in sources])

    def _pad(self, weight: np.ndarray) -> np.ndarray:
        """The weight with zeros wherever the sources and the output have padding."""
        if all(count % LANES == 0 for count in (*self.channels, *weight.shape[:2])):
            return weight
        joined = sum(map(runtime.round_up, self.channels))
        inputs = joined if len(self.channels) > 1 else runtime.round_up(weight.shape[1])
        filters = np.zeros((runtime.round_up(len(weight)), inputs, *weight.shape[2:]), np.float32)
        filters[self._real_filters(weight)] = weight
        return filters

    def _real_filters(self, weight: np.ndarray) -> tuple[slice, slice | np.ndarray]:
        if len(self.channels) == 1:
            return slice(len(weight)), slice(weight.shape[1])
        real = [np.arange(runtime.round_up(count)) < count for count in self.channels]
        return slice(len(weight)), np.concatenate(real)


def _moments(y: np.ndarray, bias: np.ndarray, running: Statistics) -> Sequence[np.ndarray]:
    if not running.from_batch:
        return running.mean - bias, running.variance
    mean, variance = activation.moments(as_lines(y))[:, : len(bias)]
    for average, value in (running.mean, mean + bias), (running.variance, variance):
        average += (1 - running.momentum) * (value - average)
    return mean, variance


def _table(
    first: np.ndarray | float, second: np.ndarray, third: np.ndarray | float = 0
) -> np.ndarray:
    """Three rows of coefficients by channel, which are zero in the padding."""
    table = np.zeros((3, runtime.round_up(len(second))), np.float32)
    real = table[:, : len(second)]
    real[0], real[1], real[2] = first, second, third
    return table
