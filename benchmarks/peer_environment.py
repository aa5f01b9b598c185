"""The peers' own environment: PySODMetrics' OpenCV cannot be installed beside PaddleSeg's."""

import functools
import subprocess
import sys
from pathlib import Path

from ppseg_repro.errors import UserError

DEFAULT = Path(__file__).resolve().parent.parent / ".venv-peers"
_SET_UP = ["make", "--no-print-directory", "-C", str(DEFAULT.parent), "peers"]


@functools.cache
def peer_python(environment: Path) -> Path:
    """The environment's Python. Only the default environment is ever installed or updated."""
    if environment == DEFAULT:
        subprocess.run([*_SET_UP, f"PYTHON={sys.executable}"], check=True)
    python = environment.absolute() / "bin" / "python"
    if not python.exists():
        raise UserError(f"--peers {environment}: this is not a virtual environment.")
    return python
