"""A user's own data: two folders, or PaddleSeg's list files."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from paddleseg.cvlibs import manager

from ppseg_repro.data.base import LabelledPhotos, choose, select_split
from ppseg_repro.data.pipeline import Transform
from ppseg_repro.errors import UserError
from ppseg_repro.io.classes import Declaration
from ppseg_repro.io.folders import is_scan
from ppseg_repro.io.images import settle_white_level
from ppseg_repro.io.labels import LabelReader, Task
from ppseg_repro.io.list_files import read_list_file
from ppseg_repro.io.photos import check_white_level
from ppseg_repro.io.samples import Sample, check_stated_sizes, folder_samples
from ppseg_repro.io.splits import (
    AUTOMATIC,
    UNGROUPED,
    VAL_SHARE,
    NameSubjects,
    hold_out,
    subjects_of,
)

_MODES = ("train", "val", "trainval", "test")
_SCALES = ("auto", "retina", "photo", "none")

Location = str | Path | None


class OwnPhotos(LabelledPhotos):
    """Files that nobody has checked yet, so what they mean is settled before training starts.

    Args:
        samples: This split.
        others: The set's other samples, which help to tell what its values mean.
        white_level: The stored value of white in 16-bit photos. By default the set tells.
        scale_by: What the weights record as their scale: `retina`, `photo` or `none`. `auto` is
            `retina` where the recipe trains on crops and the photos show a lit disc.
    """

    group_by: str | None = None

    def __init__(
        self,
        samples: list[Sample],
        others: list[Sample],
        transforms: Sequence[Transform],
        mode: str,
        reader: LabelReader,
        white_level: int | None,
        scale_by: str,
    ) -> None:
        super().__init__(samples, transforms, mode, reader)
        for sample in samples:
            check_stated_sizes(sample)
        everything = list(dict.fromkeys(samples + others))
        reader.settle([sample.label for sample in everything])
        self.scale_by = choose("scale_by", scale_by, _SCALES)
        self._is_white_set = check_white_level(white_level) is not None
        self.white_level = white_level or settle_white_level(each.image for each in everything)

    def raise_white_level(self, level: int | None) -> None:
        """Read 16-bit photos as darker parts of a set with this level, unless the user set one."""
        if self.white_level and level and not self._is_white_set:
            self.white_level = max(self.white_level, level)

    def notes(self) -> list[str]:
        """How the photos were split, and what was settled."""
        white = f"White is {self.white_level} in the 16-bit photos; `white_level` sets another."
        return super().notes() + self.reader.notes + [white] * bool(self.white_level)


@manager.DATASETS.add_component
class FolderDataset(OwnPhotos):
    """A folder of photos and one of labels, paired by name. See `OwnPhotos` for more arguments.

    Args:
        images: The training photos. Unless `val_images` and `val_masks` are given, `val_share` of
            them is held out, always the same ones, as the val split.
        masks: Their masks or LabelMe files, or one COCO file.
        task: `masks`, `edges` (white on black, black on white, or BSDS's `.mat`) or
            `saliency` (masks whose greys are kept for training).
        classes: What the labels mean, such as `{background: 0, leaf: [1, 2], ignore: 255}`.
        ignore_255: With two classes, 255 marks pixels to ignore even if most masks have no 1.
        group_by: Which photos are of one patient or video: `auto`, `none` or a pattern.
    """

    def __init__(
        self,
        transforms: Sequence[Transform] = (),
        mode: str = "train",
        images: Location = None,
        masks: Location = None,
        num_classes: int | None = None,
        task: Task = "masks",
        val_share: float = VAL_SHARE,
        val_images: Location = None,
        val_masks: Location = None,
        test_images: Location = None,
        test_masks: Location = None,
        ignore_255: bool = False,
        classes: Declaration | None = None,
        group_by: str = AUTOMATIC,
        white_level: int | None = None,
        scale_by: str = "auto",
    ) -> None:
        reader = LabelReader(task, num_classes, classes, ignore_255)
        folders = {"": (images, masks), "val_": (val_images, val_masks)}
        folders["test_"] = test_images, test_masks
        self.group_by = group_by
        splits, self.split_notes = folder_splits(
            folders, mode, val_share, group_by, folder_samples, self.subjects
        )
        others = [sample for split in splits.values() for sample in split]
        samples = select_split(splits, mode)
        super().__init__(samples, others, transforms, mode, reader, white_level, scale_by)


@manager.DATASETS.add_component
class ListDataset(OwnPhotos):
    """PaddleSeg's `Dataset`, with its arguments, but reading labels as `FolderDataset` does."""

    def __init__(
        self,
        transforms: Sequence[Transform] = (),
        mode: str = "train",
        dataset_root: Location = None,
        num_classes: int | None = None,
        task: Task = "masks",
        train_path: Location = None,
        val_path: Location = None,
        test_path: Location = None,
        separator: str = " ",
        img_channels: int = 3,
        ignore_index: int = 255,
        edge: bool = False,
        ignore_255: bool = False,
        classes: Declaration | None = None,
        white_level: int | None = None,
        scale_by: str = "auto",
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
            with suppress(UserError):  # It may tell what the values mean; scoring can do without.
                training = _listed(train_path, dataset_root, separator) if train_path else []
        reader = LabelReader(task, num_classes, classes, ignore_255)
        super().__init__(samples, training, transforms, mode, reader, white_level, scale_by)


def folder_splits(
    folders: Mapping[str, tuple[Location, Location]],
    mode: str,
    val_share: float,
    group_by: str,
    pair: Callable[[Path, Path], list[Sample]],
    name_subjects: NameSubjects,
) -> tuple[dict[str, list[Sample]], list[str]]:
    """The splits that `mode` needs, and a note. `folders` are by their keys' prefix in a config."""

    def paired(prefix: str) -> list[Sample]:
        images, masks = folders[prefix]
        if not (images and masks):
            raise UserError(f"The data set needs both `{prefix}images` and `{prefix}masks` here.")
        return pair(written_path(images), written_path(masks))

    notes = []
    if choose("mode", mode, _MODES) == "test":
        splits = {"test": paired("test_")}
        with suppress(UserError):  # It may tell what the values mean; scoring can do without.
            splits["train"] = paired("")
    elif any(folders["val_"]):
        splits = {"val": paired("val_")}
        if folders[""][0] or mode != "val":
            splits["train"] = paired("")
    else:
        train, val, note = hold_out(paired(""), val_share, group_by, name_subjects)
        splits, kind = {"train": train, "val": val}, "scans" if is_scan(val[0].image) else "photos"
        counts = f"Of {folders[''][0]}, {len(train)} {kind} train and {len(val)} validate."
        notes.append(f"{counts} {note}".strip())
    if group_by not in (AUTOMATIC, UNGROUPED) and len(splits) == 2:
        _refuse_shared_subjects(splits, group_by)
    return splits, notes


def _listed(written: str | Path, dataset_root: Location, separator: str) -> list[Sample]:
    path = written_path(written)
    root = written_path(dataset_root) if dataset_root else path.parent
    return read_list_file(path, root, separator)


def written_path(written: str | Path) -> Path:
    """A path from a config, which may have been written on Windows."""
    return Path(str(written).replace("\\", "/")).expanduser()


def _refuse_shared_subjects(splits: dict[str, list[Sample]], group_by: str) -> None:
    first, second = (set(subjects_of(samples, group_by)) for samples in splits.values())
    if first & second:
        raise UserError(
            f"By `group_by`, {min(first & second)} has photos in both {' and '.join(splits)}. "
            "Move them to one side."
        )


def _refuse_repeats(samples: list[Sample], path: Location) -> None:
    """A repeated line weights a photo, which is fair in training and skews a score."""
    image, uses = Counter(sample.image for sample in samples).most_common(1)[0]
    if uses > 1:
        raise UserError(f"{path} lists {image} {uses} times. List it once.")
