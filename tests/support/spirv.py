"""Validates and takes apart what the SPIR-V writer gives, and draws with it."""

from importlib import import_module

import numpy as np
import validators

import anylane as al
from anylane.backends.spirv.grammar import Capability, Opcode
from anylane.runtime.vulkan import open_device
from support import fixture_path, need_device
from support.graphics import picture

BEYOND_WGSL = al.load(fixture_path("spirv/beyond_wgsl"))


def assert_valid(code, arch="vulkan1.1"):
    assert not validators.spirv_errors(code, arch)


def operands(output, opcode):
    """Those of each instruction with this opcode."""
    words, place, found = np.frombuffer(output.code, "<u4").tolist(), 5, []
    while place < len(words):
        end = place + (words[place] >> 16)
        found += [words[place + 1 : end]] * (words[place] & 0xFFFF == opcode)
        place = end
    return found


def capabilities(output):
    return {Capability(number).name for (number,) in operands(output, Opcode.Capability)}


def decorations(output):
    return [decoration for _, decoration, *_ in operands(output, Opcode.Decorate)]


def leave_off(monkeypatch, features):
    """For the rest of a test, the vulkan device lacks these."""
    need_device("vulkan")
    monkeypatch.setenv("ANYLANE_VULKAN_WITHOUT", ",".join(features))
    monkeypatch.setitem(import_module("anylane.api.devices")._opened, "vulkan", open_device())


def draw_beyond_wgsl(vertex, pixel, args=None, **options):
    """Gives the picture and the arguments, so that it can run in another process."""
    target, renderer = picture(), al.Renderer(BEYOND_WGSL[vertex], BEYOND_WGSL[pixel])
    renderer.draw(args or {}, target, count=3, device="vulkan", **options)
    return target, args
