"""The `vulkan` device: the SPIR-V writer's output, run on the best GPU of this machine.

`vk` is the binding and `gpu` the open device. `schedule` makes a command buffer of a graph's steps, which `drawing` and
`tracing` add to.
"""

from __future__ import annotations

from anylane.errors import DeviceError
from anylane.runtime import Device
from anylane.wording import DRIVER_ADVICE, install_advice


def open_device() -> Device:
    try:
        from anylane.runtime.vulkan.device import VulkanDevice
    except ModuleNotFoundError as error:
        raise DeviceError(f"the vulkan device needs {error.name}; {install_advice('vulkan')}") from error
    except OSError as error:
        raise DeviceError(f"the vulkan device needs Vulkan's loader; {DRIVER_ADVICE}") from error
    return VulkanDevice()
