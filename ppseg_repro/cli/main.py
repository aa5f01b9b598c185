"""Runs a command by name. Each is a module here with `add_arguments(parser)` and `run(args)`."""

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from ppseg_repro import __version__
from ppseg_repro.errors import UserError

COMMANDS = {
    "train": "train a model from a config",
    "board": "show runs in VisualDL, on this machine only",
    "val": "score a model on its config's test or validation set",
    "predict": "run a model on photos",
    "export": "write a Paddle Inference or ONNX model",
    "eval_bsds": "score edge maps: ODS, OIS and AP",
    "eval_regions": "score segmentations: covering, PRI and VI",
    "eval_masks": "score masks: F1, IoU, AUC and more",
    "eval_saliency": "score saliency maps: max F, MAE, S-measure and more",
    "eval_all": "score many methods on many sets, skipping what is scored",
    "table": "write methods by sets as Markdown, LaTeX or CSV",
    "plot": "draw saved results and MATLAB curves as PDF, SVG or PNG",
    "sheet": "show photos, truth and several methods' maps side by side",
    "compare": "test whether two results differ, with a paired bootstrap",
    "check_data": "look for faults in a data set",
    "import_u2net": "convert the U2-Net authors' PyTorch weights",
    "reproduce": "run a study of arms and seeds, and write the results page",
}
_TRAINING_STACK = {"paddle", "paddleseg", "visualdl", "cv2", "safetensors", "huggingface_hub"}


def run_command(name: str, argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For names that it cannot encode.
    atexit.register(gc.freeze)  # Collecting Numba's objects at exit takes a tenth of a short run.
    try:
        command = importlib.import_module(f"ppseg_repro.cli.{name}")
        parser = argparse.ArgumentParser(
            prog=f"ppseg-repro {name}", description=command.__doc__, allow_abbrev=False
        )
        parser.add_argument("--version", action="version", version=f"ppseg-repro {__version__}")
        command.add_arguments(parser)
        command.run(parser.parse_args(argv))
    except MemoryError as error:
        cause = f"{error}".strip() or "Use smaller images or batches."
        print(f"error: out of memory. {cause}", file=sys.stderr)
        return 1
    except (UserError, OSError) as error:
        if os.environ.get("PPSEG_REPRO_TRACEBACK"):
            raise
        print(f"error: {error}", file=sys.stderr)
        return 1
    except ImportError as error:
        if error.name not in _TRAINING_STACK:
            raise
        missing = f"{name} needs {error.name}. Install ppseg-repro with its [cpu] or [gpu] extra."
        broken = f"{error.name} cannot be loaded: {error}. See docs/install.md."
        print("error:", missing if type(error) is ModuleNotFoundError else broken, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        with suppress(OSError):  # The terminal may be gone.
            print("interrupted", file=sys.stderr)
        return 130
    return 0


def main() -> int:
    """The `ppseg-repro` command."""
    parser = argparse.ArgumentParser(
        prog="ppseg-repro",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="commands:\n" + "\n".join(f"  {name:15}{job}" for name, job in COMMANDS.items()),
    )
    parser.add_argument("--version", action="version", version=f"ppseg-repro {__version__}")
    parser.add_argument("command", choices=COMMANDS, metavar="command")
    return run_command(parser.parse_args(sys.argv[1:2]).command, sys.argv[2:])
