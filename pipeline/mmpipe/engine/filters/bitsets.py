"""Bitsets that live in vector registers, for use inside kernels.

They are LLVM's portable vectors: AVX2 or NEON where there is such a thing, plain words elsewhere.
`&`, `|`, `^` and `~` work on them, and `for` gives the places of their set bits, from the lowest.
In memory they are the items of an array made by `empty` or `pack`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from mmpipe.engine.batch import Flags

Bitset = Any  # it exists only in compiled code
Bitsets = NDArray[np.void]

NARROW, WIDE = 256, 1024  # bits

WORD = ir.IntType(64)
_CACHE_LINE = 64
_DTYPES = {bits: np.dtype([("words", np.uint64, bits // 64)]) for bits in (NARROW, WIDE)}


def empty(count: int, bits: int) -> Bitsets:
    """Room for bitsets, aligned so that none straddles more cache lines than it must."""
    size = count * bits // 8
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(_DTYPES[bits])


def pack(flags: Flags) -> Bitsets:
    """Flags (..., bit) as a flat array of bitsets."""
    bitsets = empty(math.prod(flags.shape[:-1]), flags.shape[-1])
    bitsets.view(np.uint8)[:] = np.packbits(flags, axis=-1, bitorder="little").reshape(-1)
    return bitsets


class BitsetType(types.IterableType):  # type: ignore[misc]
    def __init__(self, words: int) -> None:
        self.vector = ir.VectorType(WORD, words)
        super().__init__(f"Bitset{64 * words}")

    @property
    def iterator_type(self) -> Any:
        return _MembersType(f"members of {self}", types.int64)


class _MembersType(types.SimpleIteratorType):  # type: ignore[misc]
    """Points to a word that says which words of a bitset are not yet empty, and then to those."""


register_model(BitsetType)(lambda known, of: models.PrimitiveModel(known, of, of.vector))
register_model(_MembersType)(lambda known, of: models.PrimitiveModel(known, of, WORD.as_pointer()))


def instruction(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation by a function from its argument types to (result type, LLVM emitter)."""
    return cast(Callable[..., Any], intrinsic(typer))


def broadcast(builder: Any, word: Any, bitset: BitsetType) -> Any:
    """Emit the bitset each of whose words is this one."""
    first = builder.insert_element(ir.Constant(bitset.vector, None), word, WORD(0))
    from_first = ir.Constant(ir.VectorType(ir.IntType(32), bitset.vector.count), None)
    return builder.shuffle_vector(first, first, from_first)


def _address(context: Any, builder: Any, array_type: Any, array: Any, place: Any, of: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    place = place if place.type == WORD else builder.zext(place, WORD)
    return builder.gep(builder.bitcast(data, of.as_pointer()), [place], inbounds=True)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@instruction
def load(_: Any, bitsets: Any, place: Any) -> Any:
    result = BitsetType(bitsets.dtype.size // 8)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = _address(context, builder, bitsets, *arguments, result.vector)
        return builder.load(address, align=8)

    return result(bitsets, place), emit


@instruction
def store(_: Any, bitsets: Any, place: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = _address(context, builder, bitsets, *arguments[:2], value.vector)
        builder.store(arguments[2], address, align=8)

    return types.void(bitsets, place, value), emit


@instruction
def has(_: Any, bitsets: Any, bit: Any) -> Any:
    """Whether a bit is set, counting through the whole array."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array, place = arguments
        cell = _address(context, builder, bitsets, array, builder.lshr(place, WORD(6)), WORD)
        shifted = builder.lshr(builder.load(cell), builder.and_(place, WORD(63)))
        return builder.trunc(shifted, ir.IntType(1))

    return types.boolean(bitsets, types.int64), emit


@instruction
def uniform(_: Any, flag: Any, like: Any) -> Any:
    """All ones or all zeros, as wide as the bitsets in the array `like`."""
    result = BitsetType(like.dtype.size // 8)

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return broadcast(builder, builder.sext(arguments[0], WORD), result)

    return result(types.boolean, like), emit


@instruction
def occupied(_: Any, bitset: Any) -> Any:
    """Whether any bit is set."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.or.v{bitset.vector.count}i64"
        return builder.icmp_unsigned("!=", _call(builder, name, WORD, *arguments), WORD(0))

    return types.boolean(bitset), emit


@instruction
def population(_: Any, bitset: Any) -> Any:
    """How many bits are set."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        shape = f"v{bitset.vector.count}i64"
        each = _call(builder, f"llvm.ctpop.{shape}", bitset.vector, *arguments)
        return _call(builder, f"llvm.vector.reduce.add.{shape}", WORD, each)

    return types.int64(bitset), emit


@instruction
def equal_bytes(_: Any, rows: Any, row: Any, others: Any, other: Any) -> Any:
    """In how many places two rows agree, of byte arrays (row, 16)."""
    sixteen = ir.VectorType(ir.IntType(8), 16)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        left = builder.load(_address(context, builder, rows, *arguments[:2], sixteen), align=1)
        right = builder.load(_address(context, builder, others, *arguments[2:], sixteen), align=1)
        flags = builder.bitcast(builder.icmp_unsigned("==", left, right), ir.IntType(16))
        return builder.ctpop(builder.zext(flags, WORD))

    return types.int64(rows, row, others, other), emit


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
def _next_member(_: Any, builder: Any, __: Any, arguments: Any, result: Any) -> None:
    """Take the lowest bit off the lowest word that has one. The only branch is for the end."""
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
