import os
import zlib  # noqa: F401  Paddle 2.6 crashes in PaddleSeg's import unless zlib came first.
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.workshop", "tests.clinic"]

os.environ["PPSEG_REPRO_OFFLINE"] = "1"  # No test may download a data set.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import paddle

        if not paddle.device.cuda.device_count():
            pytest.skip("there is no CUDA card")


def folder_from(variable):
    folder = os.environ.get(variable)
    if not folder or not Path(folder).is_dir():
        pytest.skip(f"{variable} does not name a folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def real_data():
    return folder_from("PPSEG_REPRO_DATA")


@pytest.fixture(scope="session")
def reference():
    return folder_from("PPSEG_REPRO_REFERENCE")
