"""Chooses where a run computes, and how."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import paddle

from ppseg_repro.backend import kernels
from ppseg_repro.errors import UserError
from ppseg_repro.io.yaml_files import refuse_unknown
from ppseg_repro.runtime import usable_cores

AmpLevel = Literal["O1", "O2"]
Precision = Literal["fp32", "fp16", "bf16"]


@dataclass(frozen=True)
class Device:
    """The CPU or a CUDA card, with the kernels and the precision used on it."""

    name: str = "cpu"
    threads: int = 1
    fast_kernels: bool = False
    amp_level: AmpLevel | None = None
    """Set under mixed precision."""
    bfloat16: bool = False
    """Whether a transformer's products are in bfloat16, on the CPU."""

    @property
    def is_gpu(self) -> bool:
        """Whether this is a CUDA card."""
        return self.name != "cpu"

    @contextmanager
    def active(self) -> Iterator[None]:
        """Compute here, with these threads, and then give the host program its own back."""
        previous = paddle.get_device()
        paddle.set_device(self.name)
        try:
            with kernels.using_threads(self.threads):
                yield
        finally:
            paddle.set_device(previous)

    def accelerate(self, model: paddle.nn.Layer) -> None:
        """Give the model this device's fastest kernels."""
        if self.fast_kernels:
            kernels.accelerate(model)

    def accelerate_optimizer(self, optimizer: paddle.optimizer.Optimizer) -> None:
        """The same for an optimiser."""
        if self.fast_kernels:
            kernels.accelerate_optimizer(optimizer)

    def products(self) -> AbstractContextManager[Any]:
        """The context for a prediction."""
        return kernels.bfloat16_products() if self.bfloat16 else nullcontext()

    def in_float32(self) -> "Device":
        """The same device, for scores that must not depend on the processor."""
        return replace(self, bfloat16=False)

    def autocast(self) -> AbstractContextManager[Any]:
        """The context for a training step's forward pass. Weights and gradients stay in float32."""
        if self.amp_level is None:
            return self.products()
        return paddle.amp.auto_cast(level=self.amp_level, dtype="float16")

    @contextmanager
    def searching_kernels(self, enabled: bool) -> Iterator[None]:
        """Let cuDNN time its algorithms for each new shape, which pays only if shapes repeat."""
        if not (enabled and self.is_gpu):
            yield
            return
        paddle.set_flags({"FLAGS_cudnn_exhaustive_search": True})
        try:
            yield
        finally:
            paddle.set_flags({"FLAGS_cudnn_exhaustive_search": False})

    def __str__(self) -> str:
        if self.is_gpu:
            precision = f"mixed precision ({self.amp_level})" if self.amp_level else "float32"
            return f"CUDA, {paddle.device.cuda.get_device_name(_card(self.name))}, {precision}"
        chosen = kernels.describe() if self.fast_kernels else "Paddle's stock kernels"
        return f"CPU, {self.threads} thread{'s' * (self.threads > 1)}, {chosen}"


def select_device(
    name: str | None = None,
    stock_kernels: bool = False,
    threads: int | None = None,
    precision: Precision | None = None,
    amp_level: AmpLevel = "O1",
) -> Device:
    """The device "cpu", "gpu" or "gpu:N". By default: CUDA with fp16 when there is a card."""
    cards = paddle.device.cuda.device_count() if paddle.is_compiled_with_cuda() else 0
    name = name or ("gpu" if cards else "cpu")
    if name not in ("cpu", *(f"gpu:{card}" for card in range(cards)), *["gpu"] * (cards > 0)):
        raise UserError(
            f"The device '{name}' is not available: this Paddle sees {cards} CUDA cards. "
            "Use 'cpu', or install paddlepaddle-gpu and use 'gpu'."
        )
    refuse_unknown([precision or "fp32"], get_args(Precision), "a precision")
    is_gpu = name != "cpu"
    # Paddle's autocast turns itself off on a card without tensor cores.
    has_fp16 = is_gpu and paddle.device.cuda.get_device_capability(_card(name))[0] >= 7
    if precision == "fp16" and not has_fp16:
        raise UserError("--precision fp16 needs a CUDA card of compute capability 7.0 or more.")
    # Processes started by paddle.distributed.launch share their machine's cores.
    threads = threads or max(1, usable_cores() // int(os.environ.get("PADDLE_LOCAL_SIZE", 1)))
    fast_kernels = not (is_gpu or stock_kernels) and kernels.available()
    level = amp_level if has_fp16 and precision != "fp32" else None
    bfloat16 = fast_kernels and precision != "fp32" and kernels.has_bfloat16()
    if precision == "bf16" and not bfloat16:
        raise UserError("--precision bf16 needs the fast CPU kernels and AVX-512 with BF16.")
    return Device(name, threads, fast_kernels, level, bfloat16)


def _card(name: str) -> int:
    """Plain "gpu" is the card that the launcher gave this process, or else the first."""
    return int(name.partition(":")[2] or paddle.distributed.ParallelEnv().dev_id)
