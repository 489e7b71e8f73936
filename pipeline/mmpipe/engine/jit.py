"""Decorators that compile functions with numba: on first use, without the GIL, cached on disk."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from mmpipe.engine.budget import COMPILE_TIME
from mmpipe.engine.jit_cache import enable_cache, in_engine

Function = TypeVar("Function", bound=Callable[..., Any])

_LOG = logging.getLogger(__name__)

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


class _CompileTimer(event.Listener):  # type: ignore[misc]
    """Keeps the time under numba's compiler lock, cache loads included, off every budget."""

    def on_start(self, _: Any) -> None:
        COMPILE_TIME.start()

    def on_end(self, _: Any) -> None:
        COMPILE_TIME.stop()


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Logs the first kernel that a process has to compile, to account for the wait."""

    logged = False

    def on_start(self, started: Any) -> None:
        if not self.logged and in_engine(started.data["dispatcher"].py_func):
            self.logged = True
            _LOG.info("compiling kernels, which later runs load from the cache")

    def on_end(self, _: Any) -> None:
        """Do nothing."""


event.register("numba:compiler_lock", _CompileTimer())
event.register("numba:compile", _CompileNotice())
