"""The LLVM writers: `simd` for CPUs, and `gpu` for PTX and AMDGCN."""
