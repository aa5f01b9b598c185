"""What a run shows in VisualDL."""

from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from visualdl import LogWriter

from ppseg_repro.engine.checkpoints import RECORDS
from ppseg_repro.engine.predictor import Predictor
from ppseg_repro.metrics.base import Curve
from ppseg_repro.reports.pictures import class_colours, quantise

_PICTURED_SAMPLES = 2
_LONG_SIDE = 1024


class Dashboard:
    """Writes one record file, because VisualDL shows only the newest file of a folder."""

    def __init__(self, run: Path, keep_bytes: int = 0) -> None:
        """Continue after the first `keep_bytes`: what was logged up to the resumed checkpoint."""
        self._path = run / RECORDS
        with self._path.open("ab") as records:
            records.truncate(min(keep_bytes, records.tell()))
        with redirect_stdout(None):  # It announces that the file exists.
            self._writer = LogWriter(str(run), file_name=RECORDS, max_queue=1000, flush_secs=1000)

    def add_scalars(self, group: str, values: Mapping[str, float], step: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(f"{group}/{name}", value, step)

    def add_curve(self, group: str, curve: Curve, step: int) -> None:
        # `add_pr_curve` wants every pixel and fails on current NumPy. Results keep no pixel counts.
        unknown = [0] * len(curve.recall)
        data = dict.fromkeys(("tp", "fp", "tn", "fn"), unknown)
        data |= {"precision": curve.precision.tolist(), "recall": curve.recall.tolist()}
        self._writer.add_pr_curve_raw_data(f"{group}/precision_recall", **data, step=step)

    def add_pictures(self, predictor: Predictor, dataset: Any, step: int) -> None:
        """The input, the truth and each output, for the first few images."""
        for number, sample in enumerate(dataset.samples[:_PICTURED_SAMPLES], 1):
            photo = _shrink(dataset.read_photo(sample))
            pictures = {
                "input": photo,
                "truth": _shrink(_truth_picture(dataset.read_truth(sample).label, dataset)),
            }
            for name, scores in predictor.every_output(photo).items():
                pictures[f"output_{name}".replace(" ", "_")] = (
                    _grey(scores[0]) if len(scores) == 1 else class_colours()[scores.argmax(axis=0)]
                )
            for name, picture in pictures.items():
                # A copy, since VisualDL scales a dark picture in place.
                self._writer.add_image(f"Image_{number}/{name}", picture.copy(), step)

    def flush(self) -> int:
        """Write out what is pending, and give the file's length."""
        self._writer.flush()
        return self._path.stat().st_size

    def close(self) -> None:
        self._writer.close()


def _truth_picture(label: NDArray[Any], dataset: Any) -> NDArray[np.uint8]:
    if dataset.num_classes > 2:
        return class_colours()[label]
    annotators = (label == 1).reshape(-1, *label.shape[-2:])
    return _grey(annotators.mean(axis=0))


def _grey(values: NDArray[Any]) -> NDArray[np.uint8]:
    return np.repeat(quantise(values)[..., None], 3, axis=2)


def _shrink(picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
    height, width = picture.shape[:2]
    factor = min(1.0, _LONG_SIDE / max(height, width))
    size = (max(1, round(width * factor)), max(1, round(height * factor)))
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
