"""Compile functions with numba: on first use, without the GIL, and once for all processes.

numba's own disk cache will not do. It watches only a function's own file, and fails at import if no
folder can be written. Its files have no checksum, so damaged machine code crashes the process, and
their index has no lock, so two workers can leave one signature pointing at the other's code.
"""

import fcntl
import gc
import logging
import os
import pickle
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types
from numba.core import event
from numba.core.caching import NullCache, UserWideCacheLocator
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from mmpipe.engine.budget import COMPILE_TIME
from mmpipe.game import rules

Function = TypeVar("Function", bound=Callable[..., Any])

ENGINE = Path(__file__).parent

#: The constants of `game.rules` that the engine imports. Kernels may compile their values in.
RULES_CONSTANTS = ("ABSENT", "MISPLACED", "EXACT", "MAX_LENGTH", "NO_SYMBOL")

#: Entries for other sources are kept this long, since another install may share the folder.
KEEP_SECONDS = 7 * 24 * 3600

_LOG = logging.getLogger(__name__)

# Compiled code does without numba's runtime. It cannot allocate, but neither does it count
# references, which would cost two atomic operations for each array of a table on every call.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. Its caller brings the arrays that it fills."""
    # Left unset, `forceinline` would be inherited from an inlined function that calls the kernel,
    # which would then get no machine code.
    compiled = numba.njit(**_OPTIONS, forceinline=False, pipeline_class=_Compiler)(function)
    return cast(Function, _cached(compiled))


def inlined(function: Function) -> Function:
    """Compile a function into the body of each kernel that calls it."""
    _inline_calls(function, lambda _: function)
    return function


def inlined_method(method: Function) -> Function:
    """Compile `method(x, ...)` into the body of the method of that name in the named tuple `x`."""
    _inline_calls(method, lambda first: getattr(first.instance_class, method.__name__))
    return method


# Inlining


def _inline_calls(called: Any, choose: Callable[[Any], Any]) -> None:
    """Make compiled calls of `called` run the function chosen for their first argument's type.

    That is compiled once for each signature. numba's decorators would compile it again for each
    constant argument (`njit`) or for each kind of caller (`overload`).
    """

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(called)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            compiled = types.Dispatcher(_inlinable(choose(arguments[0])))
            return compiled.get_call_type(self.context, arguments, keywords)

    infer_global(called, types.Function(Typing))

    @lower_builtin(called, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        compiled = types.Dispatcher(_inlinable(choose(signature.args[0])))
        return context.get_function(compiled, signature)(builder, arguments)


@cache
def _inlinable(function: Any) -> Any:
    options = {"forceinline": True, "no_cpython_wrapper": True, "pipeline_class": _Compiler}
    return numba.njit(**_OPTIONS, **options)(function)


# Optimising each piece of code once


#: The first of these passes of numba drops references, which are not counted here. The others fuse
#: array expressions, or serve features that no kernel uses and that would then fail to compile.
_UNUSED_PASSES = {
    *("ir_legalization", "nopython_rewrites", "with_lifting", "inline_inlinables"),
    *("find_literally", "literal_unroll", "LiteralPropagation"),
}


class _Compiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        library = _InlineLibrary if self.state.flags.forceinline else _KernelLibrary
        self.state.library = library(self.state.targetctx.codegen(), "mmpipe")
        self.state.library.enable_object_caching()
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0].name() not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A kernel's LLVM code. numba would optimise it three times, to remove reference counts."""

    def add_ir_module(self, module: Any) -> None:
        if module.name == "wrapper":  # it only unpacks the arguments, once for each call
            for function in module.functions:
                if not function.is_declaration:
                    function.attributes.update(("noinline", "optnone"))
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _InlineLibrary(_KernelLibrary):
    """An inlined function's LLVM code, which is optimised only as a part of a kernel.

    numba would also optimise it and make machine code of it at each level of inlining.
    """

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()  # what callers link
        for function in self._shared_module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                function.linkage = "linkonce_odr"  # as numba does; private names must stay private
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # which gets no machine code


# The cache


