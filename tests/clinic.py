"""Generated scans, and a workshop that has them."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import yaml

AFFINE = np.array([[1.0, 0, 0, -20], [0, 1.5, 0, 7], [0, 0, 2, 30], [0, 0, 0, 1]])
PATCH = {"type": "RandomPatch", "size": 8, "rotation": 10, "shift": 1}


def save(path, values, affine=AFFINE):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(values, affine).to_filename(path)
    return Path(path)


def anatomy(seed, marks=(1, 2), size=(12, 11, 10)):
    """A noisy scan with a bright box and a dark one, and its labels."""
    rng = np.random.default_rng(seed)
    scan, label = rng.normal(100, 5, size).astype(np.float32), np.zeros(size, np.uint8)
    for place, (mark, level) in enumerate(zip(marks, (60, -60), strict=False)):
        y, z = rng.integers(0, 5, 2)
        box = np.s_[1 + 6 * place : 5 + 6 * place, y : y + 5, z : z + 4]
        scan[box] += level
        label[box] = mark
    return scan, label


def write_task(folder, count=6, marks=(1, 2)):
    for index in range(count):
        scan, label = anatomy(index, marks)
        save(folder / f"imagesTr/scan{index}.nii.gz", scan)
        save(folder / f"labelsTr/scan{index}.nii.gz", label)
    return folder


def turned(source, target, axes="PIR"):
    """The same anatomy, saved in another axis order."""
    image = nibabel.load(source)
    ends = nibabel.io_orientation(image.affine), nibabel.orientations.axcodes2ornt(tuple(axes))
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    image.as_reoriented(nibabel.orientations.ornt_transform(*ends)).to_filename(target)
    return Path(target)


def scans_config(**changes):
    settings = {
        "_base_": "v2net_hippocampus_fast",
        "iters": 6,
        "save_interval": 2,
        "own_data": {"dataset_root": "task"},
        "train_dataset": {"transforms": [PATCH]},
        "model": {"widths": [8, 8]},
        "optimizer": {"type": "Adam", "weight_decay": 0.0},
        "lr_scheduler": {"learning_rate": 0.03, "warmup_iters": 2},
    }
    return yaml.safe_dump(settings | changes)


@pytest.fixture
def clinic(shop):
    write_task(Path("task"))
    shop.write_config(scans_config())
    return shop
