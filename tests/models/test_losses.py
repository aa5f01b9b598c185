from types import SimpleNamespace

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paddleseg.models.losses import MixedLoss
from scipy.special import log_softmax

from ppseg_repro.errors import UserError
from ppseg_repro.losses import (
    BalancedEdgeLoss,
    SoftBCELoss,
    WeightedCrossEntropyLoss,
    weighted_losses,
)

LOSSES = [BalancedEdgeLoss(), SoftBCELoss(dice_weight=0.5), WeightedCrossEntropyLoss([1, 3])]
seeds = st.integers(0, 2**31)


def batch(seed, num_classes=2, soft=False):
    """Logits, labels with some ignored, and the same as N x C x H x W log p and targets."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 3, (3, num_classes, 5, 6)).astype(np.float32)
    if soft:
        label = rng.random((3, 5, 6), np.float32) ** 3
        targets = np.stack([1 - label, label], axis=1)
    else:
        label = rng.integers(0, num_classes, (3, 5, 6))
        targets = np.moveaxis(np.eye(num_classes)[label], -1, 1)
    ignored = rng.random(label.shape) < 0.2
    label[ignored] = 255
    inputs = paddle.to_tensor(logits), paddle.to_tensor(label)
    return inputs, log_softmax(logits, axis=1), targets * ~ignored[:, None]


@given(seeds, st.booleans(), st.sampled_from(["image", "batch"]))
def test_balanced_edge_loss(seed, soft, balance):
    inputs, log_p, targets = batch(seed, soft=soft)
    mass = targets.sum(axis=(2, 3) if balance == "image" else (0, 2, 3), keepdims=True)
    weights = (1 - mass / mass.sum(axis=1, keepdims=True)) * np.reshape([1.1, 1], (2, 1, 1))
    expected = -(weights * targets * log_p).sum() / targets.sum()
    assert float(BalancedEdgeLoss(balance, 1.1)(*inputs)) == pytest.approx(expected, rel=1e-4)


@given(seeds, st.sampled_from([(2, True), (2, False), (4, False)]))
def test_cross_entropy_with_dice(seed, kind):
    inputs, log_p, targets = batch(seed, *kind)
    p, axes = np.exp(log_p) * targets.sum(axis=1, keepdims=True), (0, 2, 3)
    dice = (2 * (p * targets).sum(axes) + 1) / (p.sum(axes) + targets.sum(axes) + 1)
    expected = -(targets * log_p).sum() / targets.sum() + 0.5 * (1 - dice[1:].mean())
    assert float(SoftBCELoss(dice_weight=0.5)(*inputs)) == pytest.approx(expected, rel=1e-4)


@given(seeds, st.lists(st.floats(0.1, 10), min_size=2, max_size=4))
def test_weighted_cross_entropy(seed, weights):
    inputs, log_p, targets = batch(seed, len(weights))
    weighted = np.reshape(weights, (-1, 1, 1)) * targets
    expected = -(weighted * log_p).sum() / weighted.sum()
    assert float(WeightedCrossEntropyLoss(weights)(*inputs)) == pytest.approx(expected, rel=1e-4)


def test_balanced_weights_are_normalised_inverse_frequencies():
    balanced, plain = WeightedCrossEntropyLoss(), WeightedCrossEntropyLoss(None)
    inputs, *_ = batch(0, 3)
    with pytest.raises(UserError, match="fit"):
        balanced(*inputs)
    for loss in (balanced, plain):
        loss.fit(SimpleNamespace(class_frequencies=lambda: np.array([0.8, 0.2, 0.0])))
    assert balanced.weights == pytest.approx([0.2, 0.8, 0.0])
    assert float(plain(*inputs)) == pytest.approx(float(SoftBCELoss()(*inputs)))


@pytest.mark.parametrize("weights", ["inverse", [], [1, -1], [0, 0], [1, 2, 3]])
def test_wrong_weights_are_refused(weights):
    with pytest.raises(UserError, match="weights"):
        WeightedCrossEntropyLoss(weights)(*batch(0)[0])


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("label", [0, 1, 255])
def test_stays_finite_on_uniform_labels_and_extreme_logits(loss, label):
    logits = paddle.to_tensor([[[[0.0, 0.0]], [[-1e4, 1e4]]]], stop_gradient=False)
    value = loss(logits, paddle.full([1, 1, 2], label, "int64"))
    value.backward()
    assert np.isfinite(value.numpy()).all() and np.isfinite(logits.grad.numpy()).all()
    assert label != 255 or not logits.grad.numpy().any()


@pytest.mark.parametrize("loss", LOSSES)
def test_half_precision_logits_give_a_float32_loss(loss):
    (logits, label), *_ = batch(0)
    (value,) = weighted_losses([logits.astype("float16")], {"types": [loss], "coef": [2]}, label)
    assert (value.dtype, value.shape) == (paddle.float32, [1])
    assert float(value) == pytest.approx(2 * float(loss(logits, label)), rel=1e-2)


def test_stock_losses_get_rounded_labels_and_ours_soft_ones_within_a_mixed_loss():
    class Stock(paddle.nn.Layer):
        def forward(self, logits, label):
            assert label.numpy().tolist() == [[[0, 1, 255]]]
            return paddle.ones([])

    logits, label = paddle.randn([1, 2, 1, 3]), paddle.to_tensor([[[0.3, 0.8, 255]]])
    losses = {"types": [MixedLoss([Stock(), SoftBCELoss()], [3, 1])], "coef": [1]}
    (value,) = weighted_losses([logits], losses, label)
    assert float(value) == pytest.approx(3 + float(SoftBCELoss()(logits, label)))


def test_a_loss_for_each_output_is_required():
    (logits, label), *_ = batch(0)
    with pytest.raises(UserError, match="2 outputs"):
        weighted_losses([logits, logits], {"types": [SoftBCELoss()], "coef": [1]}, label)