def _cached(dispatcher: Any) -> Any:
    """Give a numba function a disk cache and return it. It gets none if nothing is writable."""
    if numba.config.DISABLE_JIT:
        return dispatcher
    name = f"{dispatcher.py_func.__module__}.{dispatcher.py_func.__qualname__}"
    if not name.startswith(f"{__package__}."):
        raise ValueError(f"{name} must be in mmpipe.engine: the cache watches no other sources")
    entries, load_or_compile = KernelCache(name, dispatcher), dispatcher.compile

    def compile_once(signature: Any) -> Any:
        # numba's lock comes first, so that two threads cannot each hold one of the two.
        with global_compiler_lock, entries.lock(signature), _garbage_collection_paused():
            return load_or_compile(signature)

    # CPython maps and unmaps 16 KiB of stack whenever a call crosses the end of the last piece,
    # which took a tenth of the time of compiling. A huge frame gets a piece with room to spare.
    compile_once.__code__ = compile_once.__code__.replace(co_stacksize=2**16)
    dispatcher._cache, dispatcher.compile = entries, compile_once
    return dispatcher


class KernelCache(NullCache):  # type: ignore[misc]
    """One kernel's machine code on disk: a file for each signature and processor."""

    def __init__(self, name: str, dispatcher: Any) -> None:
        self._name, self._context = name, dispatcher.targetctx

    @contextmanager
    def lock(self, signature: Any) -> Iterator[None]:
        """Wait until no other process is compiling this entry, and keep the others waiting."""
        with ExitStack() as held:
            with suppress(OSError):  # without a lock, a process only repeats another's work
                fcntl.flock(held.enter_context(self._path(signature).open("ab")), fcntl.LOCK_EX)
            yield

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            if payload := read_entry(self._path(signature)):
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *pickle.loads(payload))
        _log_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # those are addresses in this process
            with suppress(OSError):
                write_entry(self._path(signature), dumps(compiled._reduce()))

    def _path(self, signature: Any) -> Path:
        key = _short_hash((signature, self._context.codegen().magic_tuple()))
        return cache_folder() / f"{self._name}.{source_hash()}.{key}.nbc"


def read_entry(path: Path) -> bytes | None:
    """Return an entry's payload, or None if the file is damaged or incomplete."""
    checksum, _, payload = path.read_bytes().partition(b"\n")
    return payload if checksum == _checksum(path, payload) else None


def write_entry(path: Path, payload: bytes) -> None:
    """Write an entry, and delete the expired entries of other sources."""
    path.write_bytes(_checksum(path, payload) + b"\n" + payload)
    for file in path.parent.glob("*.nbc"):
        if file.stat().st_mtime < time.time() - KEEP_SECONDS and source_hash() not in file.name:
            file.unlink()


@cache
def source_hash() -> str:
    """Hash everything that compiled code depends on, apart from its signature and processor."""
    (ENGINE / "jit.py").stat()  # an install without sources has nothing to tell it apart
    sources = [file.read_bytes() for file in sorted(ENGINE.rglob("*.py"))]
    constants = [getattr(rules, name) for name in RULES_CONSTANTS]
    versions = sys.implementation.cache_tag, numba.__version__, np.__version__
    return _short_hash((sha256(b"\0".join(sources)).digest(), constants, versions))


@cache
def cache_folder() -> Path:
    """Return the first writable folder for the cache, or raise OSError."""
    chosen = [Path(numba.config.CACHE_DIR)] if numba.config.CACHE_DIR else []
    user_cache = Path(UserWideCacheLocator(kernel, __file__).get_cache_path()).parent
    for parent in (*chosen, ENGINE / "__pycache__", user_cache):
        with suppress(OSError):
            folder = parent / "mmpipe-kernels"
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return _private_temporary_folder()


def _private_temporary_folder() -> Path:
    """Return a temporary folder that only this user can write, since cached code gets run."""
    folder = Path(tempfile.gettempdir(), f"mmpipe-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode != stat.S_IFDIR | 0o700:
        raise PermissionError(f"{folder} is not private")
    return folder


def _checksum(path: Path, payload: bytes) -> bytes:
    """Hash a payload with its file's name, so that one entry cannot pass for another."""
    return sha256(path.name.encode() + payload).hexdigest().encode()


def _short_hash(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:16]


# Waiting for the compiler


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Pause the cycle collector, which would take a tenth of the time of compiling."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _log_compiling() -> None:
    """Account for the wait, once in each process."""
    _LOG.info("compiling kernels, which later runs load from the cache")


class _CompileTimer(event.Listener):  # type: ignore[misc]
    """Keeps the time under numba's compiler lock, cache loads included, off every budget."""

    def on_start(self, _: Any) -> None:
        COMPILE_TIME.start()

    def on_end(self, _: Any) -> None:
        COMPILE_TIME.stop()


event.register("numba:compiler_lock", _CompileTimer())
