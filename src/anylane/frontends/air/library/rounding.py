"""Conversions that round in a stated direction. The IR's own round to nearest, or toward zero into an integer."""

from __future__ import annotations

from anylane.ir import BF16, F16, F32, F64, FALSE, I32, I64, Builder, Type, Value, ops

TO_WHOLE = {"rte": ops.RINT, "rtz": ops.FTRUNC, "rtp": ops.CEIL, "rtn": ops.FLOOR}
_PRECISION = {F16: 11, BF16: 8, F32: 24, F64: 53}


def _goes_outward(b: Builder, mode: str, is_negative: Value) -> Value:
    return FALSE if mode == "rtz" else is_negative if mode == "rtn" else b.not_(is_negative)


def _stepped(b: Builder, x: Value, outward: Value, inward: Value) -> Value:
    bits = b.bits(x)
    return b.bitcast(b.sub(b.add(bits, b.zext(outward, bits.type)), b.zext(inward, bits.type)), x.type)


def float_to_float(b: Builder, x: Value, type: Type, mode: str) -> Value:
    """The nearest value, or its neighbour if that lies on the wrong side."""
    nearest, wide = b.fconvert(x, type), F64 if F64 in (x.type, type) else F32
    got, wanted = (b.fabs(b.fconvert(each, wide)) for each in (nearest, x))
    outward = _goes_outward(b, mode, b.slt(b.bits(x), 0))
    return _stepped(b, nearest, b.and_(outward, b.flt(got, wanted)), b.and_(b.not_(outward), b.flt(wanted, got)))


def integer_to_float(b: Builder, x: Value, is_signed: bool, type: Type, mode: str) -> Value:
    """Drops the bits that the float has no room for, which makes the conversion exact unless it overflows."""
    x = b.resize(x, I64 if x.type is I64 else I32, is_signed)
    is_negative = b.slt(x, 0) if is_signed else FALSE
    size = b.select(is_negative, b.sub(0, x), x)
    dropped = b.smax(b.sub(x.type.bits - _PRECISION[type], b.apply(ops.LEADING_ZEROS, size)), 0)
    kept = b.shl(b.lshr(size, dropped), dropped)
    cut, outward = b.utof(kept, type), _goes_outward(b, mode, is_negative)
    overflows = b.ult(0xFFFF, kept) if type is F16 else FALSE
    is_short = b.and_(b.ne(kept, size), b.not_(overflows))
    rounded = _stepped(b, cut, b.and_(outward, is_short), b.and_(b.not_(outward), overflows))
    return b.select(is_negative, b.fneg(rounded), rounded)
