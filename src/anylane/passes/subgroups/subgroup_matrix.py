"""An 8x8 matrix spread over the 32 lanes of a subgroup, of which each holds two neighbours in one row.

Metal programs read and write those elements directly, so the layout is Apple's. From the highest down, the bits of a
lane's number are row bit 2, column bit 2, row bits 1 and 0, and column bit 1.
"""

from __future__ import annotations

from collections.abc import Sequence

from anylane.ir import APPROXIMATE, Builder, Builtin, Value, ops

SIDE, HELD = 8, 2
_ROW_BITS, _COLUMN_BITS = 0b10110, 0b01001


def _lane_holding(row: int, column: int) -> int:
    return (row & 4) << 2 | (column & 4) << 1 | (row & 3) << 1 | (column & 2) >> 1


def place(b: Builder) -> tuple[Value, list[Value]]:
    """This lane's row and its columns."""
    lane = b.builtin(Builtin.LANE)
    row = b.or_(b.and_(b.lshr(lane, 2), 4), b.and_(b.lshr(lane, 1), 3))
    column = b.or_(b.and_(b.lshr(lane, 1), 4), b.and_(b.shl(lane, 1), 2))
    return row, [b.add(column, step) for step in range(HELD)]


def multiply_accumulate(b: Builder, left: Sequence[Value], right: Sequence[Value], totals: list[Value]) -> list[Value]:
    """A lane fetches its row of the left matrix and its two columns of the right one. All have one type.

    Each source lane is a fixed pattern, which is one permute on the CPU. The shuffles of one value are kept together,
    so that they share one trip through memory where subgroups are emulated.
    """
    lane = b.builtin(Builtin.LANE)
    along_row = [b.or_(b.and_(lane, _ROW_BITS), _lane_holding(0, k)) for k in range(0, SIDE, HELD)]
    along_column = [b.or_(b.and_(lane, _COLUMN_BITS), _lane_holding(k, 0)) for k in range(SIDE)]
    halves = [[b.apply(ops.SHUFFLE, x, source) for source in along_row] for x in left]
    columns = [[b.apply(ops.SHUFFLE, x, source) for source in along_column] for x in right]
    for k in range(SIDE):
        factor = halves[k % HELD][k // HELD]
        with b.flagged(APPROXIMATE):  # No source promises how a product of matrices rounds.
            totals = [b.fma(factor, column[k], total) for column, total in zip(columns, totals, strict=True)]
    return totals
