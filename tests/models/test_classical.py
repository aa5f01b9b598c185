import cv2
import numpy as np
import paddle
import pytest
from scipy import ndimage

from ppseg_repro.models.canny import swept_canny
from ppseg_repro.models.classical import KERNELS, OPERATORS, ClassicalEdges

GREY = np.random.default_rng(0).random((23, 31), np.float32) / 4


def edges(operator, grey):
    image = paddle.to_tensor(np.tile(grey, (1, 3, 1, 1)), "float32")
    return paddle.nn.functional.softmax(ClassicalEdges(operator)(image)[0], axis=1).numpy()[0, 1]


def magnitude(derivative):
    return np.hypot(derivative(0), derivative(1))


REFERENCES = {
    "sobel": magnitude(lambda axis: ndimage.sobel(GREY, axis, mode="nearest")) / 4,
    "prewitt": magnitude(lambda axis: ndimage.prewitt(GREY, axis, mode="nearest")) / 3,
    "scharr": magnitude(
        lambda axis: cv2.Scharr(GREY, -1, axis, 1 - axis, borderType=cv2.BORDER_REPLICATE) / 16
    ),
    "laplace": abs(ndimage.laplace(GREY, mode="nearest")),
}


@pytest.mark.parametrize("operator", REFERENCES)
def test_agrees_with_scipy_and_opencv(operator):
    np.testing.assert_allclose(edges(operator, GREY), REFERENCES[operator], atol=1e-5)


def test_roberts_takes_the_two_diagonals():
    expected = np.hypot(GREY[:-1, :-1] - GREY[1:, 1:], GREY[:-1, 1:] - GREY[1:, :-1]) / np.sqrt(2)
    np.testing.assert_allclose(edges("roberts", GREY)[:-1, :-1], expected, atol=1e-5)


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_step_scores_its_height_and_flat_ground_nothing(operator):
    step = np.full((20, 40), 0.2)
    step[:, 20:] = 0.8
    found = edges(operator, step)
    np.testing.assert_allclose(found[:, 19:21].max(axis=1), 0.6, atol=0.011)
    assert np.delete(found, [19, 20], axis=1).max() < 1e-5
    assert operator in KERNELS or ((found > 0.1).sum(axis=1) == 1).all()


def test_canny_keeps_a_weak_edge_that_continues_a_strong_one():
    fading = np.zeros((200, 40), np.float32)
    fading[:, 20:] = np.linspace(0.8, 0.1, 200)[:, None]
    # A pixel lasts until the lower threshold passes it or the upper one passes the strongest.
    expected = np.minimum(fading[:, -1] / 0.4, 0.8)
    np.testing.assert_allclose(swept_canny(fading, 2.0).max(axis=1), expected, atol=0.02)
