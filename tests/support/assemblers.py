"""The vendors' own tools, as judges of PTX and AMDGCN."""

import validators

ARCHS = ("sm_80", "sm_90", "gfx1100", "gfx942")


def assert_assembles(program, arch, **options):
    code = program.emit("ptx" if arch.startswith("sm") else "amdgcn", arch=arch, **options).code
    assert not (validators.ptx_errors(code, arch) if isinstance(code, str) else validators.amdgcn_errors(code))
