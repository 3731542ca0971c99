import pytest
import validators
from support import need_device

from anylane.backends.spirv.assembler import Assembler


@pytest.fixture
def optimised(monkeypatch, tmp_path):
    """For the rest of a test, the vulkan device runs what `spirv-opt -O` makes of its code."""
    need_device("vulkan")
    finish, given = Assembler.finish, []

    def finish_and_optimise(assembler):
        given.append(finish(assembler))
        return validators.optimised_spirv(given[-1])

    monkeypatch.setenv("ANYLANE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(Assembler, "finish", finish_and_optimise)
    yield
    assert given, "the device wrote no code"
