import pytest
import torch
from hypothesis import HealthCheck, settings

import pyops
from tests.support import DEVICE

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and DEVICE != "cuda":
        pytest.skip("needs a CUDA device")


def pytest_runtest_teardown(item):
    if item.get_closest_marker("huge"):
        torch.cuda.empty_cache()


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def device():
    """Where the kernels run: the GPU if there is one, else the CPU under the emulator."""
    if DEVICE == "cuda":
        yield DEVICE
    else:
        with pyops.emulate():
            yield DEVICE
