"""A fault of ours reaches users as `al.InternalError`, wherever it arises."""

import signal

import numpy as np
import pytest
from support import FIXTURES

import anylane as al


def launch(device="cpu"):
    arguments = {"b0": 2, "t0": np.ones(64, np.float32), "result": np.zeros(64, np.float32)}
    al.load(FIXTURES / "api" / "scale.dxil").only().launch(arguments, groups=1, device=device)


def emit(target):
    return lambda: al.load(FIXTURES / "api" / "scale.dxil").only().emit(target)


def launch_kernel():
    @al.kernel
    def clear(x: al.Array[al.i32]):
        x[al.global_id(0)] = 0

    clear.launch([np.ones(4, np.int32)], threads=4)


@pytest.mark.parametrize(
    ("broken", "use"),
    [
        ("anylane.api.library.read_sources", launch),
        ("anylane.ir.builder.Builder.store", launch),
        ("anylane.ir.builder.Builder.store", launch_kernel),
        ("anylane.backends.llvm.simd.coalesce_accesses", launch),
        ("anylane.runtime.check.interpret", lambda: launch("check")),
        ("anylane.backends.wgsl.write_module", emit("wgsl")),
        ("anylane.backends.spirv.lower", emit("spirv")),
    ],
)
def test_a_raw_exception_is_wrapped(broken, use, monkeypatch):
    monkeypatch.setattr(broken, lambda *args: None + 1)
    with pytest.raises(al.InternalError, match=r"a fault in anylane \(TypeError") as caught:
        use()
    assert isinstance(caught.value.__cause__, TypeError)


def test_llvm_that_does_not_verify(monkeypatch):
    monkeypatch.setattr("anylane.backends.llvm.text.Code.render", lambda _: "%a = add i32 %a, 1\nret i32 %a")
    with pytest.raises(al.InternalError, match=r"^[^\n]*RuntimeError[^\n]*$"):
        launch()


def test_what_a_signal_handler_raises_stays_the_callers_own(monkeypatch):
    def give_up(*_):
        raise TimeoutError

    monkeypatch.setattr("anylane.backends.spirv.lower", lambda *args: signal.raise_signal(signal.SIGINT))
    before = signal.signal(signal.SIGINT, give_up)
    try:
        with pytest.raises(TimeoutError):
            emit("spirv")()
    finally:
        signal.signal(signal.SIGINT, before)
