"""Keeps compiled kernels on disk, as numba's own cache does, less four faults of that cache.

- It watches one source file, so a helper or a constant from another module goes stale.
- It numbers its files through an index that it rewrites without a lock: two workers that compile
  two signatures at once can leave one signature pointing at the other's code.
- It fails at import when neither the install nor the home folder can be written.
- A full disk or a damaged file fails the call.
"""

import os
import pickle
import re
import stat
import tempfile
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from numba.core.runtime import rtsys


def keep_on_disk(dispatcher: Any) -> Any:
    """Give a numba function a cache, unless there is nowhere to write one."""
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError, OSError):
            bare = dispatcher.targetoptions.get("_nrt") is False
            dispatcher._cache = (_BareCache if bare else _Cache)(dispatcher.py_func)
    return dispatcher


def _sources(module: str, file: Path) -> list[Path]:
    """A module's file, and those of the modules of its package that it imports at any remove."""
    package, depth = module.partition(".")[0], module.count(".") + (file.stem == "__init__")
    found = [file]
    for source in found:
        for name in _imports(source, package):
            path = file.parents[depth].joinpath(*name.split("."))
            files = (path.with_suffix(".py"), path / "__init__.py")
            found += [file for file in files if file not in found and file.is_file()]
    return found


@cache
def _imports(source: Path, package: str) -> list[str]:
    """Each `a` and `a.b` of the file's `from a import b`: either may be a module."""
    pattern = rf"^from ({package}\b[\w.]*) import (\([^)]*|.*)"
    return [
        module + suffix
        for module, names in re.findall(pattern, source.read_text("utf-8"), re.MULTILINE)
        for suffix in ["", *(f".{name}" for name in re.findall(r"\b[a-z_]+\b", names))]
    ]


@cache
def _stamp(module: str, file: Path) -> str:
    texts = [source.read_bytes() for source in _sources(module, file)]
    return sha256(b"\0".join([numba.__version__.encode(), *texts])).hexdigest()[:16]


class _TemporaryLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """The last resort. Cached code is run, so the folder must be this user's alone."""

    def get_cache_path(self) -> str:
        folder = Path(tempfile.gettempdir(), f"mmpipe-kernels-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid != os.getuid() or status.st_mode != stat.S_IFDIR | 0o700:
            raise PermissionError(f"{folder} is not private")
        return str(folder / self.get_suitable_cache_subpath(self._py_file))


class _Places(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*caching.CompileResultCacheImpl._locator_classes, _TemporaryLocator)


class _Files(caching.IndexDataCacheFile):  # type: ignore[misc]
    """No index: a file is named after the sources, signature and processor that it is for."""

    def __init__(self, folder: str, name: str, stamp: str) -> None:
        super().__init__(folder, name, stamp)
        self.folder, self.name, self.stamp = Path(folder), name, stamp

    def file_name(self, key: object) -> str:
        return f"{self.name}.{self.stamp}.{sha256(repr(key).encode()).hexdigest()[:16]}.nbc"

    def load(self, key: object) -> object:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return self._load_data(self.file_name(key))
        return None

    def save(self, key: object, compiled: object) -> None:
        self._save_data(self.file_name(key), compiled)  # written aside, then renamed
        for file in self.folder.glob(f"{self.name}.*.nbc"):
            if self.stamp not in file.name:
                file.unlink(missing_ok=True)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Places

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = _stamp(function.__module__, Path(function.__code__.co_filename))
        name = re.sub(r"-\d+\.", ".", self._impl.filename_base)  # less the line number
        self._cache_file = _Files(self.cache_path, name, stamp)

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _BareCache(_Cache):
    def load_overload(self, signature: object, context: object) -> object:
        """Skip readying the whole compiler: it takes far longer than loading a bare kernel."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)
