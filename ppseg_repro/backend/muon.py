"""Fits Muon into Paddle's AdamW, whose private hooks it overrides."""

from collections import defaultdict
from typing import Any

import paddle
from paddle import nn
from paddleseg.cvlibs import manager
from paddleseg.optimizers.optimizer import BaseOptimizer

from ppseg_repro.errors import UserError
from ppseg_repro.optimizers.muon import Matmul, Update, apply_updates, is_hidden


@manager.OPTIMIZERS.add_component
class Muon(BaseOptimizer):
    """Orthogonalised momentum for the hidden layers' weights, and AdamW for all else.

    After [Jordan et al. 2024](https://kellerjordan.github.io/posts/muon/).
    """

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
        return MuonWithAdamW(self.momentum, learning_rate=lr, parameters=parameters, **self.args)


class MuonWithAdamW(paddle.optimizer.AdamW):
    """Keeps Muon's momentum as AdamW's first moment, so it is saved and resumed like that."""

    def __init__(self, momentum: float, **adamw: Any) -> None:
        super().__init__(**adamw)
        self._muon_momentum = momentum
        self.matmul: Matmul = paddle.matmul
        # Weights of one shape wait for one another: a batch takes far fewer kernel calls.
        self._waiting: dict[tuple[int, ...], list[Update]] = defaultdict(list)

    def step(self) -> None:
        super().step()
        with paddle.no_grad():
            while self._waiting:
                apply_updates(self._waiting.popitem()[1], self.matmul)

    def _append_optimize_op(self, block: Any, entry: Any) -> None:
        weight, gradient = self._update_param_group(entry) if isinstance(entry, dict) else entry
        if not is_hidden(weight):
            super()._append_optimize_op(block, entry)
            return
        velocity = self._get_accumulator_master(self._moment1_acc_str, weight)
        gradient = gradient.astype(velocity.dtype)
        velocity.scale_(self._muon_momentum).add_(gradient)
        nesterov = velocity.scale(self._muon_momentum).add_(gradient)
        rate = self.get_lr() * weight.optimize_attr["learning_rate"]
        master = self._master_weights.get(weight.name, weight)
        update = Update(weight, master, nesterov, rate, self._weight_decay)
        self._waiting[tuple(weight.shape)].append(update)
