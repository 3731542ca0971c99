"""Hosts that run emitted compute code from its JSON layout alone, as an engine would, and set its overrides.

Each takes the arrays by their names, the `values` of the overrides' parts by their names, and the grid in threads.
"""

import json
import struct
from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest

from anylane.backends.llvm.gpu.architecture import Architecture
from support import need_device
from support.simulated_gpu import simulate

_PACKED_AS = {"bool": "<I", "uint32": "<I", "int32": "<i", "float32": "<f"}


def _packed(layout, values):
    return [struct.pack(_PACKED_AS[each["dtype"]], values[each["name"]][each["part"]]) for each in layout["overrides"]]


def _groups(layout, values, threads):
    return [
        -(-count // side) for count, side in zip(threads, layout["group_size"] or values["group_size"], strict=True)
    ]


def _bound(layout, arrays, threads):
    assert [each["kind"] for each in layout["parameters"]] in ([], ["threads"])
    arrays = {**arrays, "anylane.parameters": np.uint32([*threads, 0])}
    return [(each, arrays[each["name"]].reshape(-1).view(np.uint8)) for each in layout["bindings"]]


@cache
def _webgpu():
    need_device("webgpu")
    import wgpu

    adapter = wgpu.gpu.request_adapter_sync()
    return wgpu, adapter.request_device_sync(required_limits=adapter.limits)


def on_webgpu(program, arrays, values, threads, **options):
    (wgpu, device), output = _webgpu(), program.emit("wgsl", arch="naga", **options)
    layout = json.loads(output.layout.to_json())
    constants = {str(each["id"]): float(values[each["name"]][each["part"]]) for each in layout["overrides"]}
    stage = {"module": device.create_shader_module(code=output.code), "entry_point": layout["entry_point"]}
    pipeline = device.create_compute_pipeline(layout="auto", compute=stage | {"constants": constants})
    usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.COPY_SRC
    bound = _bound(layout, arrays, threads)
    buffers = [
        device.create_buffer_with_data(data=np.pad(data, (0, -len(data) % 16)), usage=usage) for _, data in bound
    ]
    entries = [
        {"binding": each["binding"], "resource": {"buffer": buffer}}
        for (each, _), buffer in zip(bound, buffers, strict=True)
    ]
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    compute.set_bind_group(0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries))
    compute.dispatch_workgroups(*_groups(layout, values, threads))
    compute.end()
    device.queue.submit([encoder.finish()])
    for (_, data), buffer in zip(bound, buffers, strict=True):
        data[:] = np.frombuffer(device.queue.read_buffer(buffer), np.uint8, len(data))


@cache
def _vulkan():
    need_device("vulkan")
    import vulkan as vk

    application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 1, 0))
    instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
    physical = vk.vkEnumeratePhysicalDevices(instance)[0]
    queues = [vk.VkDeviceQueueCreateInfo(queueFamilyIndex=0, pQueuePriorities=[1.0])]
    device = vk.vkCreateDevice(physical, vk.VkDeviceCreateInfo(pQueueCreateInfos=queues), None)
    memory = vk.vkGetPhysicalDeviceMemoryProperties(physical)
    flags = [each.propertyFlags for each in memory.memoryTypes]
    return vk, device, next(n for n, each in enumerate(flags) if each & vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)


