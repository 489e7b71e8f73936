"""Operations on bitsets held in vector registers, and on the arrays that store them.

There are also `&`, `|`, `^` and `~`, and `for` yields the indices of the set bits, lowest first.
Nothing here checks bounds.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from mmpipe.engine.batch import Flags
from mmpipe.engine.filters.bitset_type import WORD, BitsetType, broadcast, instruction

Bitset = Any  # it exists only in compiled code
Bitsets = NDArray[np.void]

SINGLE, NARROW, WIDE = 64, 256, 1024  # bits

_CACHE_LINE = 64
_DTYPES = {bits: np.dtype([("words", np.uint64, (bits // 64,))]) for bits in (SINGLE, NARROW, WIDE)}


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
