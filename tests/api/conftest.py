import pytest
from support import DEVICES, need_device
from support.simulated_gpu import simulated_gpu


@pytest.fixture
def driver():
    with simulated_gpu() as api:
        yield api


@pytest.fixture(params=[*DEVICES, "simulated"])
def place(request):
    """The name of each device in turn, and then `cuda` on the simulator."""
    if request.param != "simulated":
        return need_device(request.param)
    request.getfixturevalue("driver")
    return "cuda"
