"""What a recipe would get wrong about its data: photos on both sides, and masks shrunk away."""

from collections.abc import Collection

import cv2
import numpy as np

from ppseg_repro.data.base import LabelledPhotos
from ppseg_repro.data.own import OwnPhotos
from ppseg_repro.data.test_time import Preprocessing, Size
from ppseg_repro.errors import UserError
from ppseg_repro.io.classes import IGNORE_INDEX
from ppseg_repro.io.fingerprints import copies
from ppseg_repro.io.folders import some_of
from ppseg_repro.io.samples import Sample
from ppseg_repro.io.splits import shuffled_by_name
from ppseg_repro.metrics.base import Array
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.scoring.data_check import Report, Split

ALLOW_SHARED = "If that is meant, pass --opts allow=shared_photos."
_LEAST_KEPT = 0.8
_MEASURED_MASKS = 32


def shared_photos(train: LabelledPhotos, other: LabelledPhotos) -> list[str]:
    """The photos that both sets have, by content. Own data is searched for re-saved copies too."""
    samples, count = train.samples + other.samples, len(train.samples)
    resaved = isinstance(train, OwnPhotos) or isinstance(other, OwnPhotos)
    return [
        f"{samples[second].image}"
        + f" ({samples[first].image})" * (samples[first].image != samples[second].image)
        for first, second in copies(train.fingerprints() + other.fingerprints(), resaved)
        if first < count <= second
    ]


def seen_photos(dataset: LabelledPhotos, fingerprints: Collection[str]) -> list[str]:
    """The set's photos that have one of these fingerprints."""
    pairs = zip(dataset.samples, dataset.fingerprints() if fingerprints else (), strict=False)
    return [str(sample.image) for sample, each in pairs if each and each.digest in fingerprints]


def leak(photos: list[str], split: str) -> str:
    """Say that these photos of a split are trained on."""
    verb = "are" if photos[1:] else "is"
    return f"{len(photos)} of the {split} photos {verb} trained on: {some_of(photos)}."


def check_shrinking(recipe: Recipe, dataset: LabelledPhotos) -> str | None:
    """Refuse a recipe whose resizing loses the user's masks; otherwise say how much it keeps."""
    if not (isinstance(dataset, OwnPhotos) and (recipe.has("val") or recipe.has("test"))):
        return None
    kept: dict[int, list[float]] = {}
    for sample in shuffled_by_name(dataset.samples)[:_MEASURED_MASKS]:
        for index, score in _kept_by_class(dataset, sample, recipe.preprocessing()).items():
            kept.setdefault(index, []).append(score)
    if not kept:
        return None
    score, index = min((float(np.mean(scores)), index) for index, scores in kept.items())
    what = dataset.class_names[index] if dataset.class_names else f"class {index}"
    finding = f"After this recipe's resizing, a perfect mask of {what} scores F1 {score:.2f}."
    if score < _LEAST_KEPT and not recipe.allows("shrinking"):
        raise UserError(
            f"{finding} Its structures are too thin or small for that size. Use a recipe that "
            "trains on crops, such as `_base_: sd_unet_drive_fast`, or a larger size. To train "
            "all the same, pass --opts allow=shrinking."
        )
    return finding


def splits_to_check(recipe: Recipe, report: Report) -> list[Split]:
    """A config's data sets, for `check_data`."""
    splits = []
    for name in filter(recipe.has, ("train", "val", "test")):
        data = recipe.dataset(name)
        if not isinstance(data, LabelledPhotos):
            raise UserError(f"{type(data).__name__} cannot be checked. Give its folders or lists.")
        report.notes += [note for note in data.notes() if note not in report.notes]
        names = data.class_names or [str(index) for index in range(data.num_classes)]
        may_repeat = (
            name == "val" and recipe.settings.get("train_dataset", {}).get("mode") == "trainval"
        )
        splits.append(
            Split(name, data.samples, names, data.read_photo, data.read_label, may_repeat)
        )
        try:
            report.notes += filter(None, [name == "train" and check_shrinking(recipe, data) or ""])
        except UserError as error:
            report.faults.append(str(error))
    if not splits:
        raise UserError(f"{recipe.path} names no data set.")
    return splits


def _kept_by_class(
    dataset: LabelledPhotos, sample: Sample, preprocessing: Preprocessing
) -> dict[int, float]:
    """Each class's F1 after its mask is shrunk and enlarged again. Empty if it is not shrunk."""
    try:
        label = dataset.read_label(sample)
    except UserError:  # The file is refused by name when it is trained on.
        return {}
    size = preprocessing.size_for(label.shape)
    if np.greater_equal(size, label.shape).all():
        return {}
    label = (label >= 0.5).view(np.uint8) if label.dtype == np.float32 else label
    present = np.setdiff1d(np.flatnonzero(np.bincount(label.ravel())), [0, IGNORE_INDEX])
    return {int(index): _round_trip_f1(label == index, size) for index in present}


def _round_trip_f1(mask: Array, size: Size) -> float:
    small = cv2.resize(mask * np.uint8(255), (size[1], size[0]), interpolation=cv2.INTER_AREA)
    back = cv2.resize(small, mask.shape[::-1]) >= 128
    return 2 * np.count_nonzero(back & mask) / (np.count_nonzero(back) + np.count_nonzero(mask))
