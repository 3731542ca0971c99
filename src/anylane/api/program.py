"""`Program`: one entry point, of any source, which can be specialised, translated and launched."""

from __future__ import annotations

import pickle
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

from anylane.api import targets
from anylane.api.binding.arguments import Args, Binder
from anylane.api.binding.keys import Key, describe, places_of, unknown_key
from anylane.api.binding.shortcut import Shortcut
from anylane.api.collector import collector_paused
from anylane.api.constants import as_mapping, checked, default_notes, require_all, take_sizes
from anylane.api.devices import open_device
from anylane.api.files import Naming
from anylane.api.grid import SizeLike, choose_group_size, cut_of, is_immutable, make_grid
from anylane.backends import Target
from anylane.errors import CheckError, LaunchError, UnsupportedError
from anylane.frontends import Source
from anylane.ir import UNCUT, Cut, Interface, Module, Size, rays
from anylane.ir.sampler import Sampler
from anylane.passes.graphics.link import FOLLOWERS, link, receive
from anylane.passes.graphics.render_targets import with_dual_source
from anylane.passes.threads.exact_threads import stop_extra_threads
from anylane.runtime import Executable
from anylane.runtime.rays import RayTracer
from anylane.runtime.shared.kept import Kept
from anylane.wording import listing, suggest

if TYPE_CHECKING:
    from anylane.backends.layout import Output

T = TypeVar("T")

FINDING_KINDS = ("race", "out_of_bounds", "uninitialized", "divergent_barrier")
_LISTS = list, tuple
_MOST_SHORTCUTS = 64


