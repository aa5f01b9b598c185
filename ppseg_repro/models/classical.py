"""Edge operators that need no training, as baselines."""

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn import functional as F
from paddleseg.cvlibs import manager

from ppseg_repro.errors import UserError
from ppseg_repro.models.base import Network, logits_of, require_two_classes
from ppseg_repro.models.canny import swept_canny

_LUMA = (0.299, 0.587, 0.114)


def _gradient_pair(*smoothing: int) -> np.ndarray:
    across = np.outer(smoothing, [-1, 0, 1]) / sum(smoothing)
    return np.stack([across, across.T])


_DIAGONALS = [[[0, 0, 0], [0, 1, 0], [0, 0, -1]], [[0, 0, 0], [0, 0, 1], [0, -1, 0]]]

# Each is scaled so that an upright step from black to white gives 1.
KERNELS = {
    "roberts": np.array(_DIAGONALS) / np.sqrt(2),
    "prewitt": _gradient_pair(1, 1, 1),
    "sobel": _gradient_pair(1, 2, 1),
    "scharr": _gradient_pair(3, 10, 3),
    "laplace": np.array([[[0, 1, 0], [1, -4, 1], [0, 1, 0]]]),
}
OPERATORS = (*KERNELS, "canny")


@manager.MODELS.add_component
class ClassicalEdges(Network):
    """An operator's response to the brightness of an image in [0, 1], as the edge probability.

    Args:
        operator: one of `OPERATORS`. Canny's edges are thin already; the others need NMS.
        sigma: Canny's Gaussian smoothing, in pixels.
    """

    def __init__(
        self,
        operator: str = "sobel",
        num_classes: int = 2,
        in_channels: int = 3,
        sigma: float = 2.0,
    ) -> None:
        super().__init__()
        require_two_classes("ClassicalEdges", num_classes)
        if operator not in OPERATORS:
            raise UserError(f"operator is one of {', '.join(OPERATORS)}, not {operator!r}.")
        if in_channels != len(_LUMA) or sigma <= 0:
            raise UserError("ClassicalEdges needs 3 input channels and a positive sigma.")
        self.operator = operator
        self.sigma = sigma
        self.exportable = operator in KERNELS  # Canny runs in OpenCV.

    def forward(self, x: Tensor) -> list[Tensor]:
        grey = _LUMA[0] * x[:, 0:1] + _LUMA[1] * x[:, 1:2] + _LUMA[2] * x[:, 2:3]
        strength = self._magnitude(grey) if self.operator in KERNELS else self._canny(grey)
        return [logits_of(paddle.concat([1 - strength, strength], axis=1))]

    def _magnitude(self, grey: Tensor) -> Tensor:
        kernels = paddle.assign(KERNELS[self.operator][:, None].astype(np.float32))
        responses = F.conv2d(F.pad(grey, [1, 1, 1, 1], mode="replicate"), kernels)
        return paddle.clip((responses * responses).sum(1, keepdim=True).sqrt(), max=1.0)

    def _canny(self, grey: Tensor) -> Tensor:
        maps = [swept_canny(image[0], self.sigma) for image in grey.astype("float32").numpy()]
        return paddle.to_tensor(np.stack(maps)[:, None])
