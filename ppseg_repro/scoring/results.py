"""A result on disk: metrics.json for people, and counts.npz for comparisons and plots."""

import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import atomic_path, write_json
from ppseg_repro.io.folders import COUNTS_FILE
from ppseg_repro.io.images import reading
from ppseg_repro.metrics.base import Curve, Result

FORMAT_VERSION = 1
METRICS_FILE = "metrics.json"
_EACH = "each_"


def save_result(result: Result, folder: str | Path, files: Sequence[str] = ()) -> None:
    """Write the two files. `files` lists the others of this result, for a later one to replace."""
    folder = Path(folder)
    arrays: dict[str, Any] = {"names": np.array(result.names, str), "counts": result.counts}
    arrays["files"] = np.array(files, str)
    arrays |= {_EACH + key: values for key, values in result.image_scores.items()}
    if result.curve is not None:
        arrays |= result.curve._asdict()
    summary = {
        "format_version": FORMAT_VERSION,
        "metric": result.metric,
        "images": len(result.names),
        "threshold": result.threshold,
        **result.scores,
        "protocol": result.protocol,
    }
    # Both are written before either is renamed, so a full disk cannot leave a mixed pair.
    with atomic_path(folder / METRICS_FILE) as metrics, atomic_path(folder / COUNTS_FILE) as counts:
        write_json(metrics, summary)
        np.savez_compressed(counts, **arrays)


def load_result(folder: str | Path) -> Result:
    """Read what `save_result` wrote. A score that was undefined comes back as NaN."""
    folder = Path(folder)
    if folder.name == METRICS_FILE:
        folder = folder.parent
    if not (folder / METRICS_FILE).is_file():
        raise UserError(
            f"{folder} has no {METRICS_FILE}. Give the --save_dir of val or of an eval command."
        )
    with reading(folder / METRICS_FILE, "a result"):
        summary = json.loads((folder / METRICS_FILE).read_bytes())
        version = summary.pop("format_version", None)
        if version != FORMAT_VERSION:
            raise UserError(
                f"{folder / METRICS_FILE} has format version {version}, and this release reads "
                f"{FORMAT_VERSION}. Score the predictions again."
            )
        metric, protocol, threshold, images = (
            summary.pop(key) for key in ("metric", "protocol", "threshold", "images")
        )
    with reading(folder / COUNTS_FILE, "a result"):
        arrays = np.load(io.BytesIO((folder / COUNTS_FILE).read_bytes()))
        names, counts = arrays["names"].tolist(), arrays["counts"]
        curve = Curve(*(arrays[key] for key in Curve._fields)) if "recall" in arrays else None
        image_scores = {
            key.removeprefix(_EACH): arrays[key] for key in arrays if key.startswith(_EACH)
        }
    if not images == len(names) == len(counts):
        raise UserError(f"{METRICS_FILE} and {COUNTS_FILE} in {folder} are of different runs.")
    scores = {key: float("nan") if value is None else value for key, value in summary.items()}
    if metric == "EdgeScorer":  # What a result that does not record these was scored with.
        protocol = {"thinning": True, "truth_pixels": int(counts[:, 0, 1].sum())} | protocol
    return Result(
        metric, scores, protocol, names, counts, threshold, curve, image_scores=image_scores
    )
