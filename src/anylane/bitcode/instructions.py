"""Decodes the record of one instruction.

An operand is a distance back from the value being defined. One that lies ahead comes with its type, unless that
follows from the instruction. The `OLD` records are LLVM's before 3.7, which Apple still writes for older systems: they
leave out each type that a pointer's pointee gives.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from anylane.bitcode.attributes import Attributes
from anylane.bitcode.bitstream import damaged, signed
from anylane.bitcode.opcodes import ATOMICS, CASTS, COMPARISONS, binary_opcode
from anylane.bitcode.types import (
    I1,
    METADATA,
    VOID,
    ArrayType,
    DataLayout,
    FunctionType,
    PointerType,
    StructType,
    Type,
    VectorType,
    member_of,
    pointee_of,
    scalar_of,
)
from anylane.bitcode.values import (
    BasicBlock,
    ConstantExpression,
    ConstantInt,
    Function,
    InlineAssembly,
    Instruction,
    ThroughPointer,
    Value,
)


class Code(IntEnum):
    DECLARE_BLOCKS = 1
    BINARY = 2
    CAST = 3
    OLD_GEP = 4
    EXTRACT_ELEMENT = 6
    INSERT_ELEMENT = 7
    SHUFFLE_VECTOR = 8
    RETURN = 10
    BRANCH = 11
    SWITCH = 12
    UNREACHABLE = 15
    PHI = 16
    ALLOCA = 19
    LOAD = 20
    OLD_STORE = 24
    EXTRACT_VALUE = 26
    INSERT_VALUE = 27
    COMPARE = 28
    SELECT = 29
    OLD_INBOUNDS_GEP = 30
    SAME_LOCATION = 33
    CALL = 34
    LOCATION = 35
    FENCE = 36
    OLD_COMPARE_EXCHANGE = 37
    OLD_ATOMIC_UPDATE = 38
    ATOMIC_LOAD = 41
    OLD_ATOMIC_STORE = 42
    GEP = 43
    STORE = 44
    ATOMIC_STORE = 45
    COMPARE_EXCHANGE = 46
    OPERAND_BUNDLE = 55
    UNARY = 56
    FREEZE = 58
    ATOMIC_UPDATE = 59
    DEBUG_VALUE = 61
    DEBUG_DECLARE = 62
    DEBUG_ASSIGN = 63
    DEBUG_SIMPLE_VALUE = 64
    DEBUG_LABEL = 65


_CALL_HAS_TYPE, _CALL_HAS_FLAGS = 1 << 15, 1 << 17
_ALLOCA_HAS_TYPE = 1 << 6
_WORD = 0xFFFF_FFFF


@dataclass(eq=False)
class Numbered(Value):
    """Stands for a value that is defined later, or for metadata."""

    type: Type
    number: int


def _declaration(called: Value, signature: Type) -> Function:
    """A callee for a call of something that is not a function."""
    if not isinstance(signature, FunctionType) or not isinstance(called.type, PointerType):
        raise damaged(f"{called.type} is called")
    if not isinstance(called, InlineAssembly):
        with_pointer = FunctionType(signature.result, [called.type, *signature.parameters], signature.variadic)
        return ThroughPointer(called.type, with_pointer, "", Attributes)
    # Empty assembly only hides things from the optimiser. It may hand one value through.
    function, is_empty = Function(called.type, signature, "", Attributes), not called.code.strip()
    if is_empty and signature.result is VOID:
        function.name = "llvm.donothing"
    elif is_empty and signature.parameters == [signature.result] and "0" in called.constraints.split(","):
        function.name = "llvm.arithmetic.fence"
    else:
        function.name = "inline assembly"
    return function


class InstructionReader:
    """Each method for an instruction gets its record reversed, and pops the fields off in their order."""

    def __init__(self, types: list[Type], layout: DataLayout, values: list[Value], blocks: list[BasicBlock]) -> None:
        self._types, self._layout, self._values, self._blocks = types, layout, values, blocks

    # Operands

    def value(self, fields: list[int], type: Type = VOID) -> Value:
        """An operand whose type is not written."""
        distance = fields.pop()
        if 0 < distance <= len(self._values) and type is not METADATA:
            return self._values[-distance]
        return Numbered(type, len(self._values) - distance & _WORD)

    def _typed(self, fields: list[int]) -> Value:
        distance = fields.pop()
        if 0 < distance <= len(self._values):
            return self._values[-distance]
        return Numbered(self._types[fields.pop()], len(self._values) - distance & _WORD)

    # Instructions

    def _binary(self, fields: list[int]) -> Instruction:
        left, right = self._typed(fields), self.value(fields)
        result = Instruction(binary_opcode(fields.pop(), left.type), left.type, [left, right])
        if fields and result.opcode.startswith("f"):
            result.fast_math = fields.pop()
        return result

    def _unary(self, fields: list[int]) -> Instruction:
        operand = self._typed(fields)
        return Instruction("fneg", operand.type, [operand])

    def _freeze(self, fields: list[int]) -> Instruction:
        operand = self._typed(fields)
        return Instruction("freeze", operand.type, [operand])

    def _cast(self, fields: list[int]) -> Instruction:
        operand, type = self._typed(fields), self._types[fields.pop()]
        return Instruction(CASTS[fields.pop()], type, [operand])

    def _compare(self, fields: list[int]) -> Instruction:
        left, right = self._typed(fields), self.value(fields)
        opcode, predicate = COMPARISONS[fields.pop()]
        result = Instruction(opcode, self._shaped_like(left.type, I1), [left, right])
        result.predicate = predicate
        if fields and opcode == "fcmp":
            result.fast_math = fields.pop()
        return result

    def _select(self, fields: list[int]) -> Instruction:
        if_true, if_false, condition = self._typed(fields), self.value(fields), self._typed(fields)
        return Instruction("select", if_true.type, [condition, if_true, if_false])

    def _extract_element(self, fields: list[int]) -> Instruction:
        vector, index = self._typed(fields), self._typed(fields)
        return Instruction("extractelement", scalar_of(vector.type), [vector, index])

    def _insert_element(self, fields: list[int]) -> Instruction:
        vector, element, index = self._typed(fields), self.value(fields), self._typed(fields)
        return Instruction("insertelement", vector.type, [vector, element, index])

    def _shuffle_vector(self, fields: list[int]) -> Instruction:
        left, right, mask = self._typed(fields), self.value(fields), self.value(fields)
        return Instruction("shufflevector", self._shaped_like(mask.type, scalar_of(left.type)), [left, right, mask])

    def _extract_value(self, fields: list[int]) -> Instruction:
        aggregate = self._typed(fields)
        result = Instruction("extractvalue", aggregate.type, [aggregate])
        result.indices = fields[::-1]
        for index in result.indices:
            result.type = member_of(result.type, index)
        return result

    def _insert_value(self, fields: list[int]) -> Instruction:
        aggregate, member = self._typed(fields), self._typed(fields)
        result = Instruction("insertvalue", aggregate.type, [aggregate, member])
        result.indices = fields[::-1]
        return result

    def _alloca(self, fields: list[int]) -> Instruction:
        type, _, count, flags = self._types[fields.pop()], fields.pop(), self._values[fields.pop()], fields.pop()
        type = type if flags & _ALLOCA_HAS_TYPE else pointee_of(type)
        result = Instruction("alloca", self._layout.pointer(fields.pop() if fields else 0, type), [count])
        result.element_type = type
        return result

    def _gep(self, fields: list[int]) -> Instruction:
        fields.pop()  # its flags
        return self._address(self._types[fields.pop()], self._typed(fields), fields)

    def _old_gep(self, fields: list[int]) -> Instruction:
        base = self._typed(fields)
        return self._address(pointee_of(base.type), base, fields)

    def _address(self, stepped: Type, base: Value, fields: list[int]) -> Instruction:
        result = Instruction("getelementptr", base.type, [base])
        result.element_type = stepped
        while fields:
            result.operands.append(self._typed(fields))
        if isinstance(base.type, PointerType) and base.type.pointee is not None:
            result.type = self._layout.pointer(base.type.address_space, _reached(stepped, result.operands[2:]))
        for index in result.operands[1:]:
            if isinstance(index.type, VectorType):
                result.type = self._shaped_like(index.type, scalar_of(result.type))
        return result

    def _load(self, fields: list[int]) -> Instruction:
        pointer = self._typed(fields)
        has_type = len(fields) % 2  # what follows the type comes in pairs
        type = self._types[fields.pop()] if has_type else pointee_of(pointer.type)
        return _access(Instruction("load", type, [pointer]), fields)

    def _store(self, fields: list[int]) -> Instruction:
        pointer, value = self._typed(fields), self._typed(fields)
        return _access(Instruction("store", VOID, [value, pointer]), fields)

    def _old_store(self, fields: list[int]) -> Instruction:
        pointer, value = self._typed(fields), self.value(fields)
        return _access(Instruction("store", VOID, [value, pointer]), fields)

    def _atomic_update(self, fields: list[int]) -> Instruction:
        pointer, value = self._typed(fields), self._typed(fields)
        return _atomic_update(pointer, value, fields.pop())

    def _old_atomic_update(self, fields: list[int]) -> Instruction:
        pointer = self._typed(fields)
        return _atomic_update(pointer, self.value(fields, pointee_of(pointer.type)), fields.pop())

    def _compare_exchange(self, fields: list[int]) -> Instruction:
        return self._exchange(self._typed(fields), self._typed(fields), self.value(fields))

    def _old_compare_exchange(self, fields: list[int]) -> Instruction:
        pointer = self._typed(fields)
        return self._exchange(pointer, self.value(fields, pointee_of(pointer.type)), self.value(fields))

    def _exchange(self, pointer: Value, expected: Value, replacement: Value) -> Instruction:
        for type in self._types:
            if isinstance(type, StructType) and not type.name and type.members == [expected.type, I1]:
                return Instruction("cmpxchg", type, [pointer, expected, replacement])
        raise damaged("the type of a cmpxchg is not listed")

    def _fence(self, fields: list[int]) -> Instruction:
        return Instruction("fence", VOID, [])

    def _call(self, fields: list[int]) -> Instruction:
        _, convention = fields.pop(), fields.pop()
        fast_math = fields.pop() if convention & _CALL_HAS_FLAGS else 0
        signature = self._types[fields.pop()] if convention & _CALL_HAS_TYPE else None
        callee, arguments = self._typed(fields), []
        if isinstance(callee, ConstantExpression) and callee.opcode == "bitcast":
            callee = callee.operands[0]
        if not isinstance(callee, Function):
            arguments = [] if isinstance(callee, InlineAssembly) else [callee]
            callee = _declaration(callee, signature or pointee_of(callee.type))
        arguments += [self.value(fields, type) for type in callee.signature.parameters[len(arguments) :]]
        while fields:
            arguments.append(self._typed(fields))
        result = Instruction("call", callee.signature.result, arguments)
        result.callee, result.fast_math = callee, fast_math
        return result

    def _phi(self, fields: list[int]) -> Instruction:
        type = self._types[fields.pop()]
        fields.reverse()
        sources = [self._blocks[index] for index in fields[1::2]]
        numbers = [len(self._values) - signed(distance) & _WORD for distance in fields[: 2 * len(sources) : 2]]
        result = Instruction("phi", type, [Numbered(type, number) for number in numbers])
        result.blocks = sources
        return result

    def _return(self, fields: list[int]) -> Instruction:
        return Instruction("ret", VOID, [self._typed(fields)] if fields else [])

    def _branch(self, fields: list[int]) -> Instruction:
        result = Instruction("br", VOID, [])
        result.blocks = [self._blocks[fields.pop()]]
        if fields:
            result.blocks.append(self._blocks[fields.pop()])
            result.operands.append(self.value(fields))
        return result

    def _switch(self, fields: list[int]) -> Instruction:
        fields.pop()  # the selector's type
        result = Instruction("switch", VOID, [self.value(fields)])
        result.blocks, result.indices = [self._blocks[fields.pop()]], []
        while fields:
            case = self._values[fields.pop()]
            if not isinstance(case, ConstantInt):
                raise damaged("a case of a switch is not an integer")
            result.indices.append(case.value)
            result.blocks.append(self._blocks[fields.pop()])
        return result

    def _unreachable(self, fields: list[int]) -> Instruction:
        return Instruction("unreachable", VOID, [])

    def _shaped_like(self, shape: Type, element: Type) -> Type:
        return self._layout.vector(element, shape.count) if isinstance(shape, VectorType) else element


def _reached(type: Type, indices: list[Value]) -> Type:
    for index in indices:
        if isinstance(type, ArrayType | VectorType):
            type = type.element
        else:
            type = member_of(type, index.value if isinstance(index, ConstantInt) else 0)
    return type


def _access(instruction: Instruction, fields: list[int]) -> Instruction:
    """The fields of a load or a store end with its alignment, volatility, and if it is atomic its ordering."""
    instruction.alignment = 1 << (fields.pop() & 31) >> 1
    instruction.atomic = len(fields) > 1
    return instruction


def _atomic_update(pointer: Value, value: Value, operation: int) -> Instruction:
    result = Instruction("atomicrmw", value.type, [pointer, value])
    result.predicate = ATOMICS[operation]
    return result


READERS: dict[int, Callable[[InstructionReader, list[int]], Instruction]] = {
    Code.BINARY: InstructionReader._binary,
    Code.UNARY: InstructionReader._unary,
    Code.FREEZE: InstructionReader._freeze,
    Code.CAST: InstructionReader._cast,
    Code.COMPARE: InstructionReader._compare,
    Code.SELECT: InstructionReader._select,
    Code.EXTRACT_ELEMENT: InstructionReader._extract_element,
    Code.INSERT_ELEMENT: InstructionReader._insert_element,
    Code.SHUFFLE_VECTOR: InstructionReader._shuffle_vector,
    Code.EXTRACT_VALUE: InstructionReader._extract_value,
    Code.INSERT_VALUE: InstructionReader._insert_value,
    Code.ALLOCA: InstructionReader._alloca,
    Code.GEP: InstructionReader._gep,
    Code.LOAD: InstructionReader._load,
    Code.ATOMIC_LOAD: InstructionReader._load,
    Code.STORE: InstructionReader._store,
    Code.ATOMIC_STORE: InstructionReader._store,
    Code.ATOMIC_UPDATE: InstructionReader._atomic_update,
    Code.OLD_ATOMIC_UPDATE: InstructionReader._old_atomic_update,
    Code.COMPARE_EXCHANGE: InstructionReader._compare_exchange,
    Code.OLD_COMPARE_EXCHANGE: InstructionReader._old_compare_exchange,
    Code.OLD_GEP: InstructionReader._old_gep,
    Code.OLD_INBOUNDS_GEP: InstructionReader._old_gep,
    Code.OLD_STORE: InstructionReader._old_store,
    Code.OLD_ATOMIC_STORE: InstructionReader._old_store,
    Code.FENCE: InstructionReader._fence,
    Code.CALL: InstructionReader._call,
    Code.PHI: InstructionReader._phi,
    Code.RETURN: InstructionReader._return,
    Code.BRANCH: InstructionReader._branch,
    Code.SWITCH: InstructionReader._switch,
    Code.UNREACHABLE: InstructionReader._unreachable,
}
