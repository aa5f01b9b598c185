"""The pictures that `predict` writes."""

import json
import zlib
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from PIL import Image, PngImagePlugin

from ppseg_repro.errors import UserError
from ppseg_repro.inference.cutouts import COLOUR_SPACE, cut_out_photo
from ppseg_repro.inference.predictor import ModelInput, Predictor
from ppseg_repro.inference.tiles import Floats
from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.io.folders import LEGEND, Files
from ppseg_repro.io.images import colour_profile
from ppseg_repro.io.ownership import CLASSES_KEY, PREDICTION_MARK, is_prediction, refuse_foreign
from ppseg_repro.io.photos import Photo, as_bytes
from ppseg_repro.reports.pictures import class_colours, legend, overlay, quantise


class Job(NamedTuple):
    """One photo on its way through the model."""

    name: str
    path: Path
    photo: Photo
    white_level: int | None
    model_input: ModelInput


class PictureWriter:
    """Writes `<name>.png` into `folder`, and each of `extras` into a subfolder of it."""

    def __init__(
        self,
        folder: Path,
        extras: Collection[str] = (),
        bits: int = 8,
        background: Sequence[int] | None = None,
    ) -> None:
        self.folder, self.extras, self.bits, self.background = folder, extras, bits, background
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def check(self, photos: Files) -> None:
        """Refuse to replace anything but earlier predictions, or to mix maps in with photos."""
        outputs = [self._path(kind, name) for kind in {"", *self.extras} for name in photos]
        inputs = {path.resolve() for path in photos.values()}
        if len(set(outputs)) < len(outputs):
            raise UserError(f"A subfolder of the photos has the name of --also {min(self.extras)}.")
        homes = {
            home.resolve()
            for path in photos.values()
            for home in (path.parent, path.resolve().parent)
        }
        shared = homes & {folder.resolve() for folder in {path.parent for path in outputs}}
        if shared and (len(photos) > 1 or inputs & {path.resolve() for path in outputs}):
            raise UserError(f"{min(shared)} holds the input photos. Choose another --save_dir.")
        refuse_foreign([*outputs, self._path("overlay", LEGEND)], is_prediction, "predict")

    def write(
        self, predictor: Predictor, jobs: Sequence[Job], maps: Sequence[Floats], at_once: bool
    ) -> None:
        """Draw these photos' pictures, and start to save them. `at_once` waits for that."""
        pictures = {
            self._path(kind, job.name): picture
            for job, scores in zip(jobs, maps, strict=True)
            for kind, picture in self._pictures(predictor, job, scores).items()
        }
        if predictor.class_names and "overlay" in self.extras and not self._writing:
            pictures[self._path("overlay", LEGEND)] = legend(predictor.class_names)
        self._wait()
        self._writing = self._thread.submit(save_pictures, pictures, predictor.class_names)
        if at_once:
            self._wait()

    def close(self) -> None:
        """Wait until all is saved."""
        with self._thread:
            self._wait()

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def _path(self, kind: str, name: str) -> Path:
        return self.folder / kind / f"{name}.png"

    def _pictures(self, predictor: Predictor, job: Job, scores: Floats) -> dict[str, Image.Image]:
        binary = scores.ndim == 2
        needs_mask = not binary or {"mask", "overlay"}.intersection(self.extras)
        mask = predictor.mask(scores) if needs_mask else scores
        pictures = {"": Image.fromarray(quantise(scores, self.bits) if binary else mask)}
        if not binary:
            pictures[""].putpalette(class_colours().tobytes())
        if "mask" in self.extras:
            pictures["mask"] = Image.fromarray(quantise(mask) if binary else mask)
        if "overlay" in self.extras:
            pictures["overlay"] = Image.fromarray(overlay(as_bytes(job.photo), mask))
            if (profile := colour_profile(job.path) or b"")[COLOUR_SPACE] == b"RGB ":
                pictures["overlay"].info["icc_profile"] = profile
        if "cutout" in self.extras:
            opacity, seen = scores if binary else 1 - scores[0], job.model_input
            # A model that sees each photo whole finds objects, which have an outline to refine.
            size = seen.image.shape[2:] if predictor.sees_whole_photos else None
            pictures["cutout"] = cut_out_photo(
                job.path, job.white_level, opacity, size, self.background
            )
        return pictures


def save_pictures(pictures: dict[Path, Image.Image], class_names: Sequence[str] | None) -> None:
    """As PNG, marked as predictions."""
    header = PngImagePlugin.PngInfo()
    header.add_text(*PREDICTION_MARK)
    if class_names:
        header.add_text(CLASSES_KEY, json.dumps(class_names))
    for path, picture in pictures.items():
        with atomic_path(path) as temporary:
            picture.save(temporary, pnginfo=header, compress_level=1, compress_type=zlib.Z_RLE)
