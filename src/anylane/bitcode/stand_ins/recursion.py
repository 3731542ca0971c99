"""Turns functions that call one another into one loop, so that the code grows with their size and not with the depth.

Their blocks are cut at those calls, and each turn of the loop runs from one cut to the next. A value that outlives its
piece of a block is kept in a variable, which the importer promotes again. One that outlives a call has a stack too.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from itertools import filterfalse

from anylane.bitcode.attributes import Attributes
from anylane.bitcode.stand_ins.writing import POINTER, WORD, FunctionWriter, word
from anylane.bitcode.types import I1, VOID, ArrayType, FunctionType, Type, pointee_of
from anylane.bitcode.values import (
    Argument,
    BasicBlock,
    ConstantExpression,
    ConstantInt,
    Function,
    GlobalVariable,
    Instruction,
    Undef,
    Value,
)
from anylane.bitcode.verify import verify_function
from anylane.ir.overflow import MAX_DEPTH

_ADDRESSING = "getelementptr", "bitcast", "addrspacecast", "phi", "select"

OVERFLOW = Function(POINTER, FunctionType(VOID, [], False), "", Attributes)
"""Is called where a call would be too deep. The outermost call then gives zeros."""


def as_loop(first: Function, group: Mapping[Function, Function]) -> Function:
    """Does what `first` does. `group` has the definition of each function in its cycle."""
    return _Loop(first, group).function


@dataclass(eq=False)
class _Piece:
    """Instructions up to a terminator or a recursive call."""

    block: BasicBlock
    resumes: Instruction | None = None
    """The call that it follows."""
    instructions: list[Instruction] = field(default_factory=list)
    successors: list[_Piece] = field(default_factory=list)
    live: set[Value] = field(default_factory=set)
    """The values from before it that it or a later piece uses."""

    @property
    def defined(self) -> set[Value]:
        return {*self.instructions, *filter(None, [self.resumes])}

    def passed(self) -> Iterator[tuple[Instruction, Value]]:
        """The phis that follow it, and its value for each."""
        for target in dict.fromkeys(self.instructions[-1].blocks):
            for phi in target.instructions:
                if phi.opcode == "phi" and self.block in phi.blocks:
                    yield phi, phi.operands[phi.blocks.index(self.block)]


def _pieces(function: Function, group: Mapping[Function, Function]) -> list[_Piece]:
    pieces, firsts = list[_Piece](), dict[BasicBlock, _Piece]()
    for block in verify_function(function).order:
        pieces.append(firsts.setdefault(block, _Piece(block)))
        for instruction in filterfalse(_marks_lifetime, block.instructions):
            pieces[-1].instructions.append(instruction)
            if instruction.opcode == "call" and instruction.callee in group:
                pieces.append(_Piece(block, instruction))
                pieces[-2].successors.append(pieces[-1])
    for piece in pieces:
        piece.successors += [firsts[block] for block in piece.instructions[-1].blocks]
        used = [operand for each in piece.instructions if each.opcode != "phi" for operand in each.operands]
        piece.live = set(filter(_is_local, [*used, *(value for _, value in piece.passed())])) - piece.defined
    has_grown = True
    while has_grown:
        has_grown = False
        for piece in reversed(pieces):
            later = {value for each in piece.successors for value in each.live} - piece.defined
            has_grown |= not later <= piece.live
            piece.live |= later
    return pieces


def _marks_lifetime(instruction: Instruction) -> bool:
    """Such a hint would only make a variable seem to be needed for longer."""
    return instruction.opcode == "call" and instruction.callee.name.startswith("llvm.lifetime.")


def _outlives_calls(variable: Instruction, pieces: list[_Piece]) -> bool:
    """Whether an alloca's contents may be needed during or after a recursive call. If not, all calls can share it."""
    instructions = [each for piece in pieces for each in piece.instructions]
    pointers, pending = {variable}, [variable]
    while pending:
        pointer = pending.pop()
        for user in (each for each in instructions if pointer in each.operands and each not in pointers):
            if user.opcode in _ADDRESSING:
                pointers.add(user)
                pending.append(user)
            elif not _only_accesses(user, pointer):
                return True
    return any(not piece.live.isdisjoint(pointers) for piece in pieces if piece.resumes)


def _only_accesses(user: Instruction, pointer: Value) -> bool:
    if user.opcode == "call":
        return user.callee.name.startswith("llvm.mem")
    return user.opcode in ("load", "icmp") or (user.opcode == "store" and user.operands[0] is not pointer)


def _is_local(value: Value) -> bool:
    return isinstance(value, Argument | Instruction) and not isinstance(value, ConstantExpression)


def _array(element: Type, count: int) -> ArrayType:
    return ArrayType(element, count, size=element.size * count, alignment=element.alignment)


