import random

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def seeded_and_offline(monkeypatch):
    monkeypatch.setenv("PPSEG_REPRO_OFFLINE", "1")
    random.seed(0)


@pytest.fixture
def save():
    def write(path, pixels, **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.asarray(pixels, np.uint8)).save(path, **options)
        return path

    return write


@pytest.fixture
def square():
    mask = np.zeros((24, 32), np.uint8)
    mask[6:18, 8:20] = 1
    return mask


@pytest.fixture
def make_pairs(save, square):
    """Writes different photos to `root/images`, and the square as 0/255 to `root/masks`."""
    generator = np.random.default_rng(0)

    def make(root, names):
        for name in names:
            save(root / "images" / f"{name}.png", generator.integers(0, 256, (24, 32, 3)))
            save(root / "masks" / f"{name}.png", square * 255)
        return {"images": root / "images", "masks": root / "masks"}

    return make
