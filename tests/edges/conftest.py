import numpy as np
import pytest
from scipy import ndimage


def draw_scene(seed, shape=(72, 100), annotators=3):
    """A soft 8-bit edge map, and the contours of the same random field at nearby levels."""
    generator = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(generator.normal(size=shape), 8)
    field = (field - field.mean()) / field.std()
    regions = [field > 0.08 * annotator for annotator in range(annotators)]
    truth = np.stack([r ^ ndimage.binary_erosion(r, border_value=1) for r in regions])
    strength = ndimage.gaussian_filter(generator.random(shape), 2)
    soft = ndimage.gaussian_filter(truth[0] * (strength - strength.min()), 1.5)
    return np.rint(255 * soft / soft.max()).astype(np.uint8), truth


@pytest.fixture(scope="session")
def scene():
    return draw_scene
