"""Runs a predictor over files and writes its pictures."""

import zlib
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin
from tqdm import tqdm

from ppseg_repro.errors import UserError
from ppseg_repro.inference.predictor import ModelInput, Predictor
from ppseg_repro.inference.tiles import WHOLE_PIXELS, Floats
from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.io.images import read_photo
from ppseg_repro.reports.pictures import class_colours, cut_out, overlay, quantise

_MARK = ("Software", "ppseg-repro predict")
"""In each picture's header. A file without it is somebody's data, and is never replaced."""
_HEADER_BYTES = 1024
_BATCH_PHOTOS, _BATCH_PIXELS = 8, 100_000
"""Small inputs run together, up to either limit: alone they are mostly per-layer overhead."""


def predict_files(
    predictor: Predictor,
    photos: Mapping[str, Path],
    save_dir: Path,
    extras: Collection[str] = (),
    bits: int = 8,
) -> list[str]:
    """Write `<stem>.png`, and each of `extras` in a subfolder. Return why any photos failed."""
    for folder in (save_dir, *(save_dir / extra for extra in extras)):
        _protect_files(photos, folder)
    failures: list[str] = []
    writing: Future[None] | None = None
    with ThreadPoolExecutor(1) as writer:
        for batch in _batches(predictor, photos, failures):
            try:
                pictures = _batch_pictures(predictor, batch, extras, bits)
            except UserError as error:
                failures += [f"{job.path}: {error}" for job in batch]
                continue
            if writing:
                writing.result()
            writing = writer.submit(_write, pictures, save_dir)
            del pictures
            if batch[-1].is_large:
                writing.result()  # Two large photos' pictures are not held at once.
    if writing:
        writing.result()
    return failures


class _Job(NamedTuple):
    stem: str
    path: Path
    photo: NDArray[np.uint8]
    model_input: ModelInput

    @property
    def is_large(self) -> bool:
        return self.photo[..., 0].size > WHOLE_PIXELS

    def can_join(self, other: "_Job") -> bool:
        return not self.is_large and self.model_input.image.shape == other.model_input.image.shape


def _batches(
    predictor: Predictor, photos: Mapping[str, Path], failures: list[str]
) -> Iterator[list[_Job]]:
    """Runs of readable photos whose inputs have one size. Each list is emptied for the next."""
    batch: list[_Job] = []
    for stem, path in tqdm(photos.items(), "predicting", unit="photo", disable=None):
        try:
            photo = read_photo(path)
            job = _Job(stem, path, photo, predictor.prepare(photo))
        except UserError as error:
            failures.append(str(error) if str(path) in str(error) else f"{path}: {error}")
            continue
        if batch and not job.can_join(batch[0]):
            yield batch
            batch.clear()
        batch.append(job)
        pixels = len(batch) * job.model_input.image[0].size
        if job.is_large or pixels >= _BATCH_PIXELS or len(batch) == _BATCH_PHOTOS:
            del job, photo
            yield batch
            batch.clear()
    if batch:
        yield batch


def _batch_pictures(
    predictor: Predictor, batch: list[_Job], extras: Collection[str], bits: int
) -> dict[Path, Image.Image]:
    maps = predictor.predict([job.model_input for job in batch])
    return {
        Path(folder, f"{job.stem}.png"): picture
        for job, probabilities in zip(batch, maps, strict=True)
        for folder, picture in _pictures(predictor, job.photo, probabilities, extras, bits).items()
    }


def _pictures(
    predictor: Predictor,
    photo: NDArray[np.uint8],
    probabilities: Floats,
    extras: Collection[str],
    bits: int,
) -> dict[str, Image.Image]:
    """Each picture, by its subfolder."""
    binary = probabilities.ndim == 2
    needs_mask = not binary or {"mask", "overlay"}.intersection(extras)
    mask: Any = predictor.mask(probabilities) if needs_mask else None
    pictures = {"": Image.fromarray(quantise(probabilities, bits) if binary else mask)}
    if not binary:
        pictures[""].putpalette(class_colours().tobytes())
    if "mask" in extras:
        pictures["mask"] = Image.fromarray(quantise(mask) if binary else mask)
    if "overlay" in extras:
        pictures["overlay"] = Image.fromarray(overlay(photo, mask))
    if "cutout" in extras:
        opacity = probabilities if binary else 1 - probabilities[0]
        pictures["cutout"] = Image.fromarray(cut_out(photo, opacity))
    return pictures


def _write(pictures: Mapping[Path, Image.Image], save_dir: Path) -> None:
    header = PngImagePlugin.PngInfo()
    header.add_text(*_MARK)
    for name, picture in pictures.items():
        with atomic_path(save_dir / name) as temporary:
            picture.save(temporary, pnginfo=header, compress_level=1, compress_type=zlib.Z_RLE)


def _protect_files(photos: Mapping[str, Path], folder: Path) -> None:
    """Refuse to replace anything but earlier predictions, or to mix maps in with photos."""
    if not folder.exists():
        return
    homes = {home for path in photos.values() for home in (path.parent, path.resolve().parent)}
    if len(photos) > 1 and any(folder.samefile(home) for home in homes):
        raise UserError(f"{folder} holds the input photos. Choose another --save_dir.")
    for stem, photo in photos.items():
        output = folder / f"{stem}.png"
        if output.exists() and (not _is_marked(output) or _is_same_file(output, photo)):
            raise UserError(
                f"{output} is an input, or was not written by predict. Choose another --save_dir."
            )


def _is_marked(path: Path) -> bool:
    with path.open("rb") as file:
        return "\0".join(_MARK).encode() in file.read(_HEADER_BYTES)


def _is_same_file(output: Path, photo: Path) -> bool:
    return photo.exists() and output.samefile(photo)
