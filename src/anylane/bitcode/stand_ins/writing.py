"""Builds LLVM functions that no file has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from anylane.bitcode.attributes import Attributes
from anylane.bitcode.types import I1, VOID, FloatType, FunctionType, IntType, PointerType, Type
from anylane.bitcode.values import (
    Argument,
    BasicBlock,
    Body,
    ConstantFloat,
    ConstantInt,
    Function,
    Instruction,
    Value,
    Zero,
)

WORD = IntType(32, size=4, alignment=4)
POINTER = PointerType(0, size=8, alignment=8)


def word(number: int) -> ConstantInt:
    return ConstantInt(WORD, number % (1 << WORD.bits))


class FunctionWriter:
    def __init__(self, name: str, signature: FunctionType) -> None:
        self.arguments = [Argument(type, index) for index, type in enumerate(signature.parameters)]
        self._blocks: list[BasicBlock] = []
        self.block = self.new_block()
        body = Body(self.arguments, self._blocks, lambda kind: {})
        self.function = Function(POINTER, signature, "", Attributes, lambda: body)
        self.function.name = name

    def new_block(self) -> BasicBlock:
        self._blocks.append(BasicBlock(len(self._blocks)))
        return self._blocks[-1]

    def append(self, opcode: str, type: Type, *operands: Value, **fields: object) -> Instruction:
        instruction = Instruction(opcode, type, [*operands])
        vars(instruction).update(fields)
        self.block.instructions.append(instruction)
        return instruction

    def load(self, type: Type, pointer: Value) -> Value:
        return self.append("load", type, pointer)

    def store(self, value: Value, pointer: Value) -> None:
        self.append("store", VOID, value, pointer)

    def call(self, callee: Function, arguments: Sequence[Value]) -> Value:
        return self.append("call", callee.signature.result, *arguments, callee=callee)

    def jump(self, target: BasicBlock) -> None:
        self.append("br", VOID, blocks=[target])

    def branch(self, condition: Value, then: BasicBlock, otherwise: BasicBlock) -> None:
        self.append("br", VOID, condition, blocks=[then, otherwise])

    def split_on_equal(self, left: Value, right: Value) -> BasicBlock:
        """Goes on where they are equal, and gives the block where they are not."""
        then, otherwise = self.new_block(), self.new_block()
        self.branch(self.append("icmp", I1, left, right, predicate="eq"), then, otherwise)
        self.block = then
        return otherwise

    def switch(self, selector: Value, default: BasicBlock, cases: Mapping[int, BasicBlock]) -> None:
        self.append("switch", VOID, selector, blocks=[default, *cases.values()], indices=[*cases])

    def return_(self, value: Value) -> None:
        self.append("ret", VOID, *[value] * (value.type != VOID))

    def return_zero(self) -> None:
        match type := self.function.signature.result:
            case IntType():
                self.return_(ConstantInt(type, 0))
            case FloatType():
                self.return_(ConstantFloat(type, 0))
            case _:
                self.return_(Zero(type))
