"""Four segmentation articles as PaddleSeg components, with their benchmarks."""

import warnings
import zlib  # noqa: F401  Paddle 2.6 crashes in PaddleSeg's import unless zlib came first.
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ppseg_repro.inference.predictor import Predictor

# Paddle asks for a compiler cache on import, and nothing here compiles C++.
warnings.filterwarnings("ignore", message="No ccache found")
# It warns PyTorch users whenever its own `max` is called.
warnings.filterwarnings("ignore", message=r"\s*Non compatible API")
# Its own operators ask for a tensor's device while a model is exported.
warnings.filterwarnings("ignore", message="Value do not have 'place' interface")
# Its batch norm announces its ordinary behaviour.
warnings.filterwarnings("ignore", message="When training, we now always track global mean")


def load_model(
    config: str | Path,
    model_path: str | Path | None = None,
    device: str | None = None,
    opts: Sequence[str] = (),
) -> "Predictor":
    """A model ready to call on an RGB array.

    Args:
        config: A config file, or the name of a bundled one such as "hed_cbam_bsds_fast".
        model_path: Trained weights. By default, the config's shipped weights.
        device: "cpu" or "gpu". By default, CUDA when there is one.
        opts: Overrides, as `--opts` takes them: ["test_config.flip_horizontal=true"].
    """
    from ppseg_repro.backend.device import select_device
    from ppseg_repro.recipes.recipe import Recipe

    chosen = select_device(device)
    return Recipe(config, opts).predictor(chosen, model_path)
