"""Sets of positions as 64-bit masks, and saturating arithmetic for counts.

Capped sums and products of counts equal the true result or `TOO_MANY`, whichever is less. So a
count never wraps round, and a count of 0 is never an accident of overflow.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from mmpipe.engine.jit import inlined

Uint64s = NDArray[np.uint64]
Structs = NDArray[Any]  # a structured array
Struct = Any  # one of its items

TOO_MANY = 2**63 - 1  # where counts saturate
NOWHERE, ONE = np.uint64(0), np.uint64(1)


@intrinsic  # type: ignore[untyped-decorator]
def size(_typing: Any, positions: Any) -> Any:
    """Return the number of positions in a set."""
    return types.int64(types.uint64), lambda _, builder, __, words: builder.ctpop(words[0])


@intrinsic  # type: ignore[untyped-decorator]
def first(_typing: Any, positions: Any) -> Any:
    """Return the lowest position in a set, unsigned so that indexing needs no sign check."""

    def emit(context: Any, builder: Any, _: Any, words: Any) -> Any:
        return builder.cttz(words[0], context.get_constant(types.boolean, False))

    return types.uint64(types.uint64), emit


@inlined
def only(position: int) -> np.uint64:
    """Return the set of one position."""
    return ONE << np.uint64(position)


@inlined
def everywhere(length: int) -> np.uint64:
    """Return the set of all the positions of a code."""
    return ~NOWHERE >> np.uint64(64 - length)


@inlined
def capped_sum(a: int, b: int) -> int:
    return min(a, TOO_MANY - b) + b


@inlined
def capped_product(a: int, b: int) -> int:
    small = (a | b) < 2**31
    return a * b if small or b == 0 or a <= TOO_MANY // b else TOO_MANY
