"""Where data sets, configs and shipped weights are."""

import hashlib
import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds configs/, weights/ and results/ inside the package; a checkout holds them beside it.
_BUNDLE = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

CONFIGS = _BUNDLE / "configs"
WEIGHTS = _BUNDLE / "weights"
RESULTS = _BUNDLE / "results"


def data_root() -> Path:
    """The folder of data sets, which may be read-only."""
    return Path(os.environ.get("PPSEG_REPRO_DATA") or "data").expanduser()


def pretrained_folder() -> Path:
    """Where PaddleSeg keeps the weights that it downloads."""
    return Path(os.environ.get("SEG_HOME") or "~/.paddleseg").expanduser() / "pretrained_model"


def cache_path(address: str) -> Path:
    """A place of its own for what is downloaded from `address`."""
    return pretrained_folder() / hashlib.sha256(address.encode()).hexdigest()[:16]
