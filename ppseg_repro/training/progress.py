"""The training log: losses, speed and time left."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import paddle


class Progress:
    """Sums the steps since the last log line. Losses stay on the device until they are read."""

    def __init__(self, samples_per_step: int, output_names: Sequence[str]) -> None:
        self._samples_per_step, self._output_names = samples_per_step, output_names
        self.restart()

    def restart(self) -> None:
        """Forget the steps so far."""
        self._losses: list[paddle.Tensor] = []
        self._reading = 0.0
        self._started = time.perf_counter()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Time the wait for a batch."""
        started = time.perf_counter()
        yield
        self._reading += time.perf_counter() - started

    def add(self, losses: paddle.Tensor) -> None:
        """Count a step, with each output's loss."""
        self._losses.append(losses)

    def mean_losses(self) -> paddle.Tensor:
        """Each output's, over the steps counted."""
        return paddle.stack(self._losses).mean(axis=0)

    def scalars(self, losses: Sequence[float], rate: float) -> dict[str, float]:
        """The figures of a log line, under PaddleSeg's names."""
        steps = len(self._losses)
        step_seconds = (time.perf_counter() - self._started) / steps
        # A model may put an extra output, which has no loss, first in evaluation mode.
        named = len(self._output_names) >= len(losses)
        names = self._output_names[-len(losses) :] if named else range(len(losses))
        each = {
            f"loss_{name}".replace(" ", "_"): loss for name, loss in zip(names, losses, strict=True)
        }
        return {
            "loss": sum(losses),
            **(each if len(losses) > 1 else {}),
            "lr": rate,
            "batch_cost": step_seconds,
            "reader_cost": self._reading / steps,
            "ips": self._samples_per_step / step_seconds,
        }


def log_line(scalars: dict[str, float], step: int, steps: int) -> str:
    """A line in the form of PaddleSeg's."""
    left = timedelta(seconds=round(scalars["batch_cost"] * (steps - step)))
    return (
        "[TRAIN] iter: {step}/{steps}, loss: {loss:.4f}, lr: {lr:.3g}, batch_cost: {batch_cost:.4f}"
        ", reader_cost: {reader_cost:.4f}, ips: {ips:.1f} samples/sec | ETA {left}"
    ).format(step=step, steps=steps, left=left, **scalars)
