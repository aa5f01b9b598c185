"""One training step. Nothing here reads a value back from the device."""

from typing import Any

import paddle

from ppseg_repro.backend.device import Device
from ppseg_repro.backend.internals import running_statistics, schedule_of
from ppseg_repro.backend.loss_scaling import LossScaler
from ppseg_repro.backend.processes import Processes
from ppseg_repro.errors import UserError
from ppseg_repro.losses import weighted_losses


class TrainStep:
    """Forward, losses, backward and update, on the device's fastest kernels."""

    def __init__(
        self,
        model: paddle.nn.Layer,
        loss: dict[str, list[Any]],
        optimizer: paddle.optimizer.Optimizer,
        device: Device,
        processes: Processes | None = None,
    ) -> None:
        device.accelerate(model)
        device.accelerate_optimizer(optimizer)
        self.model, self.optimizer = model, optimizer
        self._schedule = schedule_of(optimizer)
        if isinstance(self._schedule, paddle.optimizer.lr.ReduceOnPlateau):
            raise UserError(
                "ReduceOnPlateau would read the loss at every step. Use another schedule."
            )
        self.scaler = LossScaler() if device.amp_level else None
        self._loss, self._device = loss, device
        self._processes = processes or Processes(device.is_gpu)
        self._shapes: set[tuple[int, ...]] = set()
        self._parameters = [each for each in model.parameters() if not each.stop_gradient]
        self._statistics = running_statistics(model)

    def __call__(self, batch: dict[str, paddle.Tensor]) -> paddle.Tensor:
        """Learn from a batch of `img` and `label`, and return each output's weighted loss."""
        self._shapes.add(tuple(batch["img"].shape))
        with self._device.searching_kernels(len(self._shapes) == 1):
            with self._device.autocast():
                outputs = self.model(batch["img"])
            losses = paddle.concat(weighted_losses(outputs, self._loss, batch["label"]))
            (self.scaler.scale(losses.sum()) if self.scaler else losses.sum()).backward()
        if self._processes.count > 1:
            # Batch norm's running statistics travel too, so that every process holds one model.
            self._processes.average(self._gradients() + self._statistics)
        if self.scaler:
            self.scaler.unscale(self._gradients())
        with paddle.utils.unique_name.guard():  # Its moments get the same names in every run.
            self.optimizer.step()
        self.optimizer.clear_grad(set_to_zero=False)
        self._schedule.step()
        return losses.detach()

    def _gradients(self) -> list[paddle.Tensor]:
        return [gradient for each in self._parameters if (gradient := each.grad) is not None]
