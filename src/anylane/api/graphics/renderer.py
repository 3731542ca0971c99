"""`Renderer`: graphics shaders that are linked together, and draw into arrays."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anylane.api.binding.binder import Args, Arguments
from anylane.api.binding.detours import Detours
from anylane.api.binding.keys import places_of, unknown_key
from anylane.api.constants import require_all
from anylane.api.devices import open_device
from anylane.api.graph import submit
from anylane.api.graphics.geometry import Attributes, checked_count, checked_indices, length_of, vertex_buffers
from anylane.api.graphics.stages import StageBinder
from anylane.api.graphics.topology import MESH_STAGES, ORDER_RULE, TOPOLOGIES, can_draw, choose_topology
from anylane.api.grid import SizeLike, as_size
from anylane.api.program import Program, stage_module
from anylane.errors import LaunchError, UnsupportedError
from anylane.ir import Builder, Interface, Kind, Module, Resource, Shape, Slot, Texel
from anylane.ir.formats import FORMATS
from anylane.ir.sampler import Compare
from anylane.passes.graphics.link import link, receive
from anylane.passes.graphics.ports import used_inputs
from anylane.runtime.arrays import Buffer
from anylane.runtime.drawing import PLAIN_FRAME, Draw, Drawing, Frame, Rasteriser, RenderState, VertexBuffer
from anylane.runtime.textures import Extent, Image, Texture, image_of
from anylane.wording import listing, suggest

ColorTarget = NDArray[Any] | Texture

_BLEND_TERMS = ("src", "src-alpha", "dst", "dst-alpha", "src1", "src1-alpha")
_BLEND_FACTORS = ("zero", "one", *_BLEND_TERMS, *(f"one-minus-{term}" for term in _BLEND_TERMS))
_MOST_TARGETS = 8


class Renderer:
    """Graphics shaders in their order, with the fixed functions between and after them, under WebGPU's names.

    `cull` is "none", "front" or "back", and `front_face` is "cw" or "ccw". `blend` is the factor of the source and that
    of the destination, such as ("src-alpha", "one-minus-src-alpha"). Without a fragment shader it draws only depths.
    It keeps what it has compiled.
    """

    def __init__(
        self,
        *programs: Program,
        topology: str | None = None,
        cull: str = "none",
        front_face: str = "cw",
        depth_compare: str = "less",
        blend: tuple[str, str] | None = None,
    ) -> None:
        stages = tuple(each.stage if isinstance(each, Program) else type(each).__name__ for each in programs)
        self._only_depths = stages[-1:] != ("fragment",)
        if not can_draw((*stages, *["fragment"] * self._only_depths)):
            raise LaunchError(f"a Renderer takes, in order, {ORDER_RULE}; not {listing(stages) or 'none'}")
        *earlier, last = programs
        dual_source = isinstance(blend, list | tuple) and any("src1" in str(factor) for factor in blend)
        modules = [*map(stage_module, earlier), stage_module(last, dual_source)]
        for program, module in zip(programs, modules, strict=True):
            require_all(program.name, module.interface)
        if self._only_depths:
            modules.append(Module(Builder().finish("none"), Interface("fragment")))
        topology = None if topology is None else _choose("topology", topology, TOPOLOGIES)
        self._state = RenderState(
            choose_topology([module.interface for module in modules], topology),
            _choose("cull", cull, ("none", "front", "back")),
            _choose("front_face", front_face, ("cw", "ccw")),
            _choose("depth_compare", depth_compare, [each.value for each in Compare]),
            None if blend is None else _blend_factors(blend),
        )
        self._frame = PLAIN_FRAME
        first, *later = [*(link(*pair) for pair in pairwise(modules)), receive(*modules[-2:])]
        self._inputs = first.interface.inputs
        self._stages = [replace(first, interface=replace(first.interface, inputs=tuple(used_inputs(first)))), *later]
        self._binder = StageBinder(modules)
        self._prepared: dict[tuple[str, bool], Drawing] = {}

    def draw(
        self,
        args: Mapping[Any, object] | Sequence[Args],
        targets: ColorTarget | Sequence[ColorTarget],
        *,
        vertices: Attributes | None = None,
        instances: Attributes | None = None,
        indices: ArrayLike | None = None,
        count: int | None = None,
        instance_count: int | None = None,
        base_vertex: int = 0,
        base_instance: int = 0,
        groups: SizeLike | None = None,
        depth: NDArray[np.float32] | None = None,
        device: str = "webgpu",
        fast_math: bool = False,
    ) -> None:
        """Draw over what `targets` and `depth` hold, and update them and the arrays in `args` in place.

        `args` is one mapping for all the stages, or a list with the arguments of each. `vertices` and `instances` have
        an array for each vertex input, by its name or location. The counts are all that those arrays hold, by default.
        With a mesh shader there are none of these, but `groups` of the first stage.
        """
        detours = Detours(open_device(device))
        arguments = self._binder.bind(self._by_stage(args), detours)
        images = self._images(targets)
        _check_sizes(images, depth)
        if self._stages[0].interface.stage in MESH_STAGES:
            unused = vertices, instances, indices, count, instance_count, base_vertex or None, base_instance or None
            if groups is None or any(each is not None for each in unused):
                raise LaunchError("a mesh shader makes its own vertices; give groups, and no arrays, counts or bases")
            geometry: Any = (), None, 1, 1, 0, 0, as_size("groups", groups)
        elif groups is not None:
            raise LaunchError("groups is for mesh shaders; give vertices or count")
        else:
            buffers = vertex_buffers(self._inputs, self._stages[0].interface.inputs, vertices or {}, instances or {})
            bases = checked_count("base_vertex", base_vertex), checked_count("base_instance", base_instance)
            order = None if indices is None else checked_indices(indices)
            counts = _vertex_count(buffers, order, count, bases[0]), _instance_count(buffers, instance_count, bases[1])
            geometry = buffers, None if order is None else order.tobytes(), *counts, *bases
        drawing = self._prepared.get((device, fast_math)) or self._prepare(device, fast_math)
        images = [detours.in_one_piece(image, True) for image in images]
        depths = None if depth is None else detours.in_one_piece(_target_depths(depth), True)
        draw = Draw(drawing, arguments, self._binder.written, images, depths, *geometry)
        if draw.count and draw.instances:
            submit(detours.device, detours.around(replace(draw, frame=self._frame)))

    def __repr__(self) -> str:
        takes = "groups" if self._stages[0].interface.stage in MESH_STAGES else self._state.topology
        return f"<Renderer {', '.join(module.entry.name for module in self._stages)}: {takes}>"

    def _prepare(self, name: str, fast_math: bool) -> Drawing:
        device = open_device(name)
        if not isinstance(device, Rasteriser):
            raise UnsupportedError(f"the {name} device cannot draw; use webgpu or vulkan, or launch as_compute() there")
        drawing = self._prepared[name, fast_math] = device.prepare_drawing(self._stages, self._state, fast_math)
        return drawing

    def _by_stage(self, args: Mapping[Any, object] | Sequence[Args]) -> list[Args]:
        interfaces = [module.interface for module in self._stages[: -1 if self._only_depths else None]]
        if isinstance(args, Mapping):
            args = _share_out(args, interfaces)
        if not isinstance(args, list | tuple) or len(args) != len(interfaces):
            raise LaunchError(f"args must be one mapping for all stages, or a list of {len(interfaces)}, one for each")
        return [*args, *[{}] * self._only_depths]

    def _images(self, targets: ColorTarget | Sequence[ColorTarget]) -> list[Image]:
        listed = targets if isinstance(targets, list | tuple) else [targets]
        fragment = self._stages[-1].interface
        if len(listed) > (most := 1 if fragment.dual_source else _MOST_TARGETS):
            raise LaunchError(f"this draw can have at most {most} render targets, not {len(listed)}")
        dtypes = {
            port.location + row: port.dtype
            for port in fragment.outputs
            if port.location is not None
            for row in range(port.rows)
        }
        images = [_target_image(number, target, dtypes.get(number)) for number, target in enumerate(listed)]
        if self._state.blend and any(image.format.encoding.is_integer for image in images):
            raise LaunchError("a render target of integers cannot be blended; leave blend out")
        return images


def set_frame(renderer: Renderer, frame: Frame) -> None:
    renderer._frame = frame


def _choose(parameter: str, name: object, known: Collection[str]) -> str:
    if not isinstance(name, str) or name not in known:
        raise LaunchError(f"{parameter} cannot be {name!r}; {suggest(str(name), known)}")
    return name


def _blend_factors(blend: object) -> tuple[str, str]:
    if not isinstance(blend, list | tuple) or len(blend) != 2:
        raise LaunchError(f"blend must be two factors, such as ('src-alpha', 'one-minus-src-alpha'), not {blend!r}")
    source, destination = (_choose("a blend factor", factor, _BLEND_FACTORS) for factor in blend)
    return source, destination


def _share_out(args: Mapping[Any, object], interfaces: Sequence[Interface]) -> list[Args]:
    """Each stage gets the arguments whose keys it knows."""
    shares = [{key: value for key, value in args.items() if places_of(each, key)} for each in interfaces]
    for key in () if isinstance(args, Arguments) else args:
        if not any(key in share for share in shares):
            resources = dict.fromkeys(resource for each in interfaces for resource in each.resources)
            raise unknown_key(replace(interfaces[0], resources=tuple(resources)), key)
    return [*shares]


def _target_image(number: int, target: Any, dtype: str | None) -> Image:
    """`dtype` is what the shader writes there, if anything."""
    texture = target if isinstance(target, Texture) else Texture(target)
    if dtype is None:
        integers = texture.format.endswith("int") if texture.format else texture.levels[0].dtype.kind != "f"
        dtype = "uint32" if integers else "float32"
    name = f"render target {number}"
    image = image_of(texture, Resource(name, Kind.TEXTURE, Slot("", 0), True, texel=Texel(dtype, 4), shape=Shape.D2))
    if len(image.levels) > 1 or len(image.format.fields) == 3 or image.format.is_depth:
        raise LaunchError(f"{name} must be one level of 1, 2 or 4 colour channels, not {texture!r} as {image.format}")
    return image


def _target_depths(depth: NDArray[np.float32]) -> Image:
    # Vulkan allows no other depths to be copied into an image.
    np.fmin(np.fmax(depth, 0), 1, out=depth)
    return Image(FORMATS["depth32float"], Extent(*reversed(depth.shape)), (Buffer(depth),))


def _check_sizes(images: Sequence[Image], depth: object) -> None:
    sizes = [(image.extent.height, image.extent.width) for image in images]
    if depth is not None:
        is_plane = isinstance(depth, np.ndarray) and depth.ndim == 2 and depth.size and depth.dtype == np.float32
        if not (is_plane and isinstance(depth, np.ndarray) and depth.flags.writeable):
            raise LaunchError("depth must be a writable float32 array of (height, width), such as np.ones(size, 'f4')")
        sizes.append(depth.shape)
    if len(set(sizes)) != 1:
        raise LaunchError(f"a draw needs render targets or a depth array, all of one size, not {sizes or 'none'}")


def _vertex_count(buffers: Sequence[VertexBuffer], indices: NDArray[np.uint32] | None, given: object, base: int) -> int:
    length = length_of(buffers, per_instance=False)
    if indices is None:
        if given is None and length is None:
            raise LaunchError("there are no arrays to count the vertices by; give count")
        return _count_within("count", given, base, length)
    count = _count_within("count", given, 0, len(indices))
    if count and length is not None and (last := base + int(indices[:count].max())) >= length:
        raise LaunchError(f"the indices reach vertex {last}, but the arrays of vertices have {length} rows")
    return count


def _instance_count(buffers: Sequence[VertexBuffer], given: object, base: int) -> int:
    length = length_of(buffers, per_instance=True)
    return 1 if given is None and length is None else _count_within("instance_count", given, base, length)


def _count_within(name: str, given: object, base: int, length: int | None) -> int:
    count = checked_count(name, max((length or 0) - base, 0) if given is None else given)
    if length is not None and base + count > length:
        raise LaunchError(f"{name} is {count} and starts from {base}, but the arrays have only {length} rows")
    return count
