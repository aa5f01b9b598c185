"""Runs a predictor over files and writes its pictures."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ppseg_repro.engine.predictor import Predictor
from ppseg_repro.errors import UserError
from ppseg_repro.io.images import read_photo, write_image
from ppseg_repro.reports.pictures import cut_out, overlay, quantise


def predict_files(
    predictor: Predictor,
    photos: Mapping[str, Path],
    save_dir: Path,
    extras: Collection[str] = (),
    bits: int = 8,
) -> list[str]:
    """Write `<stem>.png`, and each of `extras` in a subfolder. Return why any photos failed."""
    _protect_inputs(photos, [save_dir, *(save_dir / extra for extra in extras)])
    failures = []
    for stem, path in tqdm(photos.items(), "predicting", unit="photo", disable=None):
        try:
            photo = read_photo(path)
            probabilities = predictor(photo)
        except (UserError, OSError) as error:
            failures.append(str(error) if path.name in str(error) else f"{path}: {error}")
            continue
        for folder, picture in _pictures(predictor, photo, probabilities, extras, bits).items():
            write_image(save_dir / folder / f"{stem}.png", picture)
    return failures


def _pictures(
    predictor: Predictor,
    photo: NDArray[np.uint8],
    probabilities: NDArray[np.float32],
    extras: Collection[str],
    bits: int,
) -> dict[str, NDArray[Any]]:
    binary = probabilities.ndim == 2
    pictures = {"": quantise(probabilities, bits) if binary else predictor.mask(probabilities)}
    if {"mask", "overlay"}.intersection(extras):
        mask = predictor.mask(probabilities)
        if "mask" in extras:
            pictures["mask"] = quantise(mask) if binary else mask
        if "overlay" in extras:
            pictures["overlay"] = overlay(photo, mask)
    if "cutout" in extras:
        pictures["cutout"] = cut_out(photo, probabilities if binary else 1 - probabilities[0])
    return pictures


def _protect_inputs(photos: Mapping[str, Path], folders: list[Path]) -> None:
    """Keep results out of the photos' own folder, where they would replace or pass for photos."""
    homes = {home for path in photos.values() for home in (path.parent, path.resolve().parent)}
    for folder in filter(Path.is_dir, folders):
        beside_photos = any(folder.samefile(home) for home in homes)
        harmless = len(photos) == 1 and not any(
            (folder / f"{stem}.png").exists() for stem in photos
        )
        if beside_photos and not harmless:
            raise UserError(f"{folder} holds the input photos. Choose another --save_dir.")
