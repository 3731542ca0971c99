"""Tables of visible functions. Each entry is a word: 0 for none, or a function's place among them all, from 1."""

from __future__ import annotations

from collections.abc import Sequence

from anylane.bitcode import values as llvm
from anylane.bitcode.importer import Call, Importer, Pointer, Scalar
from anylane.bitcode.importer.offsets import Offset
from anylane.bitcode.importer.scalars import Piece
from anylane.frontends.air.library.table import Site, Table
from anylane.ir import I32, Const, Root, Value, ops

TABLE = Table()
LOOK_UP = "get_function_pointer_visible_function_table"


def look_up(importer: Importer, call: Call, functions: Sequence[llvm.Function]) -> Sequence[Scalar]:
    b, references, table = importer.b, importer.references, call.pointer(0)
    place = table.offset.plus(b, Offset.unsigned(b.resize(call.value(1), I32), I32.size))
    number = references.value(*importer.memory.read(table.at(place), [Piece(0, I32)], I32.size))
    tag: Value = Const(I32, 0)
    for own, function in enumerate(functions, 1):
        tag = b.select(b.eq(number, own), references.tag_of(function), tag)
    return [Pointer((*functions, None), tag=tag)]


def _size(site: Site, table: Pointer) -> Value:
    references = site.importer.references

    def length(root: Root) -> Value:
        return site.b.apply(ops.LENGTH, references.handle(table, root), attr=I32.size)

    return references.dispatch(table, length, (I32,))[0]


TABLE.add("get_size_visible_function_table", "P", _size)
TABLE.add("is_null_visible_function_table", "P", lambda site, table: site.b.eq(_size(site, table), 0))
