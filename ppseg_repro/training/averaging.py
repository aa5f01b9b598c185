"""A moving average of a model's weights."""

import paddle

_DECAY = 0.999


class MovingAverage:
    """PaddleSeg's `--use_ema`, but in place: its own update copies each tensor through the host."""

    def __init__(self, model: paddle.nn.Layer, followed: paddle.nn.Layer) -> None:
        self.model = model
        self._pairs = list(zip(model.parameters(), followed.parameters(), strict=True))
        for average, _ in self._pairs:
            average.stop_gradient = True

    def update(self, steps_done: int) -> None:
        """The plain mean of the steps so far, until the decay gives a new step more weight."""
        share = max(1 / steps_done, 1 - _DECAY)
        with paddle.no_grad():
            for average, current in self._pairs:
                average.add_((current - average).scale_(share))
