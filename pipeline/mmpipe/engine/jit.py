"""How kernels are compiled: without the GIL, on first use, and once for each install."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(nogil=True, error_model="numpy")(function))
