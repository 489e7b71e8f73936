"""Sets of positions as 64-bit words, and counts that stop at the top of int64.

Capped sums and products of counts equal the true result or `TOO_MANY`, whichever is less. So a
count never wraps round, and a count of 0 is never an accident of overflow.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from mmpipe.engine.jit import inlined

Words = NDArray[np.uint64]
Records = NDArray[Any]
Record = Any

TOO_MANY = 2**63 - 1
NOWHERE, ONE = np.uint64(0), np.uint64(1)


@intrinsic  # type: ignore[untyped-decorator]
def size(_typing: Any, positions: Any) -> Any:
    """How many positions a set holds."""
    return types.int64(types.uint64), lambda _, builder, __, words: builder.ctpop(words[0])


@intrinsic  # type: ignore[untyped-decorator]
def first(_typing: Any, positions: Any) -> Any:
    """The lowest position in a set. It is unsigned, so indexing with it needs no sign check."""

    def emit(context: Any, builder: Any, _: Any, words: Any) -> Any:
        return builder.cttz(words[0], context.get_constant(types.boolean, False))

    return types.uint64(types.uint64), emit


@inlined
def only(position: int) -> np.uint64:
    """The set of one position."""
    return ONE << np.uint64(position)


@inlined
def everywhere(length: int) -> np.uint64:
    return ~NOWHERE >> np.uint64(64 - length)


@inlined
def capped_sum(a: int, b: int) -> int:
    return min(a, TOO_MANY - b) + b


@inlined
def capped_product(a: int, b: int) -> int:
    small = (a | b) < 2**31
    return a * b if small or b == 0 or a <= TOO_MANY // b else TOO_MANY
