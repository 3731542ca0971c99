"""What the devices with memory of their own are built from.

All of them use `staging` for arrays on the host. Vulkan and WebGPU are each a `device.GpuDevice`, and
share the rest: `shaders` chooses code, `bindings` and `images` give it memory, and a `schedule` puts it in order.
"""
