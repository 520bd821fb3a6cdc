"""The few instructions that Numba would not find by itself, in portable LLVM IR.

A table is a row of 16 int32. Entry i, from 1, is the chance of a token below i, in units of 2⁻³⁰,
and entry 0 counts the table's uses.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

TOKENS = 16
"""So that a table is one vector of the CPU, or two."""
PRECISION = 16
"""The frequencies of a table's tokens add up to 2 to this power."""
FRACTION = 30 - PRECISION
CERTAIN = (2**PRECISION - TOKENS) << FRACTION
"""The largest entry, which leaves each token a frequency of 1."""

_INT32 = ir.IntType(32)
_TABLE = ir.VectorType(_INT32, TOKENS)
_helper: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


@_helper
def bit_length(_: Any, number: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.sub(values[0].type(64), builder.ctlz(values[0], cgutils.false_bit))

    return types.int64(types.int64), build


@_helper
def find_token(_: Any, tables: Any, row: Any, height: Any) -> Any:
    """The last token whose frequencies start at or below a height."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        entries = builder.load(_table(context, builder, tables, *values[:2]), align=4)
        starts = builder.add(builder.ashr(entries, _TABLE(FRACTION)), _TABLE(list(range(TOKENS))))
        below = builder.icmp_signed("<=", starts, _broadcast(builder, values[2]))
        count = builder.ctpop(builder.bitcast(below, ir.IntType(TOKENS)))
        return builder.sub(builder.zext(count, values[2].type), values[2].type(1))

    return types.int64(tables, *[types.int64] * 2), build


@_helper
def learn_token(_: Any, tables: Any, row: Any, token: Any, rate: Any, uses: Any) -> Any:
    """Move a table 2^−rate of the way to being certain of this token, and set its count."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        place = _table(context, builder, tables, *values[:2])
        entries, token, rate = (
            builder.load(place, align=4),
            *(_broadcast(builder, v) for v in values[2:4]),
        )
        is_above = builder.icmp_signed(">", _TABLE(list(range(TOKENS))), token)
        gaps = builder.sub(builder.select(is_above, _TABLE(CERTAIN), _TABLE(0)), entries)
        entries = builder.add(entries, builder.ashr(gaps, rate))
        uses = builder.trunc(values[4], _INT32)
        builder.store(builder.insert_element(entries, uses, _INT32(0)), place, align=4)

    return types.void(tables, *[types.int64] * 4), build


def _table(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    first = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(first, _TABLE.as_pointer()), [row])


def _broadcast(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_TABLE(None), builder.trunc(number, _INT32), _INT32(0))
    return builder.shuffle_vector(first, first, _TABLE(0))
