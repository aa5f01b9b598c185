import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.morphology import thin

from ppseg_repro.metrics.edges import EdgeScorer, suppress_non_maxima, thin_edges
from ppseg_repro.metrics.edges.protocol import even_thresholds, settle_ties
from ppseg_repro.metrics.edges.thinning import thin_cuts, unpack


@given(
    seed=st.integers(0, 2**32 - 1),
    height=st.integers(1, 40),
    width=st.sampled_from([1, 2, 3, 30, 63, 64, 65, 127, 128, 129]),
    blur=st.sampled_from([0, 1, 4]),
    count=st.integers(1, 9),
)
def test_every_cut_is_thinned_as_scikit_image_does(seed, height, width, blur, count):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).random((height, width)), blur)
    field = (field - field.min()) / max(np.ptp(field), 1e-9)
    thresholds = even_thresholds(count)
    for cut, threshold in zip(thin_cuts(field, thresholds), thresholds, strict=True):
        assert np.array_equal(unpack(cut, width), thin(field >= threshold))


def test_every_neighbourhood_and_a_solid_block():
    patterns = (np.arange(512)[:, None] >> np.arange(9) & 1).reshape(512, 3, 3)
    for image in np.hstack(np.pad(patterns, ((0, 0), (1, 1), (1, 1)))), np.ones((90, 200)):
        for cut in thin_cuts(image, even_thresholds(3)):
            assert np.array_equal(unpack(cut, image.shape[1]), thin(image))


@pytest.mark.parametrize("white", [255, 65535])
@pytest.mark.parametrize("count", [5, 49, 99, 254])
def test_grey_levels_fall_on_one_side_however_they_were_stored(white, count):
    levels = np.arange(white + 1)
    expected = np.searchsorted(even_thresholds(count), levels / white, "right")
    for stored in levels / white, (levels / white).astype("f4"), 1 - (white - levels) / white:
        found = np.searchsorted(settle_ties(even_thresholds(count)), stored, "right")
        assert np.array_equal(found, expected)


def test_thin_edges_are_the_lines_that_are_scored(scene):
    edge_map = scene(0)[0] / 255
    expected = thin(suppress_non_maxima(edge_map) >= 0.31)
    assert expected.any()
    assert np.array_equal(thin_edges(edge_map, 0.31), expected)
    assert np.array_equal(EdgeScorer.binarise(edge_map.astype("f4"), 0.31), expected)
    assert not thin_edges(np.zeros((9, 9)), 0).any()
