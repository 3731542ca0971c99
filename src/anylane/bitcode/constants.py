"""Decodes a block of constants."""

from __future__ import annotations

from enum import IntEnum

from anylane.bitcode.bitstream import Record, damaged, signed, text
from anylane.bitcode.opcodes import CASTS, COMPARISONS, binary_opcode
from anylane.bitcode.types import ArrayType, FloatType, IntType, StructType, Type, VectorType, member_of, pointee_of
from anylane.bitcode.values import (
    Aggregate,
    ConstantData,
    ConstantExpression,
    ConstantFloat,
    ConstantInt,
    InlineAssembly,
    Undef,
    Value,
    Zero,
)

_MAX_INTEGER_BITS = 1 << 16


class _Code(IntEnum):
    SET_TYPE = 1
    NULL = 2
    UNDEF = 3
    INTEGER = 4
    WIDE_INTEGER = 5
    FLOAT = 6
    AGGREGATE = 7
    STRING = 8
    C_STRING = 9
    BINARY = 10
    CAST = 11
    OLD_GEP = 12
    SELECT = 13
    EXTRACT_ELEMENT = 14
    INSERT_ELEMENT = 15
    SHUFFLE_VECTOR = 16
    COMPARE = 17
    OLD_INBOUNDS_GEP = 20
    DATA = 22
    FLAGGED_GEP = 24
    UNARY = 25
    POISON = 26
    GEP = 32


_ASSEMBLY_STARTS = {18: 1, 23: 1, 28: 1, 30: 2}
"""The codes that inline assembly has had, and how many fields come before its text in each."""


def read_constants(records: list[Record], types: list[Type], values: list[Value]) -> None:
    """Appends the block's constants to `values`."""
    type: Type = IntType(32, size=4, alignment=4)
    unlinked: list[tuple[Aggregate | ConstantExpression, list[int]]] = []  # a constant may name a later one
    for code, operands in records:
        if code == _Code.SET_TYPE:
            type = types[operands[0]]
        elif (plain := _plain(code, operands, type)) is not None:
            values.append(plain)
        else:
            constant, parts = (
                (Aggregate(type, []), operands) if code == _Code.AGGREGATE else _expression(code, operands, type, types)
            )
            unlinked.append((constant, parts))
            values.append(constant)
    for constant, parts in unlinked:
        if isinstance(constant, ConstantExpression):
            constant.operands = [values[part] for part in parts]
        else:
            constant.elements = [values[part] for part in parts]
            _check_aggregate(constant)


def _plain(code: int, operands: list[int], type: Type) -> Value | None:
    match code:
        case _Code.INTEGER:
            return _number(type, signed(operands[0]))
        case _Code.NULL:
            return _number(type, 0) if isinstance(type, IntType | FloatType) else Zero(type)
        case _Code.FLOAT:
            return _number(type, operands[0])
        case _Code.UNDEF | _Code.POISON:
            return Undef(type)
        case _Code.WIDE_INTEGER:
            words = b"".join((signed(word) % (1 << 64)).to_bytes(8, "little") for word in operands)
            return _number(type, int.from_bytes(words, "little"))
        case _Code.DATA | _Code.STRING:
            return _data(type, operands)
        case _Code.C_STRING:
            return _data(type, [*operands, 0])
    if start := _ASSEMBLY_STARTS.get(code):
        end = start + 1 + operands[start]
        return InlineAssembly(type, text(operands[start + 1 : end]), text(operands[end + 1 :]))
    return None


def _number(type: Type, bits: int) -> Value:
    if isinstance(type, IntType) and type.bits <= _MAX_INTEGER_BITS:
        return ConstantInt(type, bits & (1 << type.bits) - 1)
    if isinstance(type, FloatType):
        return ConstantFloat(type, bits & (1 << type.bits) - 1)
    raise damaged(f"a number has the type {type}")


def _data(type: Type, elements: list[int]) -> ConstantData:
    if (
        not isinstance(type, ArrayType | VectorType)
        or not isinstance(type.element, IntType | FloatType)
        or type.count != len(elements)
        or max(elements, default=0) >> type.element.bits
    ):
        raise damaged(f"a constant does not fit its type {type}")
    return ConstantData(type, elements)


def _check_aggregate(constant: Aggregate) -> None:
    """As types nest to a limited depth, this also rules out an aggregate that holds itself."""
    type = constant.type
    count = len(type.members) if isinstance(type, StructType) else getattr(type, "count", None)
    if count != len(constant.elements) or any(e.type != member_of(type, i) for i, e in enumerate(constant.elements)):
        raise damaged(f"a constant does not fit its type {type}")


def _expression(code: int, operands: list[int], type: Type, types: list[Type]) -> tuple[ConstantExpression, list[int]]:
    """The expression, and the numbers of its operands."""
    match code:
        case _Code.CAST:
            return ConstantExpression(CASTS[operands[0]], type, []), [operands[2]]
        case _Code.OLD_GEP | _Code.OLD_INBOUNDS_GEP | _Code.FLAGGED_GEP | _Code.GEP:
            address = ConstantExpression("getelementptr", type, [])
            first_typed = 2 if code in (_Code.FLAGGED_GEP, _Code.GEP) else len(operands) % 2
            address.element_type = types[operands[0]] if first_typed else pointee_of(types[operands[0]])
            return address, [operands[first_typed + 1], *operands[first_typed + 3 :: 2]]
        case _Code.BINARY:
            return ConstantExpression(binary_opcode(operands[0], type), type, []), [operands[1], operands[2]]
        case _Code.UNARY:
            return ConstantExpression("fneg", type, []), [operands[1]]
        case _Code.COMPARE:
            _, left, right, predicate = operands
            comparison = ConstantExpression(COMPARISONS[predicate][0], type, [])
            comparison.predicate = COMPARISONS[predicate][1]
            return comparison, [left, right]
        case _Code.SELECT:
            return ConstantExpression("select", type, []), [operands[0], operands[1], operands[2]]
        case _Code.EXTRACT_ELEMENT:
            return ConstantExpression("extractelement", type, []), [operands[1], operands[3]]
        case _Code.INSERT_ELEMENT:
            return ConstantExpression("insertelement", type, []), [operands[0], operands[1], operands[3]]
        case _Code.SHUFFLE_VECTOR:
            return ConstantExpression("shufflevector", type, []), [operands[0], operands[1], operands[2]]
    raise damaged(f"a constant has the unknown code {code}")