class Program:
    """A shader or kernel. It keeps what it has compiled, so hold on to it between launches."""

    def __init__(self, source: Source, label: str, constants: Mapping[Key, object] | None = None) -> None:
        self._source = source
        self._label = label
        self._constants = dict(constants or {})
        self._modules: Kept[tuple[Size, Cut], Module] = Kept()
        self._prepared: Kept[tuple[str, Size, Cut, bool], tuple[Executable, Binder]] = Kept()
        self._shortcuts: Kept[Hashable, Shortcut | None] = Kept(_MOST_SHORTCUTS)
        self._sized: Kept[Hashable, Program] = Kept()

    @property
    def name(self) -> str:
        return self._source.name

    @cached_property
    def interface(self) -> Interface:
        """The resources, constants and group size that the program asks of its host."""
        with Naming(self._label):
            return self._source.interface

    @property
    def stage(self) -> str:
        return self.interface.stage

    def specialize(self, constants: Mapping[Key, object]) -> Program:
        """A new program with these constants fixed, each given by its index or its name."""
        fixed = {**self._constants, **checked(self.name, self.interface, constants)}
        return Program(self._source, self._label, fixed)

    def as_compute(self) -> Program:
        """A graphics stage as a compute program, with an array `in.NAME` or `out.NAME` for each port."""
        from anylane.api.graphics.as_compute import ComputeSource

        with Naming(self._label):
            return Program(ComputeSource(self._source), self._label, self._constants)

    def emit(
        self,
        target: str,
        *,
        group_size: SizeLike | None = None,
        features: Iterable[str] | None = None,
        limits: Mapping[str, int] | None = None,
        subgroup_size: int | None = None,
        arch: str | None = None,
        bindings: Mapping[Any, tuple[int, int]] | None = None,
        array_sizes: Mapping[Any, int] | None = None,
        formats: Mapping[Any, str] | None = None,
        samplers: Mapping[Any, Sampler] | None = None,
        fast_math: bool = False,
        whole_groups: bool = False,
        feeds: Program | None = None,
        fed_by: Program | None = None,
        dual_source: bool = False,
    ) -> Output:
        """Translate the program, giving its `code`, the `layout` that a host binds by, and `notes` on differences.

        `features`, `limits`, `subgroup_size` and `arch` describe the target. `bindings`, `array_sizes` (of unbounded
        arrays and heaps) and `formats` (of textures and typed buffers) have the same keys as a launch's arguments.
        The code of a Metal kernel takes an exact grid, unless `whole_groups` promises that none ends within a group.
        `feeds` is the next graphics stage, whose inputs the outputs are then made to fit. `fed_by` is the stage
        before, which tells a fragment shader what a mesh shader gives for each primitive. With `dual_source`, a
        fragment shader's second output is the second source of blending.
        """
        description = Target(
            features=None if features is None else frozenset(_several(features)),
            limits=as_mapping("limits", limits),
            subgroup_size=subgroup_size,
            arch=arch,
            bindings=self._by_name(as_mapping("bindings", bindings)),
            array_sizes=self._by_name(as_mapping("array_sizes", array_sizes)),
            formats=self._by_name(as_mapping("formats", formats)),
            samplers=self._by_name(as_mapping("samplers", samplers)),
            fast_math=fast_math,
            whole_groups=whole_groups,
        )
        targets.check_options(description)
        size = choose_group_size(self.interface, group_size)
        cut = cut_of((1, 1, 1), size) if self.interface.shrinks_groups and not whole_groups else UNCUT
        consumer = None if feeds is None else stage_module(_neighbours(self, feeds)[1])
        producer = None if fed_by is None else stage_module(_neighbours(fed_by, self)[0])
        with Naming(self._label), collector_paused():
            module = self._module(size, cut)
            module = with_dual_source(module) if dual_source else module
            module = receive(producer, module) if producer else module
            if consumer:
                from anylane.backends.bindings import clashing

                module = link(module, consumer)
                description = replace(description, displaced=clashing(module.interface, consumer.interface))
            output = targets.emit(target, stop_extra_threads(module) if any(cut) else module, description)
        is_default = group_size is None and self.interface.group_size is None and self.stage == "compute"
        layout = replace(output.layout.with_interface(module.interface), default_group_size=is_default)
        return replace(output, layout=layout, notes=(*output.notes, *default_notes(module.interface)))

    def launch(
        self,
        args: Args,
        *,
        threads: SizeLike | None = None,
        groups: SizeLike | None = None,
        group_size: SizeLike | None = None,
        device: str = "cpu",
        fast_math: bool = False,
        ignore: Collection[str] = (),
    ) -> None:
        """Run exactly `threads` threads, or `groups` whole groups, and update the arrays in `args` in place.

        On the `check` device, faults raise `CheckError` after the run, unless `ignore` lists their kinds.
        """
        values: Iterable[object] = args.values() if type(args) is dict else args
        keys = tuple(args) if type(args) is dict else type(args) in _LISTS and len(args)
        repeat = threads, groups, group_size, device, fast_math, keys
        try:
            shortcut = self._shortcuts.get(repeat)
        except TypeError:  # A size was given as a list.
            shortcut, keys = None, ()
        if shortcut and not ignore and shortcut(values):
            return
        size = choose_group_size(self.interface, group_size)
        grid = make_grid(threads, groups, size, False)
        if groups is not None and group_size is None and self.interface.shrinks_groups:
            raise LaunchError(f"{self.name} has no group size of its own; give group_size with groups")
        muted = _finding_kinds(ignore) if ignore else ()
        program: Program = self
        cut: Cut = UNCUT
        if self.interface.shrinks_groups:
            (program, args), cut = self._with_sizes(args), cut_of(grid.threads, size)
        variant = str(device), size, cut, fast_math
        executable, binder = program._prepared.get(variant) or program._prepare(*variant)
        grid = make_grid(threads, groups, size, program._module(size, cut).interface.whole_groups)
        arguments = binder.bind(args)
        if 0 in grid.threads:
            return
        with Naming(self._label):
            findings = executable.run(arguments, grid)
        if faults := [finding for finding in findings if finding.kind not in muted]:
            raise CheckError(faults)
        if keys and program is self and not shortcut and all(map(is_immutable, (threads, groups, group_size))):
            self._shortcuts[repeat] = binder.shortcut(args, executable, grid)

    def __repr__(self) -> str:
        size = self.interface.group_size
        groups = f" in groups of {'x'.join(map(str, size))}" if size else ""
        return f"<Program {self.name}({listing(map(describe, self.interface.resources))}): {self.stage}{groups}>"

    def __reduce__(self) -> str | tuple[object, ...]:
        return _unpickled, (self._source, self._label, pickle.dumps(self._constants))

    def _with_sizes(self, args: Args) -> tuple[Program, Args]:
        """The program that has the threadgroup memory which these arguments ask for, and the other arguments."""
        sizes, rest = take_sizes(self.interface, args)
        if not sizes:
            return self, args
        key = tuple(checked(self.name, self.interface, sizes).items())
        if key not in self._sized:
            self._sized[key] = self.specialize(sizes)
        return self._sized[key], rest

    def _module(self, group_size: Size, cut: Cut) -> Module:
        if (group_size, cut) not in self._modules:
            self._modules[group_size, cut] = self._source.build(self._constants, group_size, cut)
        return self._modules[group_size, cut]

    def _prepare(self, device_name: str, group_size: Size, cut: Cut, fast_math: bool) -> tuple[Executable, Binder]:
        device = open_device(device_name)
        with Naming(self._label), collector_paused():
            if self.stage in rays.STAGES:
                raise UnsupportedError(f"{self.name} is a ray tracing shader; run it in a pipeline, on vulkan")
            if self.stage != "compute":
                raise UnsupportedError(f"{self.name} is a {self.stage} shader; draw it, or launch its as_compute()")
            module = self._module(group_size, cut)
            if not isinstance(device, RayTracer):
                rays.refuse_rays(module, f"the {device_name} device")
            require_all(self.name, module.interface)
            prepared = device.prepare(module, fast_math), Binder(module.interface, module.written, device_name)
        self._prepared[device_name, group_size, cut, fast_math] = prepared
        return prepared

    def _by_name(self, options: Mapping[Any, T]) -> dict[str, T]:
        named: dict[str, T] = {}
        for key, value in options.items():
            places = [place for place in places_of(self.interface, key) if not place.element]
            if not places:
                raise unknown_key(self.interface, key)
            named |= {place.resource.name: value for place in places}
        return named


