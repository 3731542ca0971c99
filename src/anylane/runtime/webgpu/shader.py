"""Chooses one stage's code for the arguments of a launch or a draw, and keeps it for the next one like it."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace

from anylane.backends.wgsl import emit
from anylane.backends.wgsl.texture_rules import beyond_webgpu
from anylane.errors import UnsupportedError
from anylane.ir import Module
from anylane.runtime import Arguments
from anylane.runtime.shared.host_textures import BoundTextures
from anylane.runtime.shared.kept import Kept
from anylane.runtime.shared.launches import (
    Describe,
)
from anylane.runtime.shared.native_sampling import NativeSampling
from anylane.runtime.webgpu.adapter import Adapter
from anylane.runtime.webgpu.compiled import Compiled
from anylane.runtime.webgpu.textures import native_formats


class Shader:
    def __init__(self, adapter: Adapter, module: Module, fast_math: bool) -> None:
        self._adapter = adapter
        self._module = module
        self._fast_math = fast_math
        self._sampling = NativeSampling(module)
        self._lowered: Kept[Hashable, Module] = Kept()
        self._compiled: Kept[Hashable, Compiled] = Kept()
        self._needs_software: set[Hashable] = set()

    def choose(self, arguments: Arguments, describe: Describe) -> tuple[Compiled, BoundTextures]:
        """The code and what it takes, to be written back after the run. Textures are WebGPU's own if they can be."""
        module = self._sampling.fit(arguments, beyond_webgpu, self._adapter.faults)
        formats = native_formats(module, arguments, self._adapter) if module else {}
        if module and formats and (key := (module, *formats.items())) not in self._needs_software:
            with suppress(UnsupportedError):
                return self._compile(BoundTextures(module, arguments, native=True), describe, formats)
            self._needs_software.add(key)
        return self._compile(BoundTextures(self._module, arguments), describe, {})

    def _compile(
        self, bound: BoundTextures, describe: Describe, formats: dict[str, str]
    ) -> tuple[Compiled, BoundTextures]:
        variant = bound.module, bound.key, tuple(formats.items())
        if (module := self._lowered.get(variant)) is None:
            module = self._lowered[variant] = bound.lower()
        launch = describe(module, bound.arguments)
        if (key := (variant, repr(launch), self._adapter.device)) not in self._compiled:
            output = emit(module, replace(self._adapter.target(self._fast_math), formats=formats), launch)
            least_groups = 0 if launch.group is None else launch.group + 1
            self._compiled[key] = Compiled(self._adapter, module, output, least_groups)
        return self._compiled[key], bound