class _Loop(FunctionWriter):
    def __init__(self, first: Function, group: Mapping[Function, Function]) -> None:
        super().__init__(first.name, first.signature)
        self._first, self._group, self._start = first, group, self.block
        pieces = self._pieces = {each: _pieces(group[each], group) for each in dict.fromkeys([first, *group])}
        every = [piece for each in pieces.values() for piece in each]
        self._blocks_of = {piece: self.new_block() for piece in every}
        self._entries = {each: pieces[each][0] for each in pieces}
        # In this order the importer meets a push before its pop, and so knows what a pointer on a stack may be into.
        turns = [*(piece for piece in every if piece.resumes), *self._entries.values()]
        self._numbers = {piece: number for number, piece in enumerate(turns)}
        self._kept = {value for piece in every for value in piece.live}
        self._variables: dict[object, Value] = {}
        self._stacks: dict[object, Value] = {}
        self._values: dict[Value, Value] = {}

        self._header = self.new_block()
        self._set("depth", word(0))
        self._enter(first, [*self.arguments])
        self.block = self._header
        default, *_ = cases = [self._blocks_of[piece] for piece in turns]
        self.switch(self._get("next", WORD), default, dict(enumerate(cases)))
        for function in pieces:
            for piece in pieces[function]:
                self._piece(function, piece)

    # Variables and stacks

    def _variable(self, key: object, type: Type) -> Value:
        if key not in self._variables:
            variable = self._variables[key] = Instruction("alloca", POINTER, [word(1)])
            variable.element_type = type
            self._start.instructions.insert(0, variable)
        return self._variables[key]

    def _get(self, key: object, type: Type) -> Value:
        return Undef(VOID) if type == VOID else self.load(type, self._variable(key, type))

    def _set(self, key: object, value: Value) -> None:
        self.store(value, self._variable(key, value.type))

    def _top(self, key: object, type: Type, pointer: Type = POINTER) -> Value:
        """This call's place on a stack. A global is shared by all the places where the loop is inlined."""
        if key not in self._stacks:
            stack = _array(type, MAX_DEPTH)
            self._stacks[key] = GlobalVariable(pointer, stack, 0, False, "", Undef(stack))
            self._stacks[key].name = getattr(key, "name", "") or "stack"
        return self.append("getelementptr", pointer, self._stacks[key], self._get("depth", WORD), element_type=type)

    def _value(self, value: Value) -> Value:
        if _is_local(value) and value not in self._values:
            self._values[value] = self._get(value, value.type)
        return self._values.get(value, value)

    def _define(self, original: Value, value: Value) -> None:
        self._values[original] = value
        if original in self._kept:
            self._set(original, value)

    def _saved(self, piece: _Piece) -> list[Value]:
        """In a fixed order."""
        function = next(each for each in self._group.values() if piece.block in each.body.blocks)
        instructions = (each for block in function.body.blocks for each in block.instructions)
        return [value for value in (*function.body.arguments, *instructions) if value in piece.live]

    # Code

    def _piece(self, function: Function, piece: _Piece) -> None:
        self.block, self._values = self._blocks_of[piece], {}
        if call := piece.resumes:
            for value in self._saved(piece):
                self._define(value, self.load(value.type, self._top(value, value.type)))
            self._define(call, self._get(call.callee, call.type))
        *body, last = piece.instructions
        for instruction in body:
            self._define(instruction, self._instruction(function, instruction))
        if last.opcode == "call":
            self._call(last, piece.successors[0])
        elif last.opcode == "ret":
            self._return(function, last)
        else:
            for phi, value in piece.passed():
                self._set((phi, "passed"), self._value(value))
            self._copy(last).blocks = [self._blocks_of[each] for each in piece.successors]

    def _instruction(self, function: Function, instruction: Instruction) -> Value:
        if instruction.opcode == "phi":
            return self._get((instruction, "passed"), instruction.type)
        if instruction.opcode == "alloca" and isinstance(count := instruction.operands[0], ConstantInt):
            key, type = (instruction, "memory"), _array(instruction.element_type, count.value)
            if _outlives_calls(instruction, self._pieces[function]):
                return self._top(key, type, instruction.type)
            return self.append("addrspacecast", instruction.type, self._variable(key, type))
        return self._copy(instruction)

    def _copy(self, instruction: Instruction) -> Instruction:
        copied = copy(instruction)
        copied.operands = list(map(self._value, instruction.operands))
        self.block.instructions.append(copied)
        return copied

    def _call(self, call: Instruction, rest: _Piece) -> None:
        arguments, depth = list(map(self._value, call.operands)), self._get("depth", WORD)
        has_room = self.split_on_equal(depth, word(MAX_DEPTH - 1))
        self.call(OVERFLOW, [])
        self.return_zero()
        self.block = has_room
        for value in self._saved(rest):
            self.store(self._value(value), self._top(value, value.type))
        self.store(word(self._numbers[rest]), self._top("resume", WORD))
        self._set("depth", self.append("add", WORD, depth, word(1)))
        self._enter(call.callee, arguments, rest)

    def _enter(self, callee: Function, arguments: list[Value], rest: _Piece | None = None) -> None:
        definition = self._group[callee]
        for parameter, argument in zip(definition.body.arguments, arguments, strict=False):
            if parameter.index in (by_value := definition.attributes.by_value):
                type = by_value[parameter.index] or pointee_of(parameter.type)
                contents, argument = self.load(type, argument), self._top((parameter, "memory"), type, parameter.type)
                self.store(contents, argument)
            self._set(parameter, argument)
        self._set("next", word(self._numbers[self._entries[callee]]))
        if rest:  # An edge that is never taken, but that orders the blocks.
            self.branch(ConstantInt(I1, 1), self._header, self._blocks_of[rest])
        else:
            self.jump(self._header)

    def _return(self, function: Function, instruction: Instruction) -> None:
        result, depth = self._value(*instruction.operands or [Undef(VOID)]), self._get("depth", WORD)
        if function is self._first:
            has_caller = self.split_on_equal(depth, word(0))
            self.return_(result)
            self.block = has_caller
        if instruction.operands:
            self._set(function, result)
        self._set("depth", self.append("sub", WORD, depth, word(1)))
        self._set("next", self.load(WORD, self._top("resume", WORD)))
        self.jump(self._header)
