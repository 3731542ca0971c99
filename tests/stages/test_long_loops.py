"""Lavapipe 22 ends a thread's loops after 65,535 iterations. Whatever the driver, a result is right or an error."""

from contextlib import contextmanager

import numpy as np
import pytest
from support import need_device
from support.ir import run
from support.stages import shader

import anylane as al

SHORT, LONG = 1000, 70_000
ADVANCE = "%next = add %k, 1; %triple = mul %x, 3; %y = add %triple, %next"
LOOPS = {
    "left by a break": f"""
        %v: i32 = loop %k = 0, %x = 0 {{
            %done = ule %n, %k; if %done {{ break %x }}; {ADVANCE}; continue %next, %y
        }}
        store @data[1 * 4], %v""",
    "left only by a return": f"""
        loop %k = 0, %x = 0 {{
            %done = ule %n, %k; if %done {{ store @data[1 * 4], %x; return }}; {ADVANCE}; continue %next, %y
        }}
        unreachable""",
    "left by a return from an inner loop": f"""
        loop %outer = 0, %first = 0 {{
            %end = add %outer, 100
            %last: i32 = loop %k = %outer, %x = %first {{
                %done = ule %n, %k; if %done {{ store @data[1 * 4], %x; return }}
                %full = eq %k, %end; if %full {{ break %x }}; {ADVANCE}; continue %next, %y
            }}
            continue %end, %last
        }}
        unreachable""",
}


def state_after(count):
    state = 0
    for i in range(1, count + 1):
        state = (state * 3 + i) % 2**32
    return state


@contextmanager
def may_be_refused(is_allowed):
    try:
        yield
    except al.DeviceError as error:
        assert is_allowed and "65,535 iterations" in str(error)


def program(loop, declarations="", start="%n: i32 = load @data[0 * 4]"):
    return f"buffer @data u0 writable; {declarations}; entry @main {{ {start}; {loop}\n}}".replace("; ", "\n")


@pytest.mark.parametrize("count", [SHORT, LONG])
@pytest.mark.parametrize("loop", LOOPS)
def test_a_launch(loop, count, drawing_device):
    data = np.uint32([count, 0])
    with may_be_refused(count == LONG):
        run(program(LOOPS[loop]), {"data": data}, threads=1, device=drawing_device)
        assert data[1] == state_after(count)


@pytest.mark.parametrize("count", [SHORT, LONG])
def test_a_launch_with_a_resource_array(count, drawing_device):
    data, counts = np.uint32([1, 0]), [np.uint32([0]), np.uint32([count])]
    start = "%i: i32 = load @data[0 * 4]; %chosen = element @counts, %i; %n: i32 = load %chosen[0 * 4]"
    text = program(LOOPS["left by a break"], "buffer @counts t0 count=2", start)
    with may_be_refused(count == LONG):
        run(text, {"data": data, "counts": counts}, threads=1, device=drawing_device)
        assert data[1] == state_after(count)


def test_a_launch_with_every_buffer_that_lavapipe_binds(drawing_device):
    names = [f"part{i}" for i in range(31)]
    sums = [f"%x{i}: i32 = load @{name}[0 * 4]; %n{i + 1} = add %x{i}, %n{i}" for i, name in enumerate(names)]
    start = "; ".join(["%n0: i32 = load @data[0 * 4]", *sums, "%n = add %n31, 0"])
    declarations = "; ".join(f"buffer @{name} t{i}" for i, name in enumerate(names))
    arguments = {"data": np.uint32([LONG, 0])} | {name: np.uint32([1]) for name in names}
    with may_be_refused(True):
        run(program(LOOPS["left by a break"], declarations, start), arguments, threads=1, device=drawing_device)
        assert arguments["data"][1] == state_after(LONG + len(names))


IN_BOTH = "vertex white", "screen pixel", "screen early", "screen discarding"
DRAWS = [
    *[(device, names) for device in ("vulkan", "webgpu") for names in IN_BOTH],
    ("vulkan", "screen geometry white"),
    ("vulkan", "screen hull domain white"),
]


@pytest.mark.parametrize(("device", "names"), DRAWS)
def test_a_draw(device, names):
    renderer = al.Renderer(*[shader(f"loops/{name}") for name in names.split()])
    for count in (SHORT, LONG):
        picture, args = np.zeros((2, 2, 4), np.float32), {"Work": np.uint32([count, state_after(count)])}
        with may_be_refused(count == LONG):
            renderer.draw(args, picture, count=3, device=need_device(device))
            assert picture.all()
