"""The device, and its launches of compute shaders."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from anylane.backends.driver_faults import CUTS_LOOPS_SHORT
from anylane.errors import Finding
from anylane.ir import Module
from anylane.runtime import Arguments, Executable, Grid
from anylane.runtime.drawing import Drawing, RenderState
from anylane.runtime.shared.launches import (
    describe_launch,
    dispatches,
    facts_of_dispatch,
)
from anylane.runtime.shared.loop_limit import WatchedDrawing, watch_launches
from anylane.runtime.webgpu.adapter import Adapter
from anylane.runtime.webgpu.compiled import Transfers
from anylane.runtime.webgpu.drawing import WebGpuDrawing
from anylane.runtime.webgpu.memory import WebGpuMemory
from anylane.runtime.webgpu.shader import Shader


class WebGpuDevice:
    def __init__(self) -> None:
        self._adapter = Adapter()
        self._cuts_loops = CUTS_LOOPS_SHORT in self._adapter.faults

    @property
    def description(self) -> str:
        return self._adapter.description

    def allocate(self, size: int) -> WebGpuMemory:
        return WebGpuMemory(self._adapter, size)

    def prepare(self, module: Module, fast_math: bool) -> Executable:
        prepare = partial(WebGpuExecutable, self._adapter, fast_math=fast_math)
        return watch_launches(module, prepare) if self._cuts_loops else prepare(module)

    def prepare_drawing(self, stages: Sequence[Module], state: RenderState, fast_math: bool) -> Drawing:
        prepare = partial(WebGpuDrawing, self._adapter, state=state, fast_math=fast_math)
        return WatchedDrawing(stages, prepare) if self._cuts_loops else prepare(stages)


class WebGpuExecutable:
    def __init__(self, adapter: Adapter, module: Module, fast_math: bool) -> None:
        self._adapter = adapter
        self._shader = Shader(adapter, module, fast_math)

    def run(self, arguments: Arguments, grid: Grid) -> Sequence[Finding]:
        most = [self._adapter.limits["maxComputeWorkgroupsPerDimension"]] * len(grid.groups)
        with self._adapter.session(), ExitStack() as allocations:
            compiled, bound = self._shader.choose(arguments, partial(describe_launch, grid=grid, most_groups=most))
            transfers = Transfers(compiled, bound.arguments, allocations)
            for first, counts in dispatches(grid, most):
                transfers.fill_parameters(facts_of_dispatch(grid, first))
                self._dispatch(compiled.compute_pipeline, transfers.groups, counts)
            transfers.download()
        bound.memory.write_back()
        return ()

    def _dispatch(self, pipeline: Any, groups: Sequence[Any], counts: tuple[int, ...]) -> None:
        encoder = self._adapter.device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        for number, group in enumerate(groups):
            compute.set_bind_group(number, group)
        compute.dispatch_workgroups(*counts)
        compute.end()
        self._adapter.queue.submit(encoder)
