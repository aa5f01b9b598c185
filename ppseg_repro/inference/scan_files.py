"""The volumes and pictures that `predict` writes for scans."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from PIL import Image

from ppseg_repro.errors import UserError
from ppseg_repro.inference.pictures import save_pictures
from ppseg_repro.inference.predictor import Predictor
from ppseg_repro.io.folders import SCAN_SUFFIXES, Files, list_files
from ppseg_repro.io.ownership import is_prediction, recognises, refuse_foreign, refuse_saving_among
from ppseg_repro.io.scans import Scan, ScanFile, by_case, is_predicted_scan, read_scan
from ppseg_repro.log import with_progress
from ppseg_repro.metrics.base import Array
from ppseg_repro.reports.slices import Slices


def list_scans(image_path: Path, save_dir: Path, channels: int) -> Files:
    """Each case's first file, without earlier predictions saved among them."""
    files = list_files(image_path, SCAN_SUFFIXES, apart_from=[save_dir])
    scans = {name: path for name, path in files.items() if not recognises(is_predicted_scan, path)}
    return by_case(scans or files, channels)


def predict_scans(
    predictor: Predictor, scans: Files, folder: Path, extras: Collection[str]
) -> list[str]:
    """Write each scan's labels as `<name>.nii.gz`, and return why any scans failed."""
    assert predictor.scans
    if "cutout" in extras:
        raise UserError("Cut-outs are for photos. For scans, --also takes overlay.")
    volumes = {name: folder / f"{name}.nii.gz" for name in scans}
    pictures = {name: folder / "overlay" / f"{name}.png" for name in scans if "overlay" in extras}
    refuse_saving_among(scans.values(), *{path.parent for path in volumes.values()})
    refuse_foreign(volumes.values(), is_predicted_scan, "predict")
    refuse_foreign(pictures.values(), is_prediction, "predict")
    stored = predictor.scans.label_values
    table, failures = np.array(stored, np.min_scalar_type(max(stored))), []
    for name, path in with_progress(scans.items(), "predicting"):
        try:
            scan = read_scan(path, len(predictor.scans.windows))
            classes = predictor.labels(scan)
        except UserError as error:
            failures.append(f"{path}: " * (str(path) not in str(error)) + str(error))
            continue
        ScanFile(path).write_alike(volumes[name], np.stack([table[plane] for plane in classes]))
        if pictures:
            picture = Slices(classes != 0, scan.spacing).outlined(scan.voxels[0], classes)
            save_pictures({pictures[name]: Image.fromarray(picture)}, predictor.class_names)
        del scan, classes
    return failures


def scan_pictures(predictor: Predictor, scan: Scan, truth: Array) -> tuple[Array, Array]:
    """The same slices under the truth's outlines, and under the prediction's."""
    slices = Slices(truth != 0, scan.spacing)
    return (
        slices.outlined(scan.voxels[0], truth),
        slices.outlined(scan.voxels[0], predictor.labels(scan)),
    )
