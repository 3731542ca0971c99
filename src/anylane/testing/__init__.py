"""Helps users test their own kernels. `plugin` has the fixture for pytest."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from anylane.api import comparison as _comparison
from anylane.api.binding.binder import Args
from anylane.api.grid import SizeLike
from anylane.api.program import Program

__all__ = ["assert_devices_agree"]


def assert_devices_agree(
    program: Program,
    args: Args,
    *,
    threads: SizeLike | None = None,
    groups: SizeLike | None = None,
    group_size: SizeLike | None = None,
    fast_math: bool = False,
    devices: Sequence[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Launch on each device from the same arguments, and raise an `AssertionError` that says where results part.

    `args` is left as it was. Integers must be equal, and floats within `atol + rtol * abs(reference)`; with `rtol=0`
    they must be the same. By default every device at hand takes part, and one that cannot run the program is left out
    with a warning.
    """
    __tracebackhide__ = True
    sizes = {"threads": threads, "groups": groups, "group_size": group_size}
    work = _comparison.launcher(program, args, **sizes, fast_math=fast_math)
    result = _comparison.compare(
        work, [devices] if isinstance(devices, str) else devices, _comparison.Tolerance(rtol, atol)
    )
    if not result.agrees:
        findings = (f"check found {finding}" for finding in result.run.findings)
        raise AssertionError("\n  ".join([f"the devices disagree on {program.name}", *result.lines(), *findings]))
    for device, cause in result.refusals.items():
        warnings.warn(f"{device} was left out of the comparison, since {cause}", stacklevel=2)
