"""How kernels are compiled: without the GIL, on first use, and once for each install."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from mmpipe.engine.jit_cache import keep_on_disk

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

# Without numba's runtime nothing can be allocated, and in return no array is reference-counted:
# otherwise each call that is handed a table pays two atomic operations for each of its arrays.
_BARE = {**_OPTIONS, "_nrt": False}
INLINED = {**_BARE, "forceinline": True, "no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return cast(Function, keep_on_disk(numba.njit(**_OPTIONS)(function)))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def bare_kernel(function: Function) -> Function:
    """Compile a kernel that allocates nothing: its caller brings the arrays that it fills."""
    return cast(Function, keep_on_disk(numba.njit(**_BARE)(function)))


def inlined(function: Function) -> Function:
    """Compile a helper that allocates nothing, into the body of each caller."""
    return cast(Function, numba.njit(**INLINED)(function))
