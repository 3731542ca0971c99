"""Reads a call of a texture function, whose name ends with the texture's form, as in `air.read_depth_2d_array`.

Operands come in one order in every version of AIR, but each version has added some. Their types tell which are there.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from anylane.bitcode import types
from anylane.bitcode.bitstream import damaged
from anylane.bitcode.importer import Pointer
from anylane.frontends.air.library.table import Site
from anylane.ir import (
    F32,
    I1,
    I32,
    NON_UNIFORM,
    Const,
    Kind,
    Produced,
    Resource,
    Role,
    Root,
    Shape,
    Type,
    Value,
    Values,
)
from anylane.ir.interface import FACES

Operands = dict[Role, list[Value]]

ZERO = Const(I32, 0)


class Form(NamedTuple):
    shape: Shape | None
    layered: bool = False
    multisampled: bool = False
    is_depth: bool = False

    @property
    def axes(self) -> int:
        """Of a texel's coordinates."""
        return {Shape.D2: 2, Shape.CUBE: 2, Shape.D3: 3, Shape.D1: 1, None: 1}[self.shape]

    def fits(self, resource: Resource | None) -> bool:
        if resource is None or resource.kind not in (Kind.TEXTURE, Kind.TEXEL_BUFFER):
            return False
        declared = resource.shape, resource.layered, resource.multisampled
        return declared == self[:3] or (self.shape is Shape.CUBE and declared == (Shape.D2, True, False))


_FLAT = {
    "2d": Form(Shape.D2),
    "2d_array": Form(Shape.D2, layered=True),
    "2d_ms": Form(Shape.D2, multisampled=True),
    "2d_ms_array": Form(Shape.D2, layered=True, multisampled=True),
    "cube": Form(Shape.CUBE),
    "cube_array": Form(Shape.CUBE, layered=True),
}
FORMS = {
    "texture_buffer_1d": Form(None),
    "texture_1d": Form(Shape.D1),
    "texture_1d_array": Form(Shape.D1, layered=True),
    "texture_3d": Form(Shape.D3),
    **{f"texture_{name}": form for name, form in _FLAT.items()},
    **{f"depth_{name}": form._replace(is_depth=True) for name, form in _FLAT.items()},
}


class TextureCall:
    """Each method that gives operands takes the next ones."""

    def __init__(self, site: Site, form: Form) -> None:
        self.site, self.b, self.form = site, site.b, form
        self._types = [operand.type for operand in site.call.instruction.operands]
        self._at = 0
        self.texture = self.pointer()

    # Operands

    def next_is(self, kind: type[types.Type], count: int = 1, ahead: int = 0) -> bool:
        """Whether an operand is `count` numbers or pointers of this kind. A boolean is none of them."""
        for type in self._types[self._at + ahead :][:1]:
            is_flag = isinstance(type, types.IntType) and type.bits == 1
            length = type.count if isinstance(type, types.VectorType) else 1
            return isinstance(types.scalar_of(type), kind) and length == count and not is_flag
        return False

    def pointer(self) -> Pointer:
        self._at += 1
        return self.site.call.pointer(self._at - 1)

    def numbers(self, kind: type[types.Type], count: int) -> Values:
        if not self.next_is(kind, count):
            raise self.site.misdeclared()
        self._at += 1
        return self.site.call.values(self._at - 1)

    def floats(self, count: int = 1) -> list[Value]:
        return [self.b.fconvert(each, F32) for each in self.numbers(types.FloatType, count)]

    def integers(self, count: int = 1, signed: bool = False) -> list[Value]:
        return [self.b.resize(each, I32, signed) for each in self.numbers(types.IntType, count)]

    def flag(self) -> bool:
        self._at += 1
        if self.site.call.value(self._at - 1).type is not I1:
            raise self.site.misdeclared()
        return bool(self.site.call.integer(self._at - 1))

    def skip_depth_format(self) -> None:
        if self.form.is_depth and self.next_is(types.IntType):
            self.integers()

    def texel_place(self) -> Operands:
        """A cube's faces count as its layers."""
        b, form = self.b, self.form
        at, face = self.integers(form.axes), self.integers() if form.shape is Shape.CUBE else []
        layer = self.integers() if form.layered else []
        if face:
            planes = [b.add(b.mul(b.umin(each, I32.mask // 8), FACES), *face) for each in layer] or face
            layer = [b.select(b.ult(*face, FACES), *planes, -1)]
        if form.axes > 1 and self.next_is(types.IntType, form.axes):
            at = list(map(b.add, at, self.integers(form.axes, signed=True)))
        return {Role.COORDINATE: at, Role.LAYER: layer}

    def level_or_sample(self) -> Operands:
        if self.form.multisampled:
            return {Role.SAMPLE: self.integers()}
        return {Role.LEVEL: self.integers()} if self.form.shape and self.next_is(types.IntType) else {}

    def offsets(self) -> Operands:
        """A cube has none."""
        if self.form.shape is Shape.CUBE or not self.next_is(types.IntType, self.form.axes, ahead=1):
            return {}
        applies, offsets = self.flag(), self.integers(self.form.axes, signed=True)
        return {Role.OFFSET: offsets} if applies and any(each != ZERO for each in offsets) else {}

    # Resources

    def on_texture(self, use: Callable[[Value, Resource], Produced], results: tuple[Type, ...] = ()) -> Values:
        """Calls `use` with the handle of each texture that the call may have. A null one gives zeros."""

        def on(root: Root) -> Produced:
            if self.form.fits(root.resource):
                assert root.resource
                return use(self.handle(self.texture, root), root.resource)
            if len(self.texture.targets) == 1:
                raise damaged(f"{self.site.call.name!r} is given {root.name!r}, which has another type")
            return [Const(type, 0) for type in results]

        return self.site.importer.references.dispatch(self.texture, on, results)

    def handle(self, pointer: Pointer, root: Root) -> Value:
        """The offset of a pointer into an array of resources is the element's index, unless its tag has that."""
        if not (root.resource and root.resource.is_array) or root.resource.tag:
            return self.site.importer.references.handle(pointer, root)
        index = pointer.offset.position(self.b, 1, 0, I32)
        with self.b.flagged(0 if isinstance(index, Const) else NON_UNIFORM):
            return self.b.element(root, index)

    # Texels, which are 32 bits wide in the IR

    @property
    def channel_types(self) -> tuple[Type, ...]:
        return (F32 if self.site.result_type.is_float else I32,) * 4

    def check_channels(self, resource: Resource, type: Type) -> None:
        assert resource.texel
        if type.is_float != resource.texel.component.startswith("float"):
            raise damaged(f"{self.site.call.name!r} is given {resource.name!r}, which holds {resource.texel.component}")

    def results(self, channels: Values) -> list[Value]:
        """Later versions of AIR add a status, in which zero says that the texels are resident."""
        b, wanted = self.b, self.site.call.result_types
        count = 4 if len(wanted) >= 4 else 1
        if len({*wanted[:count]}) != 1:
            raise self.site.misdeclared()
        convert = b.fconvert if wanted[0].is_float else b.resize
        return [*(convert(each, wanted[0]) for each in channels[:count]), *(Const(type, 0) for type in wanted[count:])]
