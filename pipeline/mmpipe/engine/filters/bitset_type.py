"""A numba type for bitsets: an LLVM vector of words, with `&`, `|`, `^`, `~` and `for`.

LLVM's vectors are portable: AVX2 or NEON where there is such a thing, plain words elsewhere.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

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
        self.words = bitset.vector.count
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
        single = signature.args[0].words == 1  # then the state can stay in registers
        place = WORD(0) if single else builder.cttz(unfinished, cgutils.true_bit)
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
