import numpy as np
import paddle
import pytest


@pytest.fixture(autouse=True)
def seeded_cpu():
    paddle.set_device("cpu")
    paddle.seed(0)


@pytest.fixture
def disturb():
    """Stands in for training: no layer is left at zero, and batch norm has statistics."""

    def disturb(model):
        rng = np.random.default_rng(0)
        for name, tensor in model.named_parameters():
            values = tensor.numpy()
            if values.ndim == 1 or not values.any():
                noise = rng.uniform(-0.2, 0.2, values.shape).astype(np.float32)
                tensor.set_value(values + (abs(noise) if name.endswith("_variance") else noise))
        model.eval()
        return model

    return disturb
