"""The networks. Importing this package adds them to PaddleSeg's registry."""

from ppseg_repro.models.blocks.cbam import CBAM
from ppseg_repro.models.blocks.dropblock import DropBlock
from ppseg_repro.models.classical import ClassicalEdges
from ppseg_repro.models.encoders.dinov2 import DINOv2
from ppseg_repro.models.encoders.vgg import VGG16
from ppseg_repro.models.hed import HED, HEDCBAM
from ppseg_repro.models.pyramid_net import PyramidNet
from ppseg_repro.models.sd_unet import SDUNet
from ppseg_repro.models.u2net import SalientU2Net, SalientU2NetP
from ppseg_repro.models.unetpp import NestedUNet
from ppseg_repro.models.vnet import PlainVNet, V2Net

__all__ = [
    "CBAM",
    "HED",
    "HEDCBAM",
    "VGG16",
    "ClassicalEdges",
    "DINOv2",
    "DropBlock",
    "NestedUNet",
    "PlainVNet",
    "PyramidNet",
    "SDUNet",
    "SalientU2Net",
    "SalientU2NetP",
    "V2Net",
]
