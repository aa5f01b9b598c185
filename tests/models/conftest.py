import paddle
import pytest


@pytest.fixture(autouse=True)
def seeded_cpu():
    paddle.set_device("cpu")
    paddle.seed(0)
