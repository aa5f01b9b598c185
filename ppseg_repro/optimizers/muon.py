"""Muon (Jordan et al. 2024), scaled as by Liu et al. 2025 to take AdamW's rate and weight decay."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import paddle
from paddle import Tensor, nn
from paddleseg.cvlibs import manager
from paddleseg.optimizers.optimizer import BaseOptimizer

from ppseg_repro.errors import UserError

_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5
_ADAMW_UPDATE_RMS = 0.2
_FEWEST_CHANNELS = 4
"""The layers that read the photo or give the logits have fewer; its authors use AdamW there."""


@manager.OPTIMIZERS.add_component
class Muon(BaseOptimizer):
    """Orthogonalised momentum for the hidden layers' weights, and AdamW for all else."""

    def __init__(
        self,
        momentum: float = 0.95,
        weight_decay: float = 0.1,
        grad_clip_cfg: dict[str, Any] | None = None,
        custom_cfg: list[dict[str, Any]] | None = None,
    ) -> None:
        if not 0 <= momentum < 1:
            raise UserError(f"Muon's momentum must be at least 0 and below 1, not {momentum}.")
        super().__init__(float(weight_decay), grad_clip_cfg, custom_cfg)
        self.momentum = momentum

    def __call__(self, model: nn.Layer, lr: Any) -> paddle.optimizer.Optimizer:
        parameters = self._collect_params(model)
        return _MuonWithAdamW(self.momentum, learning_rate=lr, parameters=parameters, **self.args)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Move the singular values of each of N matrices near to 1, keeping the singular vectors."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.transpose([0, 2, 1])).transpose([0, 2, 1])
    a, b, c = _NEWTON_SCHULZ
    x = matrices / (matrices.square().sum(axis=[1, 2], keepdim=True).sqrt() + 1e-12)
    linear = a * paddle.eye(x.shape[1])
    for _ in range(_ITERATIONS):
        gram = paddle.matmul(x, x, transpose_y=True)
        x = paddle.matmul(linear + b * gram + c * paddle.matmul(gram, gram), x)
    return x


class _Update(NamedTuple):
    weight: Tensor
    direction: Tensor
    rate: float
    decay: float


class _MuonWithAdamW(paddle.optimizer.AdamW):
    """Keeps Muon's momentum as AdamW's first moment, so it is saved and resumed like that."""

    def __init__(self, momentum: float, **adamw: Any) -> None:
        super().__init__(**adamw)
        self._muon_momentum = momentum
        # Weights of one shape wait for one another: a batch takes far fewer kernel calls.
        self._waiting: dict[tuple[int, ...], list[_Update]] = defaultdict(list)

    def step(self) -> None:
        super().step()
        with paddle.no_grad():
            while self._waiting:
                self._apply(self._waiting.popitem()[1])

    def _append_optimize_op(self, block: Any, entry: Any) -> None:
        weight, gradient = self._update_param_group(entry) if isinstance(entry, dict) else entry
        if weight.ndim < 2 or min(weight.shape[:2]) < _FEWEST_CHANNELS:
            super()._append_optimize_op(block, entry)
            return
        velocity = self._get_accumulator_master(self._moment1_acc_str, weight)
        gradient = gradient.astype(velocity.dtype)
        velocity.scale_(self._muon_momentum).add_(gradient)
        nesterov = velocity.scale(self._muon_momentum).add_(gradient)
        rate = self.get_lr() * weight.optimize_attr["learning_rate"]
        update = _Update(weight, nesterov, rate, self._weight_decay)
        self._waiting[tuple(weight.shape)].append(update)

    def _apply(self, updates: list[_Update]) -> None:
        directions = paddle.stack([update.direction for update in updates])
        matrices = orthogonalise(directions.flatten(2))
        size = _ADAMW_UPDATE_RMS * math.sqrt(max(matrices.shape[1:]))
        changes = matrices.reshape(directions.shape).unbind()
        for (weight, _, rate, decay), change in zip(updates, changes, strict=True):
            master = self._master_weights.get(weight.name, weight)
            master.scale_(1 - rate * decay).add_(change.scale(-rate * size))
            if master is not weight:
                paddle.assign(master.astype(weight.dtype), weight)
