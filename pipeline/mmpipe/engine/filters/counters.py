"""Bit-sliced counters: one small binary number for each lane of a bitset.

Counters are a tuple of bitsets, least significant digit first. No count may reach 2 to the power of
the number of digits. The higher digits start as constant zeros, which the compiler folds away.
"""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mmpipe.engine.filters.bitset_type import WORD, broadcast, instruction


@instruction
def start_count(_: Any, first: Any, digits: Any, positions: Any) -> Any:
    """Return counters that have counted the bitset `first`.

    They have `digits` digits (a constant) or, if `positions` is a tuple, enough for its length.
    """
    if not isinstance(digits, types.IntegerLiteral):
        return None
    most = len(positions) if isinstance(positions, types.BaseTuple) else 2**digits.literal_value - 1
    result = types.UniTuple(first, most.bit_length())

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        zeros = [ir.Constant(first.vector, None)] * (len(result) - 1)
        return context.make_tuple(builder, result, [arguments[0], *zeros])

    return result(first, digits, positions), emit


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
def equal_to(_: Any, counters: Any, wanted: Any) -> Any:
    """Return the bitset of the counters that equal `wanted`, which must fit their digits."""
    places = range(len(counters))

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        # Each digit of `wanted` is looked up as a whole word: one load then fills a register.
        words = [(n >> place & 1) - 1 for n in range(1 << len(places)) for place in places]
        constant = ir.Constant(ir.ArrayType(WORD, len(words)), words)
        table = cgutils.global_constant(builder, f"inverted_digits_{len(places)}", constant)
        row = builder.mul(arguments[1], WORD(len(places)))
        cells = [builder.gep(table, [WORD(0), builder.add(row, WORD(place))]) for place in places]
        inverted = [broadcast(builder, builder.load(cell), counters.dtype.vector) for cell in cells]
        digits = cgutils.unpack_tuple(builder, arguments[0])
        return reduce(builder.and_, map(builder.xor, digits, inverted))

    return counters.dtype(counters, types.int64), emit
