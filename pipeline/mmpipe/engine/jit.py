"""Decorators that compile functions with numba: on first use, without the GIL, cached on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from mmpipe.engine.jit_cache import enable_cache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

# A bare function has no numba runtime. It cannot allocate, but neither does it count references,
# which would cost two atomic operations for each array of a table on every call.
_BARE = {**_OPTIONS, "_nrt": False}
INLINED = {**_BARE, "forceinline": True, "no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return cast(Function, enable_cache(numba.njit(**_OPTIONS)(function)))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def bare_kernel(function: Function) -> Function:
    """Compile a kernel that allocates nothing: its caller brings the arrays that it fills."""
    return cast(Function, enable_cache(numba.njit(**_BARE)(function)))


def inlined(function: Function) -> Function:
    """Compile a helper that allocates nothing, into the body of each caller."""
    return cast(Function, numba.njit(**INLINED)(function))
