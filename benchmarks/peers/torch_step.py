"""Times a training step of a network's PyTorch twin, from its original's weights and batch."""

from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.peers.twins import dinov2, hed, losses, u2net, unets, vnet
from benchmarks.peers.twins.layers import DropBlock
from benchmarks.script import serve, time_steps

NETWORKS = {
    "HED": hed.HED,
    "HEDCBAM": hed.HEDCBAM,
    "SDUNet": unets.SDUNet,
    "NestedUNet": unets.NestedUNet,
    "PyramidNet": dinov2.PyramidNet,
    "SalientU2Net": u2net.U2Net,
    "SalientU2NetP": u2net.U2Net,
    "PlainVNet": vnet.VNet,
    "V2Net": vnet.VNet,
}
LOSSES: dict[str, Any] = {
    "BalancedEdgeLoss": losses.balanced_edge,
    "SoftBCELoss": losses.soft_bce,
    "WeightedCrossEntropyLoss": losses.weighted,
}
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def load_parameters(network: nn.Module, arrays: Any, settings: list[dict[str, Any]]) -> None:
    """Fails unless every parameter has its original's shape."""
    for parameter, setting in zip(network.parameters(), settings, strict=True):
        array = arrays[setting["name"]]
        array = array.T if array.ndim == 2 else array  # Paddle stores linear layers transposed.
        if array.shape != parameter.shape:
            raise ValueError(f"{setting['name']} is {array.shape}, its twin {parameter.shape}")
        parameter.data.copy_(torch.from_numpy(array))
        parameter.requires_grad = setting["trainable"]


def load_frozen(network: nn.Module, arrays: Any, bfloat16: bool) -> None:
    """Matrices that never change are cast once, as autocast would cast them at every step."""
    for name, buffer in network.named_buffers():
        if name in arrays:
            values = torch.from_numpy(arrays[name])
            buffer.data = (
                values.T.contiguous().to(torch.bfloat16 if bfloat16 else values.dtype)
                if values.ndim == 2
                else values
            )


def build_optimizer(network: nn.Module, twin: dict[str, Any]) -> torch.optim.Optimizer:
    members: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter, setting in zip(network.parameters(), twin["parameters"], strict=True):
        if parameter.requires_grad:
            members.setdefault((setting["lr"], setting["weight_decay"]), []).append(parameter)
    groups = [
        {"params": parameters, "lr": lr, "weight_decay": decay}
        for (lr, decay), parameters in members.items()
    ]
    section = twin["optimizer"]
    sgd = partial(torch.optim.SGD, momentum=section.get("momentum", 0.9))
    classes: dict[str, Any] = {"sgd": sgd, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
    return classes[section["type"].lower()](groups, fused=True)


def measure(
    twin: dict[str, Any],
    start: str,
    device: str,
    threads: int,
    channels_last: bool,
    bfloat16: bool,
    compiled: bool,
    timing: dict[str, Any],
) -> dict[str, Any]:
    torch.set_num_threads(threads)
    on_gpu = torch.backends.cudnn.benchmark = device == "gpu"
    place = "cuda" if on_gpu else "cpu"
    network = NETWORKS[twin["model"]["type"]](**twin["model"])
    with np.load(start) as arrays:
        load_parameters(network, arrays, twin["parameters"])
        load_frozen(network, arrays, bfloat16)
        image, label = (torch.from_numpy(arrays[field]).to(place) for field in ("img", "label"))
    layout = CHANNELS_LAST[image.ndim] if channels_last else torch.contiguous_format
    image, network = image.to(memory_format=layout), network.to(place)
    for parameter in (each for each in network.parameters() if each.ndim == image.ndim):
        parameter.data = parameter.data.to(memory_format=layout)
    optimizer = build_optimizer(network, twin)
    scaler = torch.amp.GradScaler(init_scale=1024, enabled=on_gpu)

    def forward() -> torch.Tensor:
        with torch.autocast(place, enabled=on_gpu or bfloat16):
            outputs = network(image)
        target = label[:, None].float()
        return torch.stack(
            [
                loss["coef"] * LOSSES[loss["type"]](output.float(), target, **loss)
                for loss, output in zip(twin["losses"], outputs, strict=True)
            ]
        )

    # The first step is eager: its random layers are off, which would be compiled apart.
    passes = chain([forward], repeat(torch.compile(forward) if compiled else forward))

    def step() -> torch.Tensor:
        terms = next(passes)()
        scaler.scale(terms.sum()).backward()
        if clipping := twin["optimizer"].get("grad_clip_cfg"):
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(network.parameters(), clipping["clip_norm"])
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        return terms.detach()

    random_layers = [each for each in network.modules() if isinstance(each, DropBlock)]
    report = time_steps(step, random_layers, **timing)
    return report | {"gpu_mb": torch.cuda.max_memory_allocated() / 1e6 if on_gpu else None}


if __name__ == "__main__":
    serve(measure)
