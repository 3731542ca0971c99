"""WGSL orders no memory between groups."""

import numpy as np
import pytest
from support import need_device
from support.ir import run
from support.wgsl import emitted

import anylane as al

LAST_GROUP_SUMS = """
buffer @parts u0 writable coherent; buffer @count u1 writable
entry @main group_size=[1, 1, 1] {
    %group = builtin group_id.x; %part = add %group, 5; store @parts[%group * 4], %part
    fence device
    %before = atomic add @count[0 * 4], 1; %last = eq %before, 1
    if %last { %a: i32, %b: i32 = load @parts[0 * 4]; %sum = add %a, %b; store @count[1 * 4], %sum }
}
""".replace("; ", "\n")


def test_emit_refuses_to_hand_data_between_groups():
    with pytest.raises(al.UnsupportedError, match="hands 'parts' from one group to another"):
        emitted(LAST_GROUP_SUMS)


def test_a_fence_that_no_atomic_follows_is_a_barrier():
    assert "storageBarrier" in emitted(LAST_GROUP_SUMS.replace("atomic add @count[0 * 4], 1", "add %group, 0")).code


def test_a_launch_hands_data_over_or_refuses():
    count = np.zeros(2, np.uint32)
    try:
        run(LAST_GROUP_SUMS, {"parts": np.zeros(2, np.uint32), "count": count}, groups=2, device=need_device("webgpu"))
    except al.UnsupportedError:
        assert "llvmpipe" not in al.devices()["webgpu"]
    else:
        assert count.tolist() == [2, 11]
