"""Function constants. Each is a global without a value, which static initialisers read to compute other globals."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from math import prod

import numpy as np

from anylane.bitcode import values as llvm
from anylane.bitcode.bitstream import damaged
from anylane.bitcode.module import Module
from anylane.bitcode.types import FloatType, IntType, VectorType, scalar_of
from anylane.frontends.air.interface.members import numeric_member
from anylane.ir import Constant


def read_constants(module: Module) -> dict[llvm.GlobalVariable, Constant]:
    """The last operand is false for a constant of which the code asks whether it is defined."""
    constants: dict[llvm.GlobalVariable, Constant] = {}
    for node in module.named_metadata("air.function_constants"):
        member = numeric_member(node.string(2), node.string(1))
        if member is None or member.dtype is None:
            raise damaged(f"function constant {node.string(2)!r} has the unknown type {node.string(1)!r}")
        is_taken = any(other.name == member.name for other in constants.values())
        constants[node.get(0, llvm.GlobalVariable)] = Constant(
            f"{member.name}_{node.integer(3)}" if is_taken else member.name,
            node.integer(3),
            dtype=member.dtype,
            shape=member.shape,
            required=len(node) > 4 and bool(node.integer(4)),
            value=np.zeros(member.shape, member.dtype).tolist(),
        )
    return dict(sorted(constants.items(), key=lambda item: item[1].index or 0))


def fixed(constant: Constant, given: Mapping[int | str, object]) -> Constant:
    """One that is required and not given has no value, and is left to the host."""
    if constant.name in given:
        return replace(constant, value=given[constant.name], given=True)
    return replace(constant, value=None) if constant.required else constant


def check_type(variable: llvm.GlobalVariable, constant: Constant) -> None:
    type, size = variable.value_type, np.dtype(constant.dtype).itemsize
    count, scalar = type.count if isinstance(type, VectorType) else 1, scalar_of(type)
    kind = FloatType if "float" in str(constant.dtype) else IntType
    if count != prod(constant.shape) or not isinstance(scalar, kind) or scalar.size != size:
        raise damaged(f"function constant {constant.name!r} is not of the type that its metadata states")


def initializer(variable: llvm.GlobalVariable, constant: Constant) -> llvm.Value:
    type, numbers = variable.value_type, np.array(constant.value, constant.dtype).ravel()
    bits: list[int] = numbers.view(f"u{numbers.itemsize}").tolist()
    if isinstance(type, VectorType):
        return llvm.ConstantData(type, bits)
    return llvm.ConstantInt(type, bits[0]) if isinstance(type, IntType) else llvm.ConstantFloat(type, bits[0])


def static_initializers(module: Module) -> list[llvm.Function]:
    """Those that `llvm.global_ctors` lists, or else those in the section that Apple's compiler puts them in."""
    table = next((variable.initializer for variable in module.globals if variable.name == "llvm.global_ctors"), None)
    rows = (
        [row for row in table.elements if isinstance(row, llvm.Aggregate)] if isinstance(table, llvm.Aggregate) else []
    )
    listed = [field for row in rows for field in row.elements if isinstance(field, llvm.Function)]
    return listed or [function for function in module.functions.values() if function.section == "air.static_init"]