@lru_cache(maxsize=16)
def _unpickled(source: Source, label: str, constants: bytes) -> Program:
    """A worker is sent the same program with each task, and should compile it once."""
    return Program(source, label, pickle.loads(constants))


def has_compiled_code(program: Program) -> bool:
    return bool(program._prepared or program._sized)


def stage_module(program: Program, dual_source: bool = False) -> Module:
    """The code of a graphics stage."""
    with Naming(program._label):
        module = program._module(choose_group_size(program.interface, None), UNCUT)
        return with_dual_source(module) if dual_source else module


def _neighbours(earlier: object, later: object) -> tuple[Program, Program]:
    if not isinstance(earlier, Program) or not isinstance(later, Program):
        raise LaunchError("feeds takes the Program of the next graphics stage, and fed_by that of the one before")
    if later.stage not in (followers := FOLLOWERS.get(earlier.stage, ())):
        advice = f"it feeds {listing(followers)} shaders" if followers else "it feeds no stage"
        raise LaunchError(f"a {earlier.stage} shader cannot come straight before a {later.stage} shader; {advice}")
    return earlier, later


def _several(names: Iterable[str]) -> list[str]:
    """Take a lone string as one name, not as its letters."""
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [str(names)]


def _finding_kinds(ignore: Collection[str]) -> list[str]:
    kinds = _several(ignore)
    for kind in kinds:
        if kind not in FINDING_KINDS:
            raise LaunchError(f"there is no kind of finding {kind!r} to ignore; {suggest(str(kind), FINDING_KINDS)}")
    return kinds
