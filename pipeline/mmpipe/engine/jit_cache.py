"""Cache compiled kernels on disk, keyed by the content of the engine's sources.

numba's hook for cache locators lets `Locator` say where the cache is and when it is stale. numba
itself watches only a function's own file, and fails at import if no folder can be written.

The hook does not reach how entries are stored or loaded, so `enable_cache` also replaces two
private parts of each kernel's cache:

- The files. numba's have no checksum, so damaged machine code crashes the process. They are
  numbered through an index that is rewritten without a lock, so two workers can leave one signature
  pointing at the other's code. And a full disk fails the call.
- Loading. numba first initialises its whole compiler, which most kernels do not need.

A numba without those parts keeps its own, and still uses the locator.
"""

import os
import pickle
import stat
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import numba
import numpy as np
from numba.core.caching import UserWideCacheLocator
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from mmpipe.game import rules

ENGINE = Path(__file__).parent

#: The constants of `game.rules` that the engine imports. Kernels may compile their values in.
RULES_CONSTANTS = ("ABSENT", "MISPLACED", "EXACT", "MAX_LENGTH", "MAX_TURNS", "NO_SYMBOL")

#: Entries for other sources are kept this long, since another install may share the folder.
KEEP_SECONDS = 7 * 24 * 3600

_NUMBA_LOCATORS = (
    "UserProvidedCacheLocator,InTreeCacheLocator,UserWideCacheLocator,"
    "IPythonCacheLocator,ZipCacheLocator"
)
_SETTING_LOCK = threading.Lock()


def enable_cache(dispatcher: Any) -> Any:
    """Give a numba function a disk cache and return it. It gets none if nothing is writable."""
    if numba.config.DISABLE_JIT:
        return dispatcher
    name = f"{dispatcher.py_func.__module__}.{dispatcher.py_func.__qualname__}"
    if not in_engine(dispatcher.py_func):
        raise ValueError(f"{name} must be in mmpipe.engine: the cache watches no other sources")
    with suppress(OSError), _locator_installed():
        dispatcher.enable_caching()
        kernel_cache = getattr(dispatcher, "_cache", None)
        if hasattr(kernel_cache, "_cache_file"):
            dispatcher._cache._cache_file = ChecksummedFiles(cache_folder(), name)
        if hasattr(kernel_cache, "_load_overload") and not dispatcher.targetoptions.get(
            "_nrt", True
        ):
            dispatcher._cache.load_overload = partial(_load_without_compiler, kernel_cache)
    return dispatcher


@dataclass(frozen=True)
class Locator:
    """numba's cache locator interface, for the engine's functions only."""

    _py_file: str  # numba names it in warnings

    @classmethod
    def from_function(cls, function: Any, file: str) -> Self | None:
        return cls(file) if in_engine(function) else None

    def get_cache_path(self) -> str:
        return str(cache_folder())

    def ensure_cache_path(self) -> None:
        """Do nothing: `cache_folder` made it, and a failed write only costs the entry."""

    def get_source_stamp(self) -> str:
        return source_hash()

    def get_disambiguator(self) -> str:
        return source_hash()


@dataclass(frozen=True)
class ChecksummedFiles:
    """One kernel's entries: a file for each key (signature and processor), with no index.

    A file that is damaged, cut short or still being written fails its checksum and is a miss.
    """

    folder: Path
    kernel: str

    def load(self, key: object) -> object:
        with suppress(OSError):
            path = self._path(key)
            checksum, _, payload = path.read_bytes().partition(b"\n")
            if checksum == _checksum(path, payload):
                return pickle.loads(payload)
        return None

    def save(self, key: object, compiled: object) -> None:
        path, payload = self._path(key), dumps(compiled)
        with suppress(OSError):
            path.write_bytes(_checksum(path, payload) + b"\n" + payload)
            for file in self.folder.glob("*.nbc"):
                expired = file.stat().st_mtime < time.time() - KEEP_SECONDS
                if expired and source_hash() not in file.name:
                    file.unlink()

    def _path(self, key: object) -> Path:
        return self.folder / f"{self.kernel}.{source_hash()}.{_short_hash(key)}.nbc"


@cache
def source_hash() -> str:
    """Hash everything that compiled code depends on, apart from its signature and processor."""
    (ENGINE / "jit_cache.py").stat()  # an install without sources has nothing to tell it apart
    sources = [file.read_bytes() for file in sorted(ENGINE.rglob("*.py"))]
    constants = [getattr(rules, name) for name in RULES_CONSTANTS]
    versions = sys.implementation.cache_tag, numba.__version__, np.__version__
    return _short_hash((sha256(b"\0".join(sources)).digest(), constants, versions))


@cache
def cache_folder() -> Path:
    """Return the first writable folder for the cache, or raise OSError."""
    chosen = [Path(numba.config.CACHE_DIR)] if numba.config.CACHE_DIR else []
    user_cache = Path(UserWideCacheLocator(enable_cache, __file__).get_cache_path()).parent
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


@contextmanager
def _locator_installed() -> Iterator[None]:
    """Put `Locator` first for a moment. The usual ones follow, for other threads' functions."""
    with _SETTING_LOCK:
        before = numba.config.CACHE_LOCATOR_CLASSES
        numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.Locator,{before or _NUMBA_LOCATORS}"
        try:
            yield
        finally:
            numba.config.CACHE_LOCATOR_CLASSES = before


def _load_without_compiler(kernel_cache: Any, signature: object, context: object) -> object:
    """Load a kernel that allocates nothing, which needs only the runtime's symbols."""
    rtsys.initialize(context)
    return kernel_cache._load_overload(signature, context)


def in_engine(function: Any) -> bool:
    return str(function.__module__).startswith(f"{__package__}.")


def _checksum(path: Path, payload: bytes) -> bytes:
    """Hash a payload with its file's name, so that one entry cannot pass for another."""
    return sha256(path.name.encode() + payload).hexdigest().encode()


def _short_hash(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:16]
