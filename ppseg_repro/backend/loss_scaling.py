"""Dynamic loss scaling that stays on the device.

`paddle.amp.GradScaler` reads its overflow flag on the host at every step, which stalls the GPU.
These are the two operators of Paddle's static-graph scaling: an overflowing step gets zero
gradients and halves the scale, and the host never needs to know.
"""

import paddle
from paddle import _C_ops

_GROWTH_INTERVAL = 1000


class LossScaler:
    """Keeps small float16 gradients from rounding to zero."""

    def __init__(self, scale: float = 1024.0) -> None:
        self.state = {
            "scale": paddle.full([1], scale, "float32"),
            "good_steps": paddle.zeros([1], "int32"),
            "bad_steps": paddle.zeros([1], "int32"),
        }

    def scale(self, loss: paddle.Tensor) -> paddle.Tensor:
        """The loss to differentiate."""
        return loss * self.state["scale"]

    def unscale(self, gradients: list[paddle.Tensor]) -> None:
        """Divide float32 gradients by the scale in place, or zero them all if any overflowed."""
        overflowed = _C_ops.check_finite_and_unscale_(gradients, self.state["scale"])[1]
        _C_ops.update_loss_scaling_(
            gradients, overflowed, *self.state.values(), _GROWTH_INTERVAL, 1, 2.0, 0.5, False
        )
