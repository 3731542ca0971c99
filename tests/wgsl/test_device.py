"""The webgpu device at the edges of what WebGPU allows."""

import numpy as np
import pytest
from support.ir import run
from support.wgsl import program

import anylane as al
from anylane.backends.wgsl.capabilities import with_standard_names
from anylane.runtime.webgpu import open_device

COUNT = "buffer @out u0 writable; entry @main { %i = builtin global_id.x; store @out[%i * 4], %i }"


@pytest.mark.parametrize("axis", range(3))
def test_more_groups_than_one_dispatch_takes(webgpu, axis):
    text = """buffer @out u0 writable; entry @main group_size=[1, 1, 1] { %i = builtin global_id.AXIS
        %g = builtin group_id.AXIS; %n = builtin num_groups.AXIS; store @out[%i * 8], %g, %n }"""
    count = 2**16 + 5
    out = np.zeros((count, 2), np.uint32)
    run(program(text.replace("AXIS", "xyz"[axis])), {"out": out}, groups=np.roll((count, 1, 1), axis), device=webgpu)
    assert (out[:, 0] == np.arange(count)).all() and (out[:, 1] == count).all()


def test_the_launch_after_a_loss_opens_the_device_anew(webgpu):
    """The test opens a device for itself, and destroys it as a reset of the GPU would."""
    device, out = open_device(), np.zeros(64, np.uint32)
    memory, arguments = device.allocate(16), {"out": out}
    run(program(COUNT), arguments, device=device)
    out[:] = 0
    device.connection.destroy()
    with pytest.raises(al.DeviceError, match="the WebGPU device was lost"):
        run(program(COUNT), arguments, device=device)
    run(program(COUNT), arguments, device=device)
    assert out.tolist() == list(range(64))
    with pytest.raises(al.DeviceError, match="an array was on the webgpu device when that was lost"):
        memory.read(0, np.empty(16, np.uint8))


def test_an_adapter_with_few_features_still_gets_code(webgpu):
    from anylane.runtime.webgpu.adapter import ADAPTER_FORMATS, Adapter

    adapter = Adapter()
    adapter.features = frozenset({ADAPTER_FORMATS, "shader-f16"})
    assert with_standard_names(adapter.target(fast_math=True)).features == {"shader-f16"}
