"""The threads that help the calling one with a launch."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import islice
from queue import SimpleQueue
from threading import Thread

from anylane.errors import DeviceError
from anylane.runtime.cpu.interruption import Watch

_LONGEST_WAIT = 0.1
"""In seconds. A signal does not wake a waiting thread on Windows, or if another thread receives it."""


@functools.cache
def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    cap = os.environ.get("ANYLANE_NUM_THREADS", "").strip()
    if cap and not (cap.isdecimal() and int(cap)):
        raise DeviceError(f"ANYLANE_NUM_THREADS is {cap!r}; set it to a whole number from 1, or unset it")
    return min(_cores(), int(cap)) if cap else _cores()


class _Pool:
    """A `ThreadPoolExecutor` would refuse all work once the main thread has ended, though others may go on."""

    def __init__(self) -> None:
        self._offers: SimpleQueue[tuple[Future[object], Callable[[], object]]] = SimpleQueue()
        self._size = 0

    def offer(self, work: Mapping[Future[object], Callable[[], object]]) -> None:
        # Where the system allows no more threads, fewer do the work.
        with suppress(RuntimeError):
            while self._size < len(work):
                Thread(target=self._serve, name="anylane", daemon=True).start()
                self._size += 1
        for offer in islice(work.items(), self._size):
            self._offers.put(offer)

    def _serve(self) -> None:
        while True:
            _take_up(*self._offers.get())


def _take_up(future: Future[object], work: Callable[[], object]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)


_pool = functools.cache(_Pool)

if hasattr(os, "register_at_fork"):
    # A child process has the pool, but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


@contextmanager
def helpers(count: int, work: Callable[[Watch], object]) -> Iterator[None]:
    """Offer `work` to other threads during the block. After it, none is working, and those not yet started never do.

    An exception, in the block or in the wait that follows it, stops them through their watches.
    """
    watches: dict[Future[object], Watch] = {Future(): Watch(listens=False) for _ in range(count)}
    try:
        _pool().offer({future: functools.partial(work, watch) for future, watch in watches.items()})
        yield
        _wait(watches)
    except BaseException:
        _stop(watches)
        raise


def _wait(futures: Iterable[Future[object]]) -> None:
    for future in [future for future in futures if not future.cancel()]:
        while not future.done():
            with suppress(TimeoutError):
                future.exception(_LONGEST_WAIT)
        future.result()


def _stop(watches: Mapping[Future[object], Watch]) -> None:
    """They use memory that is about to be freed, so not even a second Ctrl-C may cut this short."""
    while not all(future.done() for future in watches):
        with suppress(BaseException):
            for watch in watches.values():
                watch.stop()
            _wait(watches)
