"""Bitsets held in vector registers: a numba type, its operations, and bit-sliced counters.

A bitset is an LLVM vector of words, which is portable: AVX2 or NEON where there is such a thing,
plain words elsewhere. It has `&`, `|`, `^` and `~`, and `for` yields the indices of its set bits,
lowest first. Nothing here checks bounds.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import boolean, int64, types, uint64, void
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from mmpipe.engine.batch import Flags

# The type


BIT, BYTE, WORD = ir.IntType(1), ir.IntType(8), ir.IntType(64)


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


def instruction(typer: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Define an operation for compiled code, from a function that emits it as LLVM code.

    `typer` maps the types of the arguments to a signature. The function gets a builder and then the
    arguments, each array as a pointer to its first bitset or byte. Callers leave the builder out.
    """

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = list(arguments)
            for at, kind in enumerate(signature.args):
                if isinstance(kind, types.Array):
                    data = context.make_array(kind)(context, builder, values[at]).data
                    item = _item(kind).vector if isinstance(kind.dtype, types.Record) else BYTE
                    values[at] = builder.bitcast(data, item.as_pointer())
            result = emit(builder, *values)
            return context.get_dummy_value() if result is None else result

        type_callable(emit)(lambda _: typer)
        lower_builtin(emit, types.VarArg(types.Any))(lower)
        return emit

    return define


