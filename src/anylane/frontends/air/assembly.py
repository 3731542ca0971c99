"""Turns AIR text into bitcode. LLVM does that in a process of its own, since invalid text can abort it."""

from __future__ import annotations

import re
import subprocess
import sys

from anylane.errors import InputError
from anylane.frontends.air.float_literals import with_old_floats

# Text that states no data layout gets the one way in which Apple's differs from LLVM's default.
_ASSEMBLER = """
import contextlib, sys, llvmlite.binding as llvm
with contextlib.suppress(ImportError, ValueError):  # Windows has no such limit, and the user's may be lower
    import resource
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
try:
    module = llvm.parse_assembly(sys.stdin.buffer.read().decode())
except RuntimeError as error:
    sys.exit(str(error))
module.data_layout = module.data_layout or "e-i64:64"
sys.stdout.buffer.write(module.as_bitcode())
"""
_LONGEST = 64 << 20
_NEW_ATTRIBUTE = re.compile(r"(?<= )denormal_fpenv\([\w |:,]*\)")
"""LLVM 23's, which only allows denormals to be flushed."""
_COMPLAINT = re.compile(r"<string>:(\d+):\d+: error: (.*)")


def assemble(text: bytes) -> bytes:
    if len(text) > _LONGEST:
        raise InputError(f"the AIR text is past the limit of {_LONGEST >> 20} MiB; split it, or give the .air file")
    text = _NEW_ATTRIBUTE.sub("", with_old_floats(text.decode("utf-8-sig", "replace"))).encode()
    # -P keeps the working folder, whose files are the user's, off the import path.
    done = subprocess.run([sys.executable, "-P", "-c", _ASSEMBLER], input=text, capture_output=True, check=False)
    if done.returncode:
        message = done.stderr.decode(errors="replace").strip()
        found = _COMPLAINT.search(message)
        cause = f"line {found[1]}: {found[2]}" if found else message.partition("\n")[0]
        raise InputError(f"the AIR text is not valid LLVM assembly ({cause}); correct it, or give the .air file")
    return done.stdout
