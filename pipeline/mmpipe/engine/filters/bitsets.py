"""Bitsets held in vector registers: a numba type, its operations, and bit-sliced counters.

A bitset is an LLVM vector of words, which is portable: AVX2 or NEON where there is such a thing,
plain words elsewhere. It has `&`, `|`, `^` and `~`, and `for` yields the indices of its set bits,
lowest first. Nothing here checks bounds.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from mmpipe.engine.batch import Flags

# The type


WORD = ir.IntType(64)


class BitsetType(types.IterableType):  # type: ignore[misc]
    def __init__(self, words: int) -> None:
        self.vector = ir.VectorType(WORD, words)
        super().__init__(f"Bitset{64 * words}")

    @property
    def iterator_type(self) -> Any:
        return _MembersType(self)


class _MembersType(types.SimpleIteratorType):  # type: ignore[misc]
    """An iterator over set bits. Its state is a mask of the non-empty words, then the words."""

    def __init__(self, bitset: BitsetType) -> None:
        super().__init__(f"members of {bitset}", types.int64)


register_model(BitsetType)(lambda known, of: models.PrimitiveModel(known, of, of.vector))
register_model(_MembersType)(lambda known, of: models.PrimitiveModel(known, of, WORD.as_pointer()))


def instruction(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Define a numba intrinsic from a function of argument types to (signature, LLVM emitter)."""
    return cast(Callable[..., Any], intrinsic(typer))


def broadcast(builder: Any, item: Any, vector: Any) -> Any:
    """Emit a vector of this LLVM type in which every element is `item`."""
    first = builder.insert_element(ir.Constant(vector, None), item, WORD(0))
    from_first = ir.Constant(ir.VectorType(ir.IntType(32), vector.count), None)
    return builder.shuffle_vector(first, first, from_first)


