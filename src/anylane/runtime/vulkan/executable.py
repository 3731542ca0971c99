"""The device as the API sees it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from anylane.backends.driver_faults import CUTS_LOOPS_SHORT
from anylane.ir import Module
from anylane.runtime import Arguments, Executable
from anylane.runtime.drawing import Drawing, RenderState
from anylane.runtime.rays import Trace
from anylane.runtime.shared.loop_limit import LoopWatch, WatchedDrawing, watch_launches
from anylane.runtime.vulkan import vk
from anylane.runtime.vulkan.compute import VulkanExecutable
from anylane.runtime.vulkan.drawing import VulkanDrawing
from anylane.runtime.vulkan.gpu import Settings, current_gpu
from anylane.runtime.vulkan.memory import VulkanMemory
from anylane.runtime.vulkan.tracing import trace_rays


class VulkanDevice:
    def __init__(self) -> None:
        self._settings = Settings.from_environment()
        offers = current_gpu(self._settings).offers
        self.description = vk.text(offers.properties.deviceName)
        self._cuts_loops = CUTS_LOOPS_SHORT in offers.faults

    def allocate(self, size: int) -> VulkanMemory:
        return VulkanMemory(current_gpu(self._settings), size)

    def prepare(self, module: Module, fast_math: bool) -> Executable:
        prepare = partial(VulkanExecutable, self._settings, fast_math=fast_math)
        return watch_launches(module, prepare) if self._cuts_loops else prepare(module)

    def prepare_drawing(self, stages: Sequence[Module], state: RenderState, fast_math: bool) -> Drawing:
        prepare = partial(VulkanDrawing, self._settings, state=state, fast_math=fast_math)
        return WatchedDrawing(stages, prepare) if self._cuts_loops else prepare(stages)

    def trace_rays(self, shaders: Sequence[Module], arguments: Sequence[Arguments], trace: Trace) -> None:
        watch = LoopWatch(shaders, self._cuts_loops)
        with watch.watching(arguments) as given:
            trace_rays(current_gpu(self._settings), watch.modules, given, trace)
