import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from ppseg_repro.models import DropBlock, SDUNet


def mask(shape, **settings):
    return DropBlock(**settings)(paddle.ones(shape)).numpy()


@pytest.mark.parametrize("keep_prob", [0.95, 0.9, 0.8])
def test_drops_its_share_less_the_overlap(keep_prob):
    dropped = (mask([4, 16, 96, 96], keep_prob=keep_prob) == 0).mean()
    assert dropped == pytest.approx(1 - np.exp(keep_prob - 1), rel=0.02)


@given(st.integers(1, 8), st.integers(1, 20), st.integers(1, 20), st.integers(0, 2**31))
def test_drops_whole_blocks_that_fit_and_keeps_the_mean(block_size, height, width, seed):
    paddle.seed(seed)
    scaled = mask([2, 16, height, width], block_size=block_size)
    dropped = scaled == 0
    block = np.ones((1, 1, min(block_size, height), min(block_size, width)), bool)
    assert dropped.any()
    np.testing.assert_array_equal(ndimage.binary_opening(dropped, block), dropped)
    np.testing.assert_allclose(scaled[~dropped], 1 / (~dropped).mean(), rtol=1e-5)


def test_every_place_and_channel_is_dropped_on_its_own():
    dropped = mask([64, 8, 12, 9], block_size=3) == 0
    assert dropped.any(axis=(0, 1)).all() and dropped.any(axis=(0, 2, 3)).all()
    assert not dropped.all(axis=1).any()


def test_dropping_everything_stays_finite():
    assert mask([1, 1, 3, 3], keep_prob=0.1).tolist() == np.zeros((1, 1, 3, 3)).tolist()


def test_does_nothing_in_eval_mode():
    layer, x = DropBlock(), paddle.rand([2, 8, 20, 20])
    layer.eval()
    np.testing.assert_array_equal(layer(x).numpy(), x.numpy())


def test_paddles_seed_fixes_the_blocks():
    draws = []
    for seed in (1, 1, 2):
        paddle.seed(seed)
        draws.append(mask([2, 8, 20, 20]).tolist())
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize(
    ("arm", "counts"), [("dropblock", [14, 0]), ("dropout", [0, 14]), ("none", [0, 0])]
)
def test_each_arm_regularises_every_convolution(arm, counts):
    kinds = [type(layer) for layer in SDUNet(regulariser=arm, widths=[2] * 4).sublayers()]
    assert [kinds.count(DropBlock), kinds.count(paddle.nn.Dropout)] == counts
