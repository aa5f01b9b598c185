"""Looks at a run's data before its first step, and settles what the weights will record."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from paddleseg.transforms import Resize

from ppseg_repro.data import scale
from ppseg_repro.data.base import LabelledPhotos
from ppseg_repro.data.own import OwnPhotos
from ppseg_repro.data.scans import ScanFolder
from ppseg_repro.errors import UserError
from ppseg_repro.io.splits import shuffled_by_name
from ppseg_repro.recipes.config_files import OWN_TYPES
from ppseg_repro.recipes.data_checks import (
    ALLOW_SHARED,
    check_shrinking,
    leak,
    seen_photos,
    shared_photos,
)
from ppseg_repro.recipes.preprocessing_checks import check_splits_alike
from ppseg_repro.recipes.recipe import Recipe
from ppseg_repro.weights.record import Measure, Scale, TrainingData, read_record

_MEASURED_PHOTOS = 32


@dataclass
class Survey:
    """What is known of a run's data."""

    data: TrainingData
    val: LabelledPhotos | None
    val_is_trained_on: bool = False
    notes: list[str] = field(default_factory=list)


def survey(recipe: Recipe, validates: bool, start: Path | None, resumes: bool) -> Survey:
    """Stop a run whose scores could not be trusted, or whose recipe would lose the user's masks.

    A resumed run is held to this only where its data has changed.
    """
    train, before = recipe.train_dataset, recipe.trained_on
    val = recipe.dataset("val") if validates and recipe.has("val") else None
    found = Survey(TrainingData(val_sha256=val.checksum() if val else None), val)
    if val:
        recipe.preprocessing("val")  # A random transform there is the plainer fault.
    if isinstance(val, ScanFolder):
        val.checked_spacings()  # Before the first step, and not at the first save.
    if not resumes:
        check_splits_alike(recipe)
    if not isinstance(train, LabelledPhotos):  # One of PaddleSeg's, which lists no samples.
        return found
    own = [each for each in (train, val) if isinstance(each, OwnPhotos)]
    for each in own:
        each.raise_white_level(max(other.white_level or 0 for other in own))
    found.data = _described(train, found.data, before, read_record(start).data if start else None)
    found.notes += train.notes()

    has_changed = bool(before and before.photos and _differ(before, found.data))
    strict = (has_changed or not resumes) and not recipe.allows("shared_photos")
    if val:
        _check_validation(found, train, val, strict)
    if strict and recipe.settings.get("test_dataset", {}).get("type") in OWN_TYPES:
        _check_test(recipe, train, found)
    if has_changed:
        found.notes.append("The data has changed since the checkpoint.")
    if not resumes and (finding := check_shrinking(recipe, train)):
        found.notes.append(finding)
    return found


def _described(
    train: LabelledPhotos,
    data: TrainingData,
    before: TrainingData | None,
    start: TrainingData | None,
) -> TrainingData:
    photos = frozenset(each.digest for each in train.fingerprints() if each)
    earlier = before or TrainingData()
    return replace(
        data,
        photos=photos | earlier.photos,
        earlier_photos=(start.photos | start.earlier_photos if start else earlier.earlier_photos)
        - photos,
        class_names=train.class_names,
        white_level=train.white_level,
        scale=measure_scale(train),
        group_by=getattr(train, "group_by", None),
        scans=train.plan if isinstance(train, ScanFolder) else None,
    )


def measure_scale(train: LabelledPhotos) -> Scale | None:
    """None where nothing tells the scale, or where every photo is resized to one size anyway."""
    fits = any(getattr(each, "fit", False) or isinstance(each, Resize) for each in train.transforms)
    if (
        fits
        or train.scale_by == "none"
        or (train.scale_by == "auto" and train.reader.task != "masks")
    ):
        return None
    measure: Measure = "photo" if train.scale_by == "photo" else "retina"
    sizes = []
    for sample in shuffled_by_name(train.samples)[:_MEASURED_PHOTOS]:
        try:
            sizes.append(scale.measured(train.read_photo(sample), measure))
        except UserError:  # The file is refused by name when it is trained on.
            continue
    zoom = next((each.base_scale for each in train.transforms if hasattr(each, "base_scale")), 1)
    return scale.scale_of(sizes, measure, zoom) if sizes else None


def _differ(before: TrainingData, now: TrainingData) -> bool:
    other_val = (
        None not in (before.val_sha256, now.val_sha256) and before.val_sha256 != now.val_sha256
    )
    return before.photos != now.photos or other_val


def _check_validation(
    found: Survey, train: LabelledPhotos, val: LabelledPhotos, strict: bool
) -> None:
    shared = shared_photos(train, val) or seen_photos(val, found.data.photos)
    if shared and strict and not (train.mode == "trainval" and val.mode == "val"):
        raise UserError(
            f"{leak(shared, 'validation')} Keep each photo in only one set. {ALLOW_SHARED}"
        )
    found.val_is_trained_on = bool(shared)
    if not shared and (seen := seen_photos(val, found.data.earlier_photos)):
        found.notes.append(
            f"For the starting weights, {leak(seen, 'validation')} Their scores will run high."
        )


def _check_test(recipe: Recipe, train: LabelledPhotos, found: Survey) -> None:
    try:
        test = recipe.dataset("test")
    except UserError as error:  # Training can do without it, and `val` looks again.
        found.notes.append(f"The test set could not be compared with the training set: {error}")
        return
    if shared := shared_photos(train, test):
        raise UserError(f"{leak(shared, 'test')} Keep each photo in only one set. {ALLOW_SHARED}")
