"""The parts of V-Net and V2-Net. All work on N x C x D x H x W tensors."""

from dataclasses import dataclass

from paddle import Tensor, nn
from paddle.nn.initializer import KaimingNormal

from ppseg_repro.models.layers import Add, ConvUnit, Crop, size_of


class VolumeUnit(ConvUnit):
    """A `ConvUnit` around a 3-D convolution, with ReLU or PReLU."""

    def __init__(self, conv: nn.Layer, channels: int, batch_norm: bool, prelu: bool) -> None:
        nn.Layer.__init__(self)
        self.conv = conv
        self.norm = nn.BatchNorm3D(channels) if batch_norm else None
        self.regulariser = None
        self.prelu = nn.PReLU(channels) if prelu else None


@dataclass(frozen=True)
class Units:
    """Makes a network's units, which all have one window, norm and activation."""

    window: int
    batch_norm: bool
    prelu: bool

    def same(self, inputs: int, outputs: int, dilation: int = 1) -> VolumeUnit:
        """Keeps the size."""
        margin = dilation * (self.window // 2)
        conv = nn.Conv3D(
            inputs, outputs, self.window, 1, margin, dilation, weight_attr=KaimingNormal()
        )
        return VolumeUnit(conv, outputs, self.batch_norm, self.prelu)

    def down(self, inputs: int, outputs: int) -> VolumeUnit:
        """Halves the size, rounding up, so that no voxel is lost and no map becomes empty."""
        conv = nn.Conv3D(inputs, outputs, 2, 2, [0, 1] * 3, weight_attr=KaimingNormal())
        return VolumeUnit(conv, outputs, self.batch_norm, self.prelu)

    def up(self, inputs: int, outputs: int) -> VolumeUnit:
        """Doubles the size."""
        conv = nn.Conv3DTranspose(inputs, outputs, 2, 2, weight_attr=KaimingNormal(inputs))
        return VolumeUnit(conv, outputs, self.batch_norm, self.prelu)


class NestedV(nn.Layer):
    """Narrows to `mid` channels, runs a V that halves the size `halvings` times, and widens."""

    def __init__(self, units: Units, inputs: int, mid: int, outputs: int, halvings: int) -> None:
        super().__init__()
        self.narrow = units.same(inputs, mid)
        self.downs = nn.LayerList(
            nn.Sequential(units.down(mid, mid), units.same(mid, mid)) for _ in range(halvings)
        )
        self.bottom = units.same(mid, mid, dilation=2)
        self.ups = nn.LayerList(units.up(mid, mid) for _ in range(halvings))
        self.merges = nn.LayerList(
            units.same(mid, mid if level else outputs) for level in range(halvings + 1)
        )
        self.add, self.crop = Add(), Crop()

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.narrow(x)]
        for down in self.downs:
            skips.append(down(skips[-1]))
        x = self.bottom(skips[-1])
        for level in reversed(range(len(skips))):
            if level < len(self.ups):
                x = self.crop(self.ups[level](x), size_of(skips[level]))
            x = self.merges[level](self.add(x, skips[level]))
        return x
