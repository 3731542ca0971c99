"""A command buffer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from anylane.runtime.vulkan import vk
from anylane.runtime.vulkan.gpu import Gpu

_EVERYTHING = vk.MemoryBarrier(
    srcAccessMask=vk.ACCESS_MEMORY_WRITE_BIT,
    dstAccessMask=vk.ACCESS_MEMORY_READ_BIT | vk.ACCESS_MEMORY_WRITE_BIT | vk.ACCESS_HOST_READ_BIT,
)


class Commands:
    def __init__(self, gpu: Gpu, owner: ExitStack) -> None:
        """It is open until `finish`, and may then be submitted any number of times, even at once."""
        pool = gpu.create(owner, "CommandPool", queueFamilyIndex=gpu.queue_family)
        info = vk.CommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self.handle = vk.get("VkCommandBuffer", vk.allocateCommandBuffers, gpu.device, info)
        begin = vk.CommandBufferBeginInfo(flags=vk.COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT)
        vk.beginCommandBuffer(self.handle, begin)

    def barrier(self) -> None:
        """Let later commands, and the host, see all that earlier ones wrote."""
        stages = vk.PIPELINE_STAGE_ALL_COMMANDS_BIT
        vk.cmdPipelineBarrier(
            self.handle, stages, stages | vk.PIPELINE_STAGE_HOST_BIT, 0, 1, _EVERYTHING, 0, None, 0, None
        )

    def finish(self) -> None:
        vk.endCommandBuffer(self.handle)


@contextmanager
def at_once(gpu: Gpu) -> Iterator[Commands]:
    """Leaving the block runs the commands, and waits for them."""
    with ExitStack() as owner:
        yield (commands := Commands(gpu, owner))
        commands.barrier()
        commands.finish()
        gpu.execute(commands.handle)
