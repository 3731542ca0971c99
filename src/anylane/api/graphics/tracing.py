"""Launches a ray tracing pipeline."""

from __future__ import annotations

from collections.abc import Sequence

from anylane.api.binding.binder import Args
from anylane.api.binding.detours import Detours
from anylane.api.devices import open_device
from anylane.api.graph import submit
from anylane.api.graphics.stages import StageBinder
from anylane.api.program import Program, stage_module
from anylane.ir.rays import refuse_rays
from anylane.runtime.rays import RayTracer, Trace, TraceRays


def trace_rays(programs: Sequence[Program], args: Sequence[Args], trace: Trace, device_name: str) -> None:
    """Each program has its own `args`, and `trace` knows it by its place."""
    device = opened = open_device(device_name)
    modules = [stage_module(program) for program in programs]
    if not isinstance(device, RayTracer):
        refuse_rays(modules[0], f"the {device_name} device")
        return
    binder, detours = StageBinder(modules), Detours(opened)
    arguments = binder.bind(args, detours)
    if 0 not in trace.size:
        submit(opened, detours.around(TraceRays(device.prepare_tracing(modules, trace), arguments, binder.written)))
