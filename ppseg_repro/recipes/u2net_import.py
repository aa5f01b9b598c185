"""Converts the PyTorch weights that U2-Net's authors released (u2net.pth, u2netp.pth)."""

from collections.abc import Iterator
from pathlib import Path

from ppseg_repro.errors import UserError
from ppseg_repro.io.samples import file_digest
from ppseg_repro.models import SalientU2Net, SalientU2NetP
from ppseg_repro.models.blocks.rsu import Stage
from ppseg_repro.paths import CONFIGS
from ppseg_repro.recipes.config_files import load_settings
from ppseg_repro.weights.files import State
from ppseg_repro.weights.pytorch_files import read_pytorch_state
from ppseg_repro.weights.state import assign_state, save_safetensors

AUTHORS_CONFIGS = {SalientU2Net: "u2net_duts", SalientU2NetP: "u2netp_duts"}
"""The configs that have the authors' preprocessing."""

_CONV_TENSORS = {"weight": "weight", "bias": "bias"}
_UNIT_TENSORS = {
    "conv_s1.weight": "conv.weight",
    "conv_s1.bias": "conv.bias",
    "bn_s1.weight": "norm.weight",
    "bn_s1.bias": "norm.bias",
    "bn_s1.running_mean": "norm._mean",
    "bn_s1.running_var": "norm._variance",
}
_STEP_COUNTER = ".bn_s1.num_batches_tracked"


def import_u2net(source: Path, destination: Path) -> SalientU2Net:
    """Write `source` as a full-precision .safetensors file, and return the model it fits."""
    if destination.suffix != ".safetensors":
        raise UserError(f"{destination}: the converted file's name must end in .safetensors.")
    if destination.exists():
        raise UserError(f"{destination} exists already. Remove it or choose another --save_path.")
    model = model_from_authors(read_pytorch_state(source), source)
    origin = {"file": source.name, "sha256": file_digest(source).hex()}
    config = load_settings(CONFIGS / f"{AUTHORS_CONFIGS[type(model)]}.yml")
    save_safetensors(model, destination, {"imported_from": origin, "config": config}, half=False)
    return model


def model_from_authors(state: State, source: str | Path) -> SalientU2Net:
    """The variant that `state` fits, with every tensor used but batch norm's step counters."""
    names = authors_names()
    renamed = {
        names.get(name, name): array
        for name, array in state.items()
        if not name.endswith(_STEP_COUNTER)
    }
    deepest = renamed.get("sides.5.weight")
    is_full = deepest is not None and SalientU2Net.ENCODER[-1].out_channels in deepest.shape
    model = SalientU2Net() if is_full else SalientU2NetP()
    assign_state(model, renamed, source)
    return model


def authors_names() -> dict[str, str]:
    """Our name for each of the authors' tensors. Both variants have the same names."""
    layers = [("outconv", "fuse", _CONV_TENSORS)]
    for level, stage in enumerate(SalientU2Net.ENCODER):
        layers.append((f"side{level + 1}", f"sides.{level}", _CONV_TENSORS))
        layers.extend(_units(f"stage{level + 1}", f"encoder.{level}", stage))
    for level, stage in enumerate(SalientU2Net.DECODER):
        layers.extend(_units(f"stage{level + 1}d", f"decoder.{level}", stage))
    return {
        f"{theirs}.{their_tensor}": f"{ours}.{our_tensor}"
        for theirs, ours, tensors in layers
        for their_tensor, our_tensor in tensors.items()
    }


def _units(theirs: str, ours: str, stage: Stage) -> Iterator[tuple[str, str, dict[str, str]]]:
    units = {"in": "entry", str(stage.height): "bottom"}
    for level in range(stage.height - 1):
        units |= {f"{level + 1}": f"down.{level}", f"{level + 1}d": f"up.{level}"}
    for suffix, unit in units.items():
        yield f"{theirs}.rebnconv{suffix}", f"{ours}.{unit}", _UNIT_TENSORS