def on_vulkan(program, arrays, values, threads, **options):
    (vk, device, memory_type), output = _vulkan(), program.emit("spirv", features=[], **options)
    layout = json.loads(output.layout.to_json())
    bound = _bound(layout, arrays, threads)

    def create(kind, **fields):
        handle = getattr(vk, f"vkCreate{kind}")(device, getattr(vk, f"Vk{kind}CreateInfo")(**fields), None)
        owner.callback(getattr(vk, f"vkDestroy{kind}"), device, handle, None)
        return handle

    def upload(data):
        size = len(data) + -len(data) % 16
        buffer = create(
            "Buffer", size=size, usage=vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
        )
        needed = vk.vkGetBufferMemoryRequirements(device, buffer).size
        memory = vk.vkAllocateMemory(
            device, vk.VkMemoryAllocateInfo(allocationSize=needed, memoryTypeIndex=memory_type), None
        )
        owner.callback(vk.vkFreeMemory, device, memory, None)
        vk.vkBindBufferMemory(device, buffer, memory, 0)
        mapped = np.frombuffer(vk.vkMapMemory(device, memory, 0, size, 0), np.uint8)
        mapped[:] = np.pad(data, (0, size - len(data)))
        owner.callback(np.copyto, data, mapped[: len(data)])
        return vk.VkDescriptorBufferInfo(buffer=buffer, range=size)

    with ExitStack() as owner:
        types = {each["binding"]: getattr(vk, each["descriptor_type"]) for each, _ in bound}
        places = [
            vk.VkDescriptorSetLayoutBinding(number, type, 1, vk.VK_SHADER_STAGE_COMPUTE_BIT)
            for number, type in types.items()
        ]
        set_layout = create("DescriptorSetLayout", pBindings=places)
        pipeline_layout = create("PipelineLayout", pSetLayouts=[set_layout])
        data = vk.ffi.new("char[]", b"".join(_packed(layout, values)))
        entries = [vk.VkSpecializationMapEntry(each["id"], 4 * n, 4) for n, each in enumerate(layout["overrides"])]
        constants = vk.VkSpecializationInfo(pMapEntries=entries, dataSize=4 * len(entries), pData=data)
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT,
            module=create("ShaderModule", codeSize=len(output.code), pCode=output.code),
            pName=layout["entry_point"],
            pSpecializationInfo=constants if entries else None,
        )
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=pipeline_layout)
        pipeline = vk.vkCreateComputePipelines(device, None, 1, [info], None)[0]
        owner.callback(vk.vkDestroyPipeline, device, pipeline, None)
        pool = create(
            "DescriptorPool", maxSets=1, pPoolSizes=[vk.VkDescriptorPoolSize(type, 1) for type in types.values()]
        )
        sets = vk.vkAllocateDescriptorSets(
            device, vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=[set_layout])
        )
        writes = [
            vk.VkWriteDescriptorSet(dstSet=sets[0], dstBinding=number, descriptorType=type, pBufferInfo=[upload(data)])
            for (number, type), (_, data) in zip(types.items(), bound, strict=True)
        ]
        vk.vkUpdateDescriptorSets(device, len(writes), writes, 0, None)
        info = vk.VkCommandBufferAllocateInfo(commandPool=create("CommandPool"), commandBufferCount=1)
        commands, point = vk.vkAllocateCommandBuffers(device, info)[0], vk.VK_PIPELINE_BIND_POINT_COMPUTE
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        vk.vkCmdBindPipeline(commands, point, pipeline)
        vk.vkCmdBindDescriptorSets(commands, point, pipeline_layout, 0, 1, sets, 0, None)
        vk.vkCmdDispatch(commands, *_groups(layout, values, threads))
        vk.vkEndCommandBuffer(commands)
        vk.vkQueueSubmit(vk.vkGetDeviceQueue(device, 0, 0), 1, [vk.VkSubmitInfo(pCommandBuffers=[commands])], None)
        vk.vkDeviceWaitIdle(device)


def on_simulated_gpu(program, arrays, values, threads, target="ptx", arch="sm_80", wave=32, **options):
    """Runs the LLVM text that the code would be compiled from."""
    with pytest.MonkeyPatch.context() as patch:
        for kind in Architecture.__subclasses__():
            patch.setattr(kind, "compile", lambda self, text: text)
        output = program.emit(target, arch=arch, **options)
    layout = json.loads(output.layout.to_json())
    block = bytearray(layout["parameter_size"])
    arrays = {**arrays, "anylane.overrides": np.frombuffer(b"".join(_packed(layout, values)), np.uint8)}
    for each in layout["parameters"]:
        array = arrays.get(each["name"], np.uint32(threads))
        numbers = {"address": np.uint64(array.ctypes.data), "byte_length": np.uint32(array.nbytes)}
        data = numbers.get(each["kind"], array).tobytes()[: each["size"]]
        block[each["offset"] : each["offset"] + len(data)] = data
    width = int(np.prod(layout["group_size"] or values["group_size"]))
    simulate(output.code, layout["entry_point"], np.array(block), _groups(layout, values, threads), width, wave)
