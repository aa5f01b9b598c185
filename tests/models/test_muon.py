import numpy as np
import paddle
import pytest
from paddle import nn

from ppseg_repro.backend import kernels
from ppseg_repro.backend.muon import Muon
from ppseg_repro.errors import UserError
from ppseg_repro.optimizers.muon import orthogonalise

RATE, DECAY, MOMENTUM = 0.02, 0.3, 0.9


def network():
    paddle.seed(0)
    channels = [(3, 8), (8, 8), (8, 8), (8, 96), (96, 1)]
    return nn.Sequential(*(nn.Conv2D(*pair, 3, padding=1) for pair in channels))


def learn(model, optimizer, seed):
    """One step on gradients that do not depend on the weights. Returns them by name."""
    random = np.random.default_rng(seed)
    named = dict(model.named_parameters())
    gradients = {name: random.standard_normal(each.shape, "f") for name, each in named.items()}
    sum((named[name] * paddle.to_tensor(g)).sum() for name, g in gradients.items()).backward()
    optimizer.step()
    optimizer.clear_grad()
    return gradients


def by_svd(matrix):
    left, values, right = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    return left * values @ right


@pytest.mark.parametrize("seed", range(8))
def test_singular_values_come_near_one_at_any_shape_and_scale(seed):
    random = np.random.default_rng(seed)
    short = random.integers(4, 30)
    shape = random.permutation([short, short * random.integers(2, 10)])
    matrices = random.standard_normal((3, *shape)) * np.reshape([1e-6, 1, 1e4], (3, 1, 1))
    found = orthogonalise(paddle.to_tensor(matrices, "float32")).numpy()
    np.testing.assert_allclose(found, [by_svd(each) for each in matrices], atol=1e-4)
    assert np.abs(np.linalg.svd(found, compute_uv=False) - 1).max() < 0.35


def test_no_gradient_gives_no_update():
    assert not orthogonalise(paddle.zeros([1, 4, 9])).numpy().any()


@pytest.mark.parametrize("groups", [None, [{"name": "2.", "lr_mult": 0.5, "weight_decay_mult": 0}]])
@pytest.mark.parametrize("fast", [False, True])
def test_hidden_weights_follow_muon_and_the_rest_adamw(groups, fast, monkeypatch):
    model, twin = network(), network()
    optimizer = Muon(MOMENTUM, DECAY, custom_cfg=groups)(model, RATE)
    if fast and kernels.available():
        kernels.accelerate_optimizer(optimizer)
        monkeypatch.setattr("paddle._C_ops.matmul", None)  # No product is left to Paddle.
    adamw = paddle.optimizer.AdamW(RATE, parameters=twin.parameters(), weight_decay=DECAY)
    hidden = {f"{n}.weight": model[n].weight.numpy().astype(float) for n in (1, 2, 3)}
    velocities = dict.fromkeys(hidden, 0)
    for seed in range(3):
        gradients = learn(model, optimizer, seed)
        learn(twin, adamw, seed)
        for name, weight in hidden.items():
            rate, decay = (RATE / 2, 0) if groups and name == "2.weight" else (RATE, DECAY)
            velocities[name] = MOMENTUM * velocities[name] + gradients[name]
            matrix = (gradients[name] + MOMENTUM * velocities[name]).reshape(len(weight), -1)
            change = 0.2 * max(matrix.shape) ** 0.5 * by_svd(matrix)
            weight -= rate * (decay * weight + change.reshape(weight.shape))
    for name in (*hidden, "0.weight", "1.bias", "4.weight"):
        expected = hidden.get(name, twin.state_dict()[name].numpy())
        np.testing.assert_allclose(model.state_dict()[name].numpy(), expected, atol=1e-5)


def test_a_float16_weight_follows_its_float32_master():
    layer = nn.Linear(8, 8, bias_attr=False)
    layer.to(dtype="float16")
    twin = nn.Linear(8, 8, bias_attr=False)
    twin.weight.set_value(layer.weight.astype("float32"))
    optimizers = [Muon()(model, RATE) for model in (layer, twin)]
    optimizers[0]._multi_precision = True  # As PaddleSeg's loop has it under O2.
    for seed in range(2):
        gradient = np.random.default_rng(seed).integers(-9, 9, (8, 8)).astype("f")
        for model, optimizer in zip((layer, twin), optimizers, strict=True):
            (model.weight.astype("float32") * paddle.to_tensor(gradient)).sum().backward()
            optimizer.step()
            optimizer.clear_grad(set_to_zero=False)
    expected = twin.weight.numpy()
    np.testing.assert_array_equal(optimizers[0]._master_weights[layer.weight.name], expected)
    np.testing.assert_array_equal(layer.weight.numpy(), twin.weight.astype("float16").numpy())


def test_a_momentum_that_never_forgets_is_refused():
    with pytest.raises(UserError, match="momentum"):
        Muon(momentum=1)