def _item(bitsets: Any) -> BitsetType:
    """Return the type of the bitsets in an array of this type."""
    return BitsetType(bitsets.dtype.size // 8)


def _address(builder: Any, pointer: Any, place: Any, of: Any = None) -> Any:
    """Emit the address of `pointer[place]`, taking the items to be `of` another type if given."""
    first = pointer if of is None else builder.bitcast(pointer, of.as_pointer())
    return builder.gep(first, [place], inbounds=True)


def _broadcast(builder: Any, item: Any, vector: Any) -> Any:
    """Emit a vector of this LLVM type in which every element is `item`."""
    first = builder.insert_element(ir.Constant(vector, None), item, WORD(0))
    from_first = ir.Constant(ir.VectorType(ir.IntType(32), vector.count), None)
    return builder.shuffle_vector(first, first, from_first)


def _call(builder: Any, name: str, result: Any, bitset: Any) -> Any:
    """Emit a call of one of LLVM's functions on a vector of words."""
    kind, name = ir.FunctionType(result, [bitset.type]), f"llvm.{name}.v{bitset.type.count}i64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [bitset])


@instruction(lambda bitsets, place: _item(bitsets)(bitsets, int64))
def load(builder: Any, bitsets: Any, place: Any) -> Any:
    """Load `bitsets[place]`."""
    return builder.load(_address(builder, bitsets, place), align=8)


@instruction(lambda bitsets, place, words: _item(bitsets)(bitsets, int64, int64))
def load_past(builder: Any, bitsets: Any, place: Any, words: Any) -> Any:
    """Load the bitset that starts `words` 64-bit words after `bitsets[place]`.

    The offset fits the processor's addressing mode, so it costs no arithmetic.
    """
    start = _address(builder, _address(builder, bitsets, place), words, WORD)
    return builder.load(builder.bitcast(start, bitsets.type), align=8)


@instruction(lambda bitsets, place, value: void(bitsets, int64, value))
def store(builder: Any, bitsets: Any, place: Any, value: Any) -> None:
    """Store `value` in `bitsets[place]`."""
    builder.store(value, _address(builder, bitsets, place, value.type), align=8)


@instruction(lambda bitsets, bit: boolean(bitsets, int64))
def has(builder: Any, bitsets: Any, bit: Any) -> Any:
    """Test one bit, treating the whole array as one long bitset."""
    cell = _address(builder, bitsets, builder.lshr(bit, WORD(6)), WORD)
    return builder.trunc(builder.lshr(builder.load(cell), builder.and_(bit, WORD(63))), BIT)


@instruction(lambda bitsets, bit, flag: void(bitsets, int64, boolean))
def clear_if(builder: Any, bitsets: Any, bit: Any, flag: Any) -> None:
    """Clear one bit if `flag`, without a branch, treating the whole array as one long bitset."""
    cell = _address(builder, bitsets, builder.lshr(bit, WORD(6)), WORD)
    mask = builder.shl(builder.zext(flag, WORD), builder.and_(bit, WORD(63)))
    builder.store(builder.and_(builder.load(cell), builder.not_(mask)), cell)


@instruction(lambda bitsets, place, index: uint64(bitsets, int64, int64))
def word(builder: Any, bitsets: Any, place: Any, index: Any) -> Any:
    """Load one of the 64-bit words of `bitsets[place]`."""
    return builder.load(_address(builder, _address(builder, bitsets, place), index, WORD))


@instruction(lambda numbers, bits, amount: numbers(numbers, uint64, types.uint16))
def add_where(builder: Any, numbers: Any, bits: Any, amount: Any) -> Any:
    """Take a wide bitset as 64 numbers of 16 bits, and add to those whose bit of a word is set."""
    before = builder.bitcast(numbers, ir.VectorType(amount.type, 64))
    added = builder.add(before, _broadcast(builder, amount, before.type))
    flags = builder.bitcast(bits, ir.VectorType(BIT, 64))
    return builder.bitcast(builder.select(flags, added, before), numbers.type)


@instruction(lambda bits: int64(uint64))
def lowest_bit(builder: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of a word, which is not 0."""
    return builder.cttz(bits, cgutils.true_bit)


@instruction(lambda bitsets: int64(bitsets))
def width(builder: Any, bitsets: Any) -> Any:
    """Return the number of bits in each bitset of an array, as a constant."""
    return WORD(64 * bitsets.type.pointee.count)


@instruction(lambda flag, like: _item(like)(boolean, like))
def uniform(builder: Any, flag: Any, like: Any) -> Any:
    """Return all ones if `flag`, else all zeros, as wide as the bitsets in the array `like`."""
    return _broadcast(builder, builder.sext(flag, WORD), like.type.pointee)


@instruction(lambda like: like(like))
def no_bits(builder: Any, like: Any) -> Any:
    """Return an empty bitset, as wide as the bitset `like`."""
    return ir.Constant(like.type, None)


@instruction(lambda bitset: boolean(bitset))
def any_set(builder: Any, bitset: Any) -> Any:
    """Return whether any bit is set."""
    return builder.icmp_unsigned("!=", _call(builder, "vector.reduce.or", WORD, bitset), WORD(0))


@instruction(lambda bitset: int64(bitset))
def popcount(builder: Any, bitset: Any) -> Any:
    """Return how many bits are set."""
    return sum_words(builder, _call(builder, "ctpop", bitset.type, bitset))


@instruction(lambda sums, bitset: sums(sums, bitset))
def add_popcounts(builder: Any, sums: Any, bitset: Any) -> Any:
    """Add each word's number of set bits to that word of `sums`. It is half a `popcount`."""
    return builder.add(sums, _call(builder, "ctpop", bitset.type, bitset))


@instruction(lambda sums: int64(sums))
def sum_words(builder: Any, sums: Any) -> Any:
    """Add up the words, as numbers."""
    return _call(builder, "vector.reduce.add", WORD, sums)


@instruction(lambda rows, row, others, other: int64(rows, int64, others, int64))
def equal_bytes(builder: Any, rows: Any, row: Any, others: Any, other: Any) -> Any:
    """Count the equal bytes of `rows[row]` and `others[other]`. Rows are 16 bytes long."""
    sixteen = ir.VectorType(BYTE, 16)
    left = builder.load(_address(builder, rows, row, sixteen), align=1)
    right = builder.load(_address(builder, others, other, sixteen), align=1)
    flags = builder.bitcast(builder.icmp_unsigned("==", left, right), ir.IntType(16))
    return builder.ctpop(builder.zext(flags, WORD))


# Bit-sliced counters: one small binary number for each lane of a bitset
#
# Counters are a tuple of bitsets, least significant digit first. No count may reach 2 to the power
# of the number of digits. The higher digits start as constant zeros, which the compiler folds away.


@intrinsic  # type: ignore[untyped-decorator]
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


@instruction(lambda counters, first, second: counters(counters, first, second))
def add(builder: Any, counters: Any, first: Any, second: Any) -> Any:
    """Add two bitsets: a full adder for the ones, whose carry ripples through the other digits."""
    ones, *higher = cgutils.unpack_tuple(builder, counters)
    either = builder.xor(first, second)
    digits = [builder.xor(ones, either)]
    carry = builder.or_(builder.and_(first, second), builder.and_(ones, either))
    for digit in higher:
        digits.append(builder.xor(digit, carry))
        carry = builder.and_(digit, carry)
    return cgutils.pack_array(builder, digits)


@instruction(lambda counters, wanted: counters.dtype(counters, int64))
def equal_to(builder: Any, counters: Any, wanted: Any) -> Any:
    """Return the bitset of the counters that equal `wanted`, which must fit their digits."""
    digits = cgutils.unpack_tuple(builder, counters)
    places = range(len(digits))
    # Each digit of `wanted` is looked up as a whole word: one load then fills a register.
    words = [(n >> place & 1) - 1 for n in range(1 << len(places)) for place in places]
    constant = ir.Constant(ir.ArrayType(WORD, len(words)), words)
    table = cgutils.global_constant(builder, f"inverted_digits_{len(places)}", constant)
    row = builder.mul(wanted, WORD(len(places)))
    cells = [builder.gep(table, [WORD(0), builder.add(row, WORD(place))]) for place in places]
    inverted = [_broadcast(builder, builder.load(cell), digits[0].type) for cell in cells]
    return reduce(builder.and_, map(builder.xor, digits, inverted))
