"""Functions in WGSL for the ops that its built-ins get wrong, or leave open, at the edges. Only those used are written.

WGSL may assume that no value is a NaN or an infinity, so these look at the bits.
"""

from __future__ import annotations

from collections.abc import Collection

FUNCTIONS = {
    "float_from_bits": """
// Keeps its value out of constant expressions, where an infinity or a NaN is an error.
fn float_from_bits(bits: u32) -> f32 {
    return bitcast<f32>(bits);
}""",
    **{
        f"bits_of_{type}": f"""
// Keeps an override out of override expressions, where an overflow or a division by zero is an error.
fn bits_of_{type}(x: {type}) -> u32 {{
    return {"u32" if type == "bool" else "bitcast<u32>"}(x);
}}"""
        for type in ("bool", "i32", "u32", "f32")
    },
    "is_nan": """
fn is_nan(x: f32) -> bool {
    return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u;
}""",
    "is_inf": """
fn is_inf(x: f32) -> bool {
    return (bitcast<u32>(x) & 0x7fffffffu) == 0x7f800000u;
}""",
    "copy_sign": """
fn copy_sign(x: f32, y: f32) -> f32 {
    return select(x, bitcast<f32>(bitcast<u32>(x) ^ 0x80000000u), (bitcast<i32>(x) < 0) != (bitcast<i32>(y) < 0));
}""",
    "min_number": """
fn min_number(x: f32, y: f32) -> f32 {
    return select(select(min(x, y), y, is_nan(x)), x, is_nan(y));
}""",
    "max_number": """
fn max_number(x: f32, y: f32) -> f32 {
    return select(select(max(x, y), y, is_nan(x)), x, is_nan(y));
}""",
    "min_or_nan": """
fn min_or_nan(x: f32, y: f32) -> f32 {
    return select(select(min(x, y), x, is_nan(x)), y, is_nan(y));
}""",
    "max_or_nan": """
fn max_or_nan(x: f32, y: f32) -> f32 {
    return select(select(max(x, y), x, is_nan(x)), y, is_nan(y));
}""",
    "arctangent": """
fn arctangent(x: f32) -> f32 {
    return select(atan(x), x, is_nan(x));
}""",
    "hyperbolic_sine": """
// The built-in may subtract two exponentials, which leaves no correct digit near zero.
fn hyperbolic_sine(x: f32) -> f32 {
    return select(sinh(x), x + x * x * x / 6.0, abs(x) < 0.0625);
}""",
    "hyperbolic_tangent": """
// The built-in may divide exponentials, which cancel near zero and overflow far from it.
fn hyperbolic_tangent(x: f32) -> f32 {
    return select(tanh(min(max(x, -10.0), 10.0)), x - x * x * x / 3.0, abs(x) < 0.03125 || is_nan(x));
}""",
    "saturate_to_u32": """
fn saturate_to_u32(x: f32) -> u32 {
    return select(select(u32(x), 0xffffffffu, x >= 4294967296.0), 0u, is_nan(x));
}""",
    "saturate_to_i32": """
fn saturate_to_i32(x: f32) -> i32 {
    return select(select(i32(x), 2147483647, x >= 2147483648.0), 0, is_nan(x));
}""",
}


def definitions(used: Collection[str]) -> list[str]:
    """The text of these functions, and of those that they call."""
    callers = "".join(FUNCTIONS[name] for name in used)
    return [text.lstrip() for name, text in FUNCTIONS.items() if f"{name}(" in callers]
