"""A user's own data: two folders, or PaddleSeg's list files."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from paddleseg.cvlibs import manager

from ppseg_repro.data.base import LabelledPhotos, choose, select_split
from ppseg_repro.data.pipeline import Transform
from ppseg_repro.errors import UserError
from ppseg_repro.io.images import image_size
from ppseg_repro.io.labels import LABEL_SUFFIXES, LabelReader, check_label_size
from ppseg_repro.io.list_files import read_list_file
from ppseg_repro.io.planes import ARRAY_SUFFIXES
from ppseg_repro.io.samples import VAL_SHARE, Sample, folder_samples, hold_out_with_copies

_MODES = ("train", "val", "trainval", "test")


class OwnPhotos(LabelledPhotos):
    """Files that nobody has checked yet, so their sizes are compared before training starts."""

    def __init__(
        self, samples: list[Sample], transforms: Sequence[Transform], mode: str, reader: LabelReader
    ) -> None:
        super().__init__(samples, transforms, mode, reader)
        for sample in samples:
            if sample.label.suffix.lower() not in ARRAY_SUFFIXES:
                check_label_size(sample, image_size(sample.label), image_size(sample.image))

    def notes(self) -> list[str]:
        return ["Masks are read as 0 and 1, with 255 ignored."] * bool(self.reader.ignores_white)


@manager.DATASETS.add_component
class FolderDataset(OwnPhotos):
    """A folder of photos and one of masks or edge maps, paired by name.

    Args:
        images, masks: The training data. Unless `val_images` and `val_masks` are given,
            `val_share` of it is held out, always the same photos, as the val split.
        task: `masks`, `edges` (white on black, black on white, or BSDS's `.mat`) or
            `saliency` (masks whose greys are kept for training).
        ignore_255: With two classes, 255 marks pixels to ignore even if most masks have no 1.
    """

    def __init__(
        self,
        transforms: Sequence[Transform] = (),
        mode: str = "train",
        images: str | Path | None = None,
        masks: str | Path | None = None,
        num_classes: int = 2,
        task: str = "masks",
        val_share: float = VAL_SHARE,
        val_images: str | Path | None = None,
        val_masks: str | Path | None = None,
        test_images: str | Path | None = None,
        test_masks: str | Path | None = None,
        ignore_255: bool = False,
    ) -> None:
        reader = LabelReader(task, num_classes, ignore_255 or None)
        self._notes = []
        if choose("mode", mode, _MODES) == "test":
            splits = {"test": _paired("test_", test_images, test_masks)}
            with suppress(UserError):  # It may tell what 255 means; scoring does not need it.
                splits["train"] = _paired("", images, masks)
        elif val_images or val_masks:
            splits = {"val": _paired("val_", val_images, val_masks)}
            if images or mode != "val":
                splits["train"] = _paired("", images, masks)
                _refuse_shared_photos(splits["train"], splits["val"])
        else:
            train, val = hold_out_with_copies(_paired("", images, masks), val_share)
            splits = {"train": train, "val": val}
            self._notes.append(f"Of {images}, {len(train)} photos train and {len(val)} validate.")
        reader = reader.fitted_to([sample for split in splits.values() for sample in split])
        super().__init__(select_split(splits, mode), transforms, mode, reader)

    def notes(self) -> list[str]:
        return self._notes + super().notes()


@manager.DATASETS.add_component
class ListDataset(OwnPhotos):
    """PaddleSeg's `Dataset`, with its arguments, but reading masks as `FolderDataset` does."""

    def __init__(
        self,
        transforms: Sequence[Transform] = (),
        mode: str = "train",
        dataset_root: str | Path | None = None,
        num_classes: int = 2,
        task: str = "masks",
        train_path: str | Path | None = None,
        val_path: str | Path | None = None,
        test_path: str | Path | None = None,
        separator: str = " ",
        img_channels: int = 3,
        ignore_index: int = 255,
        edge: bool = False,
        ignore_255: bool = False,
    ) -> None:
        if (img_channels, ignore_index, edge) != (self.IMG_CHANNELS, self.IGNORE_INDEX, False):
            raise UserError(
                "ListDataset takes only img_channels: 3 (grey photos are read as RGB), "
                "ignore_index: 255 and edge: false."
            )
        paths = {"train": train_path, "val": val_path, "test": test_path}
        samples = []
        for split in ("train", "val") if choose("mode", mode, _MODES) == "trainval" else (mode,):
            if not (written := paths[split]):
                raise UserError(f"ListDataset needs `{split}_path` for mode {mode}.")
            samples += _listed(written, dataset_root, separator)
        training = []
        if mode in ("val", "test"):
            _refuse_repeats(samples, paths[mode])
            with suppress(UserError):  # It may tell what 255 means; scoring does not need it.
                training = _listed(train_path, dataset_root, separator) if train_path else []
        reader = LabelReader(task, num_classes, ignore_255 or None).fitted_to(samples + training)
        super().__init__(samples, transforms, mode, reader)


def _paired(prefix: str, images: str | Path | None, masks: str | Path | None) -> list[Sample]:
    if not (images and masks):
        raise UserError(f"FolderDataset needs both `{prefix}images` and `{prefix}masks` here.")
    return folder_samples(_written_path(images), _written_path(masks), LABEL_SUFFIXES)


def _listed(written: str | Path, dataset_root: str | Path | None, separator: str) -> list[Sample]:
    path = _written_path(written)
    root = _written_path(dataset_root) if dataset_root else path.parent
    return read_list_file(path, root, separator)


def _written_path(written: str | Path) -> Path:
    """A path from a config, which may have been written on Windows."""
    return Path(str(written).replace("\\", "/")).expanduser()


def _refuse_shared_photos(train: list[Sample], val: list[Sample]) -> None:
    if shared := {s.image.resolve() for s in train} & {s.image.resolve() for s in val}:
        raise UserError(
            f"{min(shared)} is in both `images` and `val_images`. Leave out `val_images` and "
            "`val_masks` to have a part of the photos held out."
        )


def _refuse_repeats(samples: list[Sample], path: str | Path | None) -> None:
    """A repeated line weights a photo, which is fair in training and skews a score."""
    image, uses = Counter(sample.image for sample in samples).most_common(1)[0]
    if uses > 1:
        raise UserError(f"{path} lists {image} {uses} times. List it once.")
