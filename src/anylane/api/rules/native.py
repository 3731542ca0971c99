"""A rule list as a C function: in this process, or as an object file with a header."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from anylane.api.rules.states import State
from anylane.backends.llvm.machine import host_machine
from anylane.backends.llvm.text import Term
from anylane.backends.llvm.thread import ThreadWriter
from anylane.errors import InputError
from anylane.frontends.rules.model import REFUSED, Kind, RuleSet
from anylane.frontends.rules.record import STATE, WORD, build_function, offset_of
from anylane.frontends.rules.scan import Request
from anylane.ir import Inst, ops
from anylane.mathlib import expand_maths
from anylane.passes.cleanup.inline import inline_all
from anylane.runtime.cpu.jit import compile_and_load, compile_cached

NativeFunction = Callable[[int, float], int]

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_void_p, ctypes.c_double)
_SYMBOL = "anylane_decide"
_STATE, _NOW = Term("%state", "ptr"), Term("%now", "double")


class CExport(NamedTuple):
    object_code: bytes
    header: str

    def __repr__(self) -> str:
        return f"<CExport: {len(self.object_code):,} bytes of object_code, and a header>"


class _Writer(ThreadWriter):
    def __init__(self) -> None:
        super().__init__()
        self._word = self.code.slot("i64")
        self.spellings[ops.RETURN] = lambda inst: self.code.do(f"ret {self.code.load(*self._word)}")

    def address(self, access: Inst, offset: int) -> Term:
        if access.root is WORD:
            return self._word.pointer
        assert access.root.resource is STATE
        return self.code.offset(_STATE, self.byte_offset(access, offset))


def _text(rules: RuleSet, request: Request, name: str) -> str:
    module = inline_all(expand_maths(build_function(rules, request)))
    body = _Writer().function(module.entry, [_NOW])
    return f"define i64 @{name}({_STATE}, {_NOW}) nounwind {{\n{body}\n}}\n"


def load_function(rules: RuleSet, request: Request) -> NativeFunction:
    code = compile_and_load(_text(rules, request, _SYMBOL), host_machine(), _SYMBOL)
    function = _SIGNATURE(code.address)
    vars(function)["code"] = code  # The pointer may outlive its rule list.
    return function


def export_c(rules: RuleSet, fresh: State, name: str) -> CExport:
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise InputError(f"{name!r} cannot name a C function; use letters, digits and underscores")
    text = "".join(_text(rules, request, _symbol(name, request)) for request in Request)
    return CExport(compile_cached(text, host_machine()), _header(rules, fresh, name))


def _symbol(name: str, request: Request) -> str:
    return name if request is Request.DECIDE else f"{name}_{request}"


def _identifiers(names: Iterable[str]) -> list[str]:
    """Distinct names that C accepts. No keyword or standard macro in lower case has the prefix that they are given."""
    taken: dict[str, None] = {}
    for name in names:
        word = re.sub(r"\W", "_", name, flags=re.ASCII)
        while word in taken:
            word += "_"
        taken[word] = None
    return list(taken)


def _header(rules: RuleSet, fresh: State, name: str) -> str:
    dtype, prefix = fresh.dtype, name.upper()
    fields = dtype.names or ()
    members = dict(zip(fields, _identifiers(f"f_{field.lstrip('_')}" for field in fields), strict=True))
    ids = _identifiers(f"{kind.name}_{action.upper()}" for kind, action in rules.ids)
    words = ", ".join(f"{word:#x}u" for word in fresh.reshape(1).view("u8").tolist())
    lines = [
        "/* A rule list, compiled by anylane. */",
        f"#ifndef {prefix}_H\n#define {prefix}_H\n\n#include <stdint.h>\n#include <string.h>\n",
        f"typedef struct {name}_state {{",
        *(
            f"    {'double' if dtype[field].kind == 'f' else 'int32_t'} {member}; /* at {offset_of(dtype, field)} */"
            for field, member in members.items()
        ),
        f"}} {name}_state;\n",
        "/* A result has its kind in bits 63-56, an id in bits 55-32, and a rank or a float's bits in the rest. */",
        "enum {",
        *(f"    {prefix}_{kind.name} = {kind.value}," for kind in Kind),
        f"    {prefix}_REFUSED = {REFUSED}, /* The answer rests on a guard that was converted from a NaN. */",
        *(f"    {prefix}_{word} = {id}," for word, id in zip(ids, rules.ids.values(), strict=True)),
        "};\n",
        "/* Makes every guard true, gives the variables their defaults, and clears the rest. */",
        f"static inline void {name}_reset({name}_state *state) {{",
        f"    static const uint64_t fresh[] = {{{words}}};",
        "    memcpy(state, fresh, sizeof *state);",
        "}\n",
        '#ifdef __cplusplus\nextern "C" {\n#endif',
        *(f"uint64_t {_symbol(name, request)}({name}_state *state, double now);" for request in Request),
        "#ifdef __cplusplus\n}\n#endif\n",
        "#endif\n",
    ]
    return "\n".join(lines)
