"""What a run shows in VisualDL.

Records are written here and not through `LogWriter`, whose thread carries on past a failed write,
and which turns a nearly black picture white.
"""

import io
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from visualdl.proto.record_pb2 import Record
from visualdl.writer.record_writer import RecordWriter

from ppseg_repro.data.base import LabelledPhotos
from ppseg_repro.inference.predictor import Predictor
from ppseg_repro.inference.scan_files import scan_pictures
from ppseg_repro.io.photos import as_bytes
from ppseg_repro.io.scans import Scan
from ppseg_repro.metrics.base import Curve
from ppseg_repro.reports.pictures import legend, scores_picture, truth_picture
from ppseg_repro.training.run_folder import RunFolder

_PICTURED_SAMPLES = 2
_LONG_SIDE = 1024
_THRESHOLDS = np.arange(1, 101) / 100
"""The page labels a curve's points with evenly spaced thresholds, whatever they were."""


class Dashboard:
    """Writes one record file, because VisualDL shows only the newest file of a folder."""

    def __init__(self, run: RunFolder, keep_bytes: int = 0) -> None:
        """Continue after the first `keep_bytes`: what was logged up to the resumed checkpoint."""
        self._run = run
        self._showed_samples = False
        with self._run.records.open("ab") as records:
            records.truncate(min(keep_bytes, records.tell()))

    @property
    def size(self) -> int:
        """The bytes written so far."""
        return self._run.records.stat().st_size

    def add_scalars(self, group: str, values: Mapping[str, float], step: int) -> None:
        """One point of each `<group>/<name>`."""
        for name, value in values.items():
            if np.isfinite(value):  # The page cannot parse a series that holds NaN.
                self._add(f"{group}/{name}", step, value=value)

    def add_curve(self, group: str, curve: Curve, step: int) -> None:
        """Results keep no pixel counts, so the page's TP, FP, TN and FN columns stay empty."""
        # Above the highest probability nothing is found, and precision has no value.
        found = curve.recall > 0
        if found.any():
            precision, recall = (
                np.interp(_THRESHOLDS, curve.thresholds[found], rates[found])
                for rates in (curve.precision, curve.recall)
            )
            points = Record.PRCurve(precision=precision, recall=recall)
            self._add(f"{group}/precision_recall", step, pr_curve=points)

    def add_pictures(self, predictor: Predictor, dataset: LabelledPhotos, step: int) -> None:
        """Each output for the first few images, and once their input and truth."""
        for number, sample in enumerate(dataset.samples[:_PICTURED_SAMPLES], 1):
            source, label = dataset.read_photo(sample), dataset.read_truth(sample).label
            if isinstance(source, Scan):
                truth, found = scan_pictures(predictor, source, label)
                inputs, pictures = {"input_truth": truth}, {"output_prediction": found}
            else:
                photo = _shrink(as_bytes(source)) if max(source.shape) > _LONG_SIDE else source
                truth = _shrink(truth_picture(label, dataset.num_classes))
                inputs = {"input": as_bytes(photo), "input_truth": truth}
                outputs = predictor.every_output(photo).items()
                pictures = {f"output_{name}": scores_picture(scores) for name, scores in outputs}
            if dataset.class_names and dataset.num_classes > 2:
                inputs["input_legend"] = np.asarray(legend(dataset.class_names))
            pictures = pictures if self._showed_samples else inputs | pictures
            for name, picture in pictures.items():
                image = Record.Image(encoded_image_string=_png(picture))
                self._add(f"Image_{number}/{name}", step, image=image)
        self._showed_samples = True

    def _add(self, tag: str, step: int, **content: Any) -> None:
        now = round(time.time() * 1000)
        value = Record.Value(id=step, tag=tag.replace(" ", "_"), timestamp=now, **content)
        with self._run.records.open("ab") as records:
            RecordWriter(records).write(Record(values=[value]).SerializeToString())


def _shrink(picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
    image = Image.fromarray(picture)
    image.thumbnail((_LONG_SIDE, _LONG_SIDE))
    return np.array(image)


def _png(picture: NDArray[np.uint8]) -> bytes:
    stream = io.BytesIO()
    Image.fromarray(picture).save(stream, "PNG", compress_level=1)
    return stream.getvalue()
