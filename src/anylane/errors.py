"""The errors that users see: those that input can cause, and one for faults of ours."""

from __future__ import annotations

import signal
from collections.abc import Sequence
from contextlib import ContextDecorator
from dataclasses import dataclass
from types import TracebackType


class Error(Exception):
    """The base of every error that anylane raises."""


class InputError(Error):
    """A file is malformed, or past a stated limit."""


class ExcerptError(InputError):
    """Its message goes on with a line of the file, and a caret under that."""


class UnsupportedError(Error):
    """A program is valid, but uses something that anylane or the chosen target lacks."""


class KernelError(Error):
    """A Python kernel has a mistake, or one of its assertions failed. `file` and `line` say where, if that is known."""

    file: str | None = None
    line: int | None = None


class LaunchError(Error):
    """The arguments or the sizes of a launch do not fit the program."""


class DeviceError(Error):
    """A device is absent, or has failed."""


@dataclass(frozen=True)
class Finding:
    """One fault that the `check` device saw in a program."""

    kind: str
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class CheckError(Error):
    """A launch on the `check` device ran to its end, and had faults."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__(tuple(findings))
        self.findings = tuple(findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


class CompilerBug(Exception):
    """An invariant of the compiler is broken. No input should be able to cause this."""


class InternalError(Error):
    """A fault of anylane's own. Its `__cause__` is what went wrong."""


class OwnFaults(ContextDecorator):
    """Goes around readers, passes and writers. An exception that they did not mean leaves as `InternalError`."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None or isinstance(error, Error | MemoryError | Warning) or not isinstance(error, Exception):
            return
        if not _comes_from_signal_handler(traceback):
            summary = str(error).strip().partition("\n")[0][:200]
            raise InternalError(f"a fault in anylane ({type(error).__name__}: {summary}); please report it") from error


def _comes_from_signal_handler(traceback: TracebackType | None) -> bool:
    """Such as a caller's time limit, which may strike anywhere."""
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    while traceback and traceback.tb_frame.f_code not in handlers:
        traceback = traceback.tb_next
    return traceback is not None
