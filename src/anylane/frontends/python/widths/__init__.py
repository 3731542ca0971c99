"""Gives a width to the numbers that a kernel declares none for.

The walk of the syntax tree builds what Python would compute: integers without bounds, from the ops in `whole`, and
doubles that are marked as `LOOSE`. Two passes then make plain IR of that.

- `floats` narrows those doubles to 32 bits, unless the kernel has 64-bit work. `prelude` first takes out what depends
  on the launch's Python floats alone, for the host to compute in full.
- `integers` holds each integer in the bits that `ranges` says it needs, and checks those that 64 may not hold.

`flow` says where integers come from and where they go, `saturation` settles those that come from floats, and `sizing`
runs the passes for each size of launch.
"""
