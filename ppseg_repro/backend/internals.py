"""What Paddle has no public call for, and where its versions differ."""

import importlib.util
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import paddle
from paddle import Tensor, nn

from ppseg_repro.errors import UserError

PADDLE_VERSION: str = paddle.__version__
_PATCHING = threading.RLock()


def onnx_obstacle() -> str | None:
    """Why ONNX cannot be written in this environment, if it cannot."""
    if PADDLE_VERSION.startswith("2."):
        return "Writing ONNX needs Paddle 3; its CPU build will do."
    if importlib.util.find_spec("paddle2onnx") is None:
        return "Writing ONNX needs paddle2onnx. Install this package with its [onnx] extra."
    return None


def saved_program(prefix: Path) -> tuple[Path, Path]:
    """The program and the parameters that `paddle.jit.save` wrote, if they are whole.

    Paddle 3 writes the program as JSON, and Paddle 2 as a protocol buffer. Neither notices a
    failed write.
    """
    try:
        paddle.jit.load(str(prefix))
    except Exception as error:  # Each of its readers has its own errors.
        raise UserError(
            f"The model could not be written whole to {prefix.parent}. Is the disk full?"
        ) from error
    program = prefix.with_suffix(".json" if prefix.with_suffix(".json").exists() else ".pdmodel")
    return program, prefix.with_suffix(".pdiparams")


def schedule_of(optimizer: paddle.optimizer.Optimizer) -> paddle.optimizer.lr.LRScheduler:
    """The optimiser's learning rate schedule."""
    return optimizer._learning_rate


def running_statistics(model: nn.Layer) -> list[Tensor]:
    """The means and variances that batch norm keeps."""
    named = model.named_parameters()
    return [tensor for name, tensor in named if name.endswith(("._mean", "._variance"))]


def reusable_names() -> AbstractContextManager[None]:
    """Some of PaddleSeg's backbones fix their parameters' names, which Paddle allows only once."""
    return paddle.utils.unique_name.guard(paddle.base.unique_name.generator)


def set_math_threads(count: int) -> None:
    """The threads of Paddle's own CPU kernels."""
    paddle.base.core.set_num_threads(count)


@contextmanager
def parameters_left_at_zero() -> Iterator[None]:
    """For a model that is about to be loaded: drawing random weights takes longer than that."""
    initializer, zeros = paddle.nn.initializer.Initializer, paddle.nn.initializer.Constant(0.0)
    thread = threading.get_ident()

    def initialise(self: Any, *arguments: Any, **named: Any) -> Any:
        is_random = hasattr(self, "_seed") and threading.get_ident() == thread
        return original(zeros if is_random else self, *arguments, **named)

    with _PATCHING:
        original, initializer.__call__ = initializer.__call__, initialise
        try:
            yield
        finally:
            initializer.__call__ = original