@lower_builtin("getiter", BitsetType)  # type: ignore[untyped-decorator]
def _members(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = signature.args[0].vector
    state = cgutils.alloca_once(builder, WORD, size=1 + vector.count)
    flags = builder.icmp_unsigned("!=", arguments[0], ir.Constant(vector, None))
    builder.store(builder.zext(builder.bitcast(flags, ir.IntType(vector.count)), WORD), state)
    words = builder.bitcast(builder.gep(state, [WORD(1)]), vector.as_pointer())
    builder.store(arguments[0], words, align=8)
    return state


@lower_builtin("iternext", _MembersType)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _next_member(_: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    """Emit one iteration: yield the lowest set bit and clear it. Only the end needs a branch."""
    (state,) = arguments
    unfinished = builder.load(state)
    more = builder.icmp_unsigned("!=", unfinished, WORD(0))
    result.set_valid(more)
    with builder.if_then(more):
        place = builder.cttz(unfinished, cgutils.true_bit)
        cell = builder.gep(state, [builder.add(place, WORD(1))])
        word = builder.load(cell)
        rest = builder.and_(word, builder.sub(word, WORD(1)))
        builder.store(rest, cell)
        finished = builder.zext(builder.icmp_unsigned("==", rest, WORD(0)), WORD)
        builder.store(builder.and_(unfinished, builder.sub(unfinished, finished)), state)
        bit = builder.cttz(word, cgutils.true_bit)
        result.yield_(builder.or_(builder.mul(place, WORD(64)), bit))


def _same_type(_: Any) -> Any:
    return lambda a, b: a if isinstance(a, BitsetType) and a == b else None


for _operators, _name in [
    ((operator.and_, operator.iand), "and_"),
    ((operator.or_, operator.ior), "or_"),
    ((operator.xor, operator.ixor), "xor"),
]:
    for _operator in _operators:
        type_callable(_operator)(_same_type)
        lower_builtin(_operator, BitsetType, BitsetType)(
            lambda _, builder, __, pair, name=_name: getattr(builder, name)(*pair)
        )
type_callable(operator.invert)(lambda _: lambda a: a if isinstance(a, BitsetType) else None)
lower_builtin(operator.invert, BitsetType)(lambda _, builder, __, one: builder.not_(*one))


# Arrays of bitsets, and operations


Bitset = Any  # it exists only in compiled code
Bitsets = NDArray[np.void]

NARROW, WIDE = 256, 1024  # bits

_CACHE_LINE = 64
_DTYPES = {bits: np.dtype([("words", np.uint64, (bits // 64,))]) for bits in (NARROW, WIDE)}


def empty(count: int, bits: int) -> Bitsets:
    """Allocate an uninitialised array of bitsets, aligned to cache lines."""
    size = count * bits // 8
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(_DTYPES[bits])


def pack(flags: Flags) -> Bitsets:
    """Pack flags (..., bit) into a flat array of bitsets."""
    bitsets = empty(math.prod(flags.shape[:-1]), flags.shape[-1])
    bitsets.view(np.uint8)[:] = np.packbits(flags, axis=-1, bitorder="little").reshape(-1)
    return bitsets


def _address(context: Any, builder: Any, array_type: Any, where: Any, of: Any) -> Any:
    """Emit the address for an (array, place), taking the array's items to be of this LLVM type."""
    array, place = where
    data = context.make_array(array_type)(context, builder, array).data
    place = place if place.type == WORD else builder.zext(place, WORD)
    return builder.gep(builder.bitcast(data, of.as_pointer()), [place], inbounds=True)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@instruction
def load(_: Any, bitsets: Any, place: Any) -> Any:
    """Load `bitsets[place]`."""
    result = BitsetType(bitsets.dtype.size // 8)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = _address(context, builder, bitsets, arguments, result.vector)
        return builder.load(address, align=8)

    return result(bitsets, place), emit


@instruction
def load_past(_: Any, bitsets: Any, place: Any, words: Any) -> Any:
    """Load the bitset that starts `words` 64-bit words after `bitsets[place]`.

    The offset fits the processor's addressing mode, so it costs no arithmetic.
    """
    result = BitsetType(bitsets.dtype.size // 8)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        start = _address(context, builder, bitsets, arguments[:2], result.vector)
        word = builder.gep(builder.bitcast(start, WORD.as_pointer()), arguments[2:], inbounds=True)
        return builder.load(builder.bitcast(word, start.type), align=8)

    return result(bitsets, types.int64, types.int64), emit


@instruction
def store(_: Any, bitsets: Any, place: Any, value: Any) -> Any:
    """Store `value` in `bitsets[place]`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = _address(context, builder, bitsets, arguments[:2], value.vector)
        builder.store(arguments[2], address, align=8)

    return types.void(bitsets, place, value), emit


@instruction
def has(_: Any, bitsets: Any, bit: Any) -> Any:
    """Test one bit, treating the whole array as one long bitset."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array, place = arguments
        cell = _address(context, builder, bitsets, (array, builder.lshr(place, WORD(6))), WORD)
        shifted = builder.lshr(builder.load(cell), builder.and_(place, WORD(63)))
        return builder.trunc(shifted, ir.IntType(1))

    return types.boolean(bitsets, types.int64), emit


@instruction
def clear_if(_: Any, bitsets: Any, bit: Any, flag: Any) -> Any:
    """Clear one bit if `flag`, without a branch, treating the whole array as one long bitset."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array, place, clear = arguments
        cell = _address(context, builder, bitsets, (array, builder.lshr(place, WORD(6))), WORD)
        mask = builder.shl(builder.zext(clear, WORD), builder.and_(place, WORD(63)))
        builder.store(builder.and_(builder.load(cell), builder.not_(mask)), cell)

    return types.void(bitsets, types.int64, types.boolean), emit


@instruction
def word(_: Any, bitsets: Any, place: Any, index: Any) -> Any:
    """Load one of the 64-bit words of `bitsets[place]`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array, place, index = arguments
        at = builder.add(builder.mul(place, WORD(bitsets.dtype.size // 8)), index)
        return builder.load(_address(context, builder, bitsets, (array, at), WORD))

    return types.uint64(bitsets, types.int64, types.int64), emit


@instruction
def add_where(_: Any, numbers: Any, bits: Any, amount: Any) -> Any:
    """Take a wide bitset as 64 numbers of 16 bits, and add to those whose bit of a word is set."""
    vector = ir.VectorType(ir.IntType(16), 64)

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        before = builder.bitcast(arguments[0], vector)
        flags = builder.bitcast(arguments[1], ir.VectorType(ir.IntType(1), 64))
        added = builder.add(before, broadcast(builder, arguments[2], vector))
        return builder.bitcast(builder.select(flags, added, before), numbers.vector)

    return numbers(numbers, types.uint64, types.uint16), emit


@instruction
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of a word, which is not 0."""
    return types.int64(types.uint64), lambda _, b, __, one: b.cttz(one[0], cgutils.true_bit)


@instruction
def width(_: Any, bitsets: Any) -> Any:
    """Return the number of bits in each bitset of an array, as a constant."""
    return types.int64(bitsets), lambda *_: WORD(bitsets.dtype.size * 8)


@instruction
def uniform(_: Any, flag: Any, like: Any) -> Any:
    """Return all ones if `flag`, else all zeros, as wide as the bitsets in the array `like`."""
    result = BitsetType(like.dtype.size // 8)

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return broadcast(builder, builder.sext(arguments[0], WORD), result.vector)

    return result(types.boolean, like), emit


@instruction
def no_bits(_: Any, like: Any) -> Any:
    """Return an empty bitset, as wide as the bitset `like`."""
    return like(like), lambda *_: ir.Constant(like.vector, None)


@instruction
def any_set(_: Any, bitset: Any) -> Any:
    """Whether any bit is set."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.or.v{bitset.vector.count}i64"
        return builder.icmp_unsigned("!=", _call(builder, name, WORD, *arguments), WORD(0))

    return types.boolean(bitset), emit


@instruction
def popcount(_: Any, bitset: Any) -> Any:
    """How many bits are set."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        shape = f"v{bitset.vector.count}i64"
        each = _call(builder, f"llvm.ctpop.{shape}", bitset.vector, *arguments)
        return _call(builder, f"llvm.vector.reduce.add.{shape}", WORD, each)

    return types.int64(bitset), emit


@instruction
def add_popcounts(_: Any, sums: Any, bitset: Any) -> Any:
    """Add each word's number of set bits to that word of `sums`. It is half a `popcount`."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        name = f"llvm.ctpop.v{bitset.vector.count}i64"
        return builder.add(arguments[0], _call(builder, name, bitset.vector, arguments[1]))

    return sums(sums, bitset), emit


@instruction
def sum_words(_: Any, sums: Any) -> Any:
    """Add up the words, as numbers."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.add.v{sums.vector.count}i64", WORD, *arguments)

    return types.int64(sums), emit


@instruction
def equal_bytes(_: Any, rows: Any, row: Any, others: Any, other: Any) -> Any:
    """Count the equal bytes of `rows[row]` and `others[other]`. Rows are 16 bytes long."""
    sixteen = ir.VectorType(ir.IntType(8), 16)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        left = builder.load(_address(context, builder, rows, arguments[:2], sixteen), align=1)
        right = builder.load(_address(context, builder, others, arguments[2:], sixteen), align=1)
        flags = builder.bitcast(builder.icmp_unsigned("==", left, right), ir.IntType(16))
        return builder.ctpop(builder.zext(flags, WORD))

    return types.int64(rows, row, others, other), emit


# Bit-sliced counters: one small binary number for each lane of a bitset
#
# Counters are a tuple of bitsets, least significant digit first. No count may reach 2 to the power
# of the number of digits. The higher digits start as constant zeros, which the compiler folds away.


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
