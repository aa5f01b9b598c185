"""The Convolutional Block Attention Module (Woo et al. 2018)."""

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from paddle.nn.initializer import Constant, KaimingNormal, Uniform


class ChannelGate(nn.Layer):
    """From each channel's mean and maximum over the image to its N x C x 1 x 1 gate in (0, 1)."""

    def __init__(self, channels: int, reduction: int, start_flat: bool) -> None:
        super().__init__()
        hidden = max(channels // reduction, 1)
        last = Constant(0.0) if start_flat else _fan_in_uniform(hidden)
        self.mlp = nn.Sequential(
            nn.Linear(channels, hidden, weight_attr=_fan_in_uniform(channels)),
            nn.ReLU(),
            nn.Linear(hidden, channels, weight_attr=last),
        )

    def forward(self, mean: Tensor, peak: Tensor) -> Tensor:
        return F.sigmoid(self.mlp(mean.flatten(1)) + self.mlp(peak.flatten(1))).unsqueeze([2, 3])


class SpatialGate(nn.Layer):
    """From each pixel's mean and maximum over channels (N x 1 x H x W) to its gate in (0, 1)."""

    def __init__(self) -> None:
        super().__init__()
        # As in the authors' code: a batch norm whose scale starts at zero, so the gate starts flat.
        self.conv = nn.Conv2D(2, 1, 7, padding=3, weight_attr=KaimingNormal(), bias_attr=False)
        self.norm = nn.BatchNorm2D(1, momentum=0.99, weight_attr=Constant(0.0))

    def forward(self, mean: Tensor, peak: Tensor) -> Tensor:
        return F.sigmoid(self.norm(self.conv(paddle.concat([peak, mean], axis=1))))


class CBAM(nn.Layer):
    """Scales N x C x H x W features by a gate on channels, then by a gate on pixels.

    After [Woo et al. 2018](https://arxiv.org/abs/1807.06521).

    With `identity_start`, both gates start flat and are doubled, so that a new module passes
    pretrained features through unchanged.
    """

    def __init__(self, channels: int, reduction: int = 16, identity_start: bool = False) -> None:
        super().__init__()
        self.channel_gate = ChannelGate(channels, reduction, start_flat=identity_start)
        self.spatial_gate = SpatialGate()
        # Saved with the weights, which are right only with the gain that they were trained with.
        self.register_buffer("gain", paddle.full([1], 2.0 if identity_start else 1.0))

    def forward(self, x: Tensor) -> Tensor:
        x = x * (self.gain * self.channel_gate(*_mean_and_peak(x.flatten(2), axis=2)))
        return x * (self.gain * self.spatial_gate(*_mean_and_peak(x, axis=1)))


def _mean_and_peak(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    mean = x.mean(axis=axis, keepdim=True)
    if x.stop_gradient or not paddle.in_dynamic_mode():
        return mean, x.max(axis=axis, keepdim=True)
    # In Paddle 3 on the CPU, the time of max's gradient is quadratic in the axis's length.
    return mean, paddle.take_along_axis(x, x.argmax(axis=axis, keepdim=True), axis)


def _fan_in_uniform(fan_in: int) -> Uniform:
    return Uniform(-(fan_in**-0.5), fan_in**-0.5)
