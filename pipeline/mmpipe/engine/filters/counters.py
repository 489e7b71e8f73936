"""Bit-sliced counters: one small binary number for each lane of a bitset.

Counters are a tuple of bitsets, least significant digit first. They start at `-wanted` and wrap
round, so those that end at zero have counted exactly `wanted`. Neither `wanted` nor any count may
reach 2 to the power of the number of digits.
"""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mmpipe.engine.filters.bitset_type import WORD, BitsetType, broadcast, instruction


@instruction
def count_up_to(_: Any, wanted: Any, digits: Any, positions: Any, like: Any) -> Any:
    """Return counters set to `-wanted`, as wide as the bitsets in the array `like`.

    They have `digits` digits (a constant) or, if `positions` is a tuple, enough for its length.
    """
    if not isinstance(digits, types.IntegerLiteral):
        return None
    most = len(positions) if isinstance(positions, types.BaseTuple) else 2**digits.literal_value - 1
    bitset, places = BitsetType(like.dtype.size // 8), range(most.bit_length())
    result = types.UniTuple(bitset, len(places))

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        # Each digit of -wanted is looked up as a whole word: one load then fills a register.
        words = [-(-n >> place & 1) for n in range(1 << len(places)) for place in places]
        constant = ir.Constant(ir.ArrayType(WORD, len(words)), words)
        table = cgutils.global_constant(builder, f"negated_digits_{len(places)}", constant)
        row = builder.mul(arguments[0], WORD(len(places)))
        cells = [builder.gep(table, [WORD(0), builder.add(row, WORD(place))]) for place in places]
        digits = [broadcast(builder, builder.load(cell), bitset) for cell in cells]
        return context.make_tuple(builder, result, digits)

    return result(types.int64, digits, positions, like), emit


@instruction
def add(_: Any, counters: Any, first: Any, second: Any) -> Any:
    """Add two bitsets: a full adder for the ones, whose carry ripples through the other digits."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        ones, *higher = cgutils.unpack_tuple(builder, arguments[0])
        a, b = arguments[1:]
        either = builder.xor(a, b)
        digits = [builder.xor(ones, either)]
        carry = builder.or_(builder.and_(a, b), builder.and_(ones, either))
        for digit in higher:
            digits.append(builder.xor(digit, carry))
            carry = builder.and_(digit, carry)
        return context.make_tuple(builder, counters, digits)

    return counters(counters, first, second), emit


@instruction
def reached(_: Any, counters: Any) -> Any:
    """Return the bitset of the counters that are zero."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.not_(reduce(builder.or_, cgutils.unpack_tuple(builder, arguments[0])))

    return counters.dtype(counters), emit
