"""Segmentation articles as PaddleSeg components, with their benchmarks."""

import zlib  # noqa: F401  Paddle 2.6 crashes in PaddleSeg's import unless zlib came first.
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ppseg_repro.inference.predictor import Predictor

__version__ = "0.2.0"


def load_model(
    config: str | Path | None = None,
    model_path: str | Path | None = None,
    device: str | None = None,
    opts: Sequence[str] = (),
    precision: Literal["fp32", "bf16"] | None = None,
) -> "Predictor":
    """A model ready to call on an H×W×3 RGB array, or on a scan.

    Args:
        config: A task ("edges", "fine_edges", "saliency", "vessels" or "tongue"), a config file,
            or the name of a bundled one such as "hed_cbam_bsds_fast". Trained weights carry
            their config, so their path will do too.
        model_path: Trained weights. By default, the config's shipped weights.
        device: "cpu" or "gpu". By default, CUDA when there is one.
        opts: Overrides, as `--opts` takes them: ["test_config.flip_horizontal=true"].
        precision: That of a transformer's products on the CPU. By default bfloat16 where the
            processor has it. All else is float32.
    """
    from ppseg_repro.backend.device import select_device
    from ppseg_repro.inference.predictor import Predictor
    from ppseg_repro.recipes.trained import Trained

    return Predictor.of(
        Trained.find(config, model_path, opts), select_device(device, precision=precision)
    )
