"""Lets the process outlive a call that wgpu answers with `abort()`, as it does on finding its device lost.

wgpu has let go of its locks by then, but the call cannot return. So such calls are made on a spare thread, whose
handler of SIGABRT tells the caller and then sleeps for ever. Windows sends no signal, so there the process still ends.
"""

from __future__ import annotations

import ctypes
import functools
import signal
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue

_ROOM_FOR_SIGACTION = 512
"""The structure differs between systems, and is only saved and put back."""


class Aborted(RuntimeError):
    pass


def survive(call: Callable[[], object]) -> None:
    """Make the call, and raise `Aborted` if it tries to end the process."""
    if sys.platform == "win32":
        call()
    else:
        _stand_in().make(call)


class _StandIn:
    def __init__(self) -> None:
        self._libc = ctypes.PyDLL(None)
        self._handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(self._on_abort)
        self._usual_action = ctypes.create_string_buffer(_ROOM_FOR_SIGACTION)
        self._calls: SimpleQueue[tuple[Callable[[], object], SimpleQueue[Exception | None]]] = SimpleQueue()
        self._start_thread()

    def make(self, call: Callable[[], object]) -> None:
        outcome: SimpleQueue[Exception | None] = SimpleQueue()
        self._calls.put((call, outcome))
        if error := outcome.get():
            raise error

    def _start_thread(self) -> None:
        self._thread = threading.Thread(target=self._serve, name="anylane-webgpu", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while True:
            outcome = self._make_next()
            self._outcome.put(outcome)

    def _make_next(self) -> Exception | None:
        call, self._outcome = self._calls.get()
        self._libc.sigaction(signal.SIGABRT, None, self._usual_action)
        self._libc.signal(signal.SIGABRT, self._handler)
        try:
            call()
        except Exception as error:
            return error
        finally:
            self._restore_action()
        return None

    def _restore_action(self) -> None:
        self._libc.sigaction(signal.SIGABRT, self._usual_action, None)

    def _on_abort(self, number: int) -> None:
        self._restore_action()
        if threading.get_ident() != self._thread.ident:
            # Another thread's abort takes its usual course as soon as this returns.
            signal.pthread_kill(threading.get_ident(), number)
            return
        self._outcome.put(Aborted("the device is lost"))
        self._start_thread()
        threading.Event().wait()


_stand_in = functools.cache(_StandIn)
