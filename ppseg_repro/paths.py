"""Where data sets, configs and shipped weights are."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds configs/ and weights/ inside the package; a checkout holds them beside it.
_BUNDLE = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

CONFIGS = _BUNDLE / "configs"
WEIGHTS = _BUNDLE / "weights"


def data_root() -> Path:
    """The folder of data sets, which may be read-only."""
    return Path(os.environ.get("PPSEG_REPRO_DATA") or "data").expanduser()
