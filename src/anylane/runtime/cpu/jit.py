"""Compiles LLVM text, and loads the object code into this process."""

from __future__ import annotations

import os
import sys
import weakref
from dataclasses import replace

import llvmlite.binding as llvm

from anylane.backends.llvm.machine import Machine
from anylane.errors import OwnFaults
from anylane.runtime.cache import cached, digest

_HAS_JITLINK = sys.platform != "win32"
"""It maps code and constants as one block. The older linker maps them apart, with any large array between them."""

if hasattr(os, "register_at_fork"):
    # Any thread may be inside LLVM, if only to free some code, and a child would wait for it for ever.
    _lock = llvm.ffi.lib._lock._lock
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def compile_cached(text: str, machine: Machine) -> bytes:
    return cached(digest(machine.fingerprint, text), lambda: machine.compile(text))


def for_loading(machine: Machine) -> Machine:
    """The older linker is not reliable with COFF. The calling convention stays that of Windows."""
    return machine if _HAS_JITLINK else replace(machine, triple=f"{machine.triple}-elf", far=True)


@OwnFaults()
def compile_and_load(text: str, machine: Machine, name: str) -> LoadedFunction:
    return LoadedFunction(compile_cached(text, for_loading(machine)), name)


class LoadedFunction:
    """The code at `address` stays in memory for as long as this object lives.

    Each has a linker of its own, since a linker keeps 8 KB for every library that it has ever held.
    """

    def __init__(self, object_code: bytes, name: str) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        linker = llvm.create_lljit_compiler(use_jit_link=_HAS_JITLINK)
        builder = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process().export_symbol(name)
        library = builder.link(linker, "library")
        self.address: int = library[name]
        # At exit, a daemon thread may still be running the code.
        weakref.finalize(self, _unload, library, linker).atexit = False


def _unload(library: llvm.ResourceTracker, linker: llvm.LLJIT) -> None:
    """In this order, which the garbage collector would not keep."""
    library.close()
    linker.close()
