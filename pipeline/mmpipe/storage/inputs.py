"""Listing the files of `input.path`, each once and under a unique name."""

import os
import posixpath
import re
import socket
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from itertools import groupby, takewhile
from typing import BinaryIO, NamedTuple

from mmpipe.config.credentials import redacted_errors
from mmpipe.config.input import InputFormat
from mmpipe.config.run import Config
from mmpipe.errors import ConfigError, Fatal, RunError, TransientError
from mmpipe.game.rulebook import CodesColumn
from mmpipe.parsing.values import printable
from mmpipe.read.batch import Span
from mmpipe.read.registry import FileFormat, known_extension, why_no_records
from mmpipe.storage.folder import locate
from mmpipe.storage.ranges import BlockCache
from mmpipe.storage.stores import Entry, FileVersion, Store

_WILDCARD = re.compile(r"[*?[]")
_HIDDEN = ("_", ".")
_BOOKKEEPING = re.compile(r"_mmpipe.*|_SUCCESS|\.git.*|\.DS_Store|\..*\.crc")  # not worth naming
_NAMES_SHOWN = 5


@dataclass(frozen=True)
class InputFile:
    """A file to read, with the version that it had when the run listed it."""

    name: str  # the `source` column
    store: Store
    path: str
    version: FileVersion | None  # None: a broken link, a pipe or the like

    @property
    def size(self) -> int:
        return self.version.size if self.version else 0

    @property
    def etag(self) -> str | None:
        """A strong ETag, which stands for the file's bytes as well as their hash would."""
        return self.version.etag if self.version else None

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Open the file for reading. Raises RunError if it has changed since it was listed."""
        if self.version is None:
            raise RunError(f"{self.name} is a broken link, or not a regular file")
        if self.store.is_local:  # elsewhere, each look is a request
            self.check_unchanged()
        try:
            with self.store.open(self.path, self.version) as file:
                yield file
        except (TransientError, Fatal):
            raise
        except Exception:
            self.check_unchanged()  # a change is the likelier cause, and the clearer
            raise
        if not (self.etag and self.store.reads_conditionally):
            self.check_unchanged()

    def check_unchanged(self) -> None:
        version = self.store.version(self.path)
        if version is None:
            raise RunError(
                f"{self.store.show(self.path)} cannot be seen from {socket.gethostname()}: it was "
                "removed during the run, or a worker has no access to it under that path"
            )
        if version != self.version:
            raise RunError(f"{self.name} changed during the run")


class Shard(NamedTuple):
    """The records of an input file that become one part of the output."""

    file: InputFile
    format: FileFormat
    content: str  # the digest of the file's bytes
    number: int
    span: Span
    rows: int | None  # None: not counted. In plain JSON lines, blank ones count
    seconds: float  # estimated
    weight: float  # its share of a full task


class InputListing(NamedTuple):
    files: list[InputFile]  # in the order of `input.path`, then of name
    left_out: list[str]  # a phrase for each kind of file that is not read


class _Match(NamedTuple):
    entry: Entry
    left_out_as: str | None = None
    is_named: bool = False  # the user spelt out its whole path


def find_input(config: Config) -> InputListing:
    """List the input's files. Raises ConfigError if one of its paths matches none."""
    with redacted_errors(config, "cannot list the input"):
        return _find(config)


def changed_files(files: Iterable[InputFile]) -> list[InputFile]:
    """Return the files that have changed or gone since they were listed."""
    changed = []
    for store, group in groupby(files, lambda file: file.store):
        listed = list(group)
        versions = zip(listed, store.versions([file.path for file in listed]), strict=True)
        changed += [file for file, now in versions if now is None or now != file.version]
    return changed


def _find(config: Config) -> InputListing:
    output_store, output_path = locate(
        config.output.path, config.output.storage_options, "output.path"
    )
    output = output_store.identity(output_path) + "/"
    roots: list[tuple[Store, str]] = []
    taken: dict[tuple[object, str], tuple[Store, Entry]] = {}
    skipped: dict[tuple[object, str], tuple[str, str]] = {}  # kind and name
    word_lists = _word_lists(config)
    shared_cache = cache(BlockCache.create)
    for location in config.input.path:
        store, path = locate(location, config.input.storage_options, "input.path")
        store = store.cached(shared_cache)
        if f"{store.identity(path)}/".startswith(output):
            raise ConfigError(f"input.path: {location} lies in output.path; keep the two apart")
        root, matches = _expand(store, path, output, config.input.format)
        system, readable, unread = store.system, 0, {}
        for entry, kind, is_named in matches:
            identity = store.identity(entry.path)
            if f"{identity}/".startswith(output):
                continue
            if store.is_local and identity in word_lists and not is_named:
                kind = "the word list"
            if kind is None:
                taken.setdefault((system, identity), (store, entry))
                readable += 1
            else:
                unread[system, identity] = kind, _relative(entry.path, root)
        if not readable:
            cause = "".join(f"; left out {each}" for each in _by_kind(unread.values()))
            raise ConfigError(printable(f"input.path: no file matches {location}{cause}"))
        roots.append((store, root))
        skipped |= unread
    left_out = _by_kind(each for place, each in skipped.items() if place not in taken)
    return InputListing(_named(list(taken.values()), roots), left_out)


def _word_lists(config: Config) -> set[str]:
    """Return the real paths of the files that `rules.codes` and `rules.guesses` name."""
    lists = (config.rules.codes, config.rules.guesses) if config.rules else ()
    paths = [each.path if isinstance(each, CodesColumn) else each for each in lists]
    return {os.path.realpath(os.path.expanduser(path)) for path in paths if isinstance(path, str)}


def _expand(
    store: Store, path: str, output: str, declared: InputFormat | None
) -> tuple[str, Iterator[_Match]]:
    """Expand a path or glob into (root, files).

    The root is the part before the first wildcard, so adding a file never renames a source.
    """
    root, patterns = path, list[str]()
    # A name that exists is no pattern, though it may hold a `[`.
    while store.has_folders and _WILDCARD.search(root) and store.entry(root) is None:
        root, pattern = posixpath.split(root)
        patterns.insert(0, pattern)
    entry = store.entry(root)
    if entry is None or (patterns and not entry.is_folder):
        return root, iter(())
    if entry.is_folder and entry.version and not patterns:
        raise ConfigError(
            f"input.path: {store.show(path)} is both an object and a folder; "
            "add /* to read the folder, or rename one of them"
        )
    if entry.is_folder:
        return root, _walk(store, root, patterns, frozenset({output}), declared)
    if entry.version is None:
        raise ConfigError(f"input.path: {store.show(path)} is a broken link or not a regular file")
    return posixpath.dirname(store.without_query(root)), iter([_Match(entry, is_named=True)])


def _walk(
    store: Store,
    folder: str,
    patterns: Sequence[str],
    barred: frozenset[str],
    declared: InputFormat | None,
) -> Iterator[_Match]:
    """Find the files under a folder that match a glob, given as one pattern for each level.

    `barred` holds the output and this folder's ancestors, to which a link may lead back.
    fsspec's glob would skip linked folders in silence, and Python's reads only the local disk.
    """
    if (identity := store.identity(folder) + "/") in barred:
        return
    pattern, *rest = patterns or ["**"]
    if pattern == "**" and rest:
        yield from _walk(store, folder, rest, barred, declared)
    children = list(store.children(folder))
    names = {entry.name for entry in children}
    for entry in children:
        if entry.name != pattern and not fnmatchcase(entry.name, pattern):
            continue
        if rest and not entry.is_folder:
            continue
        if entry.name.startswith(_HIDDEN) and not pattern.startswith(entry.name[0]):
            if not _BOOKKEEPING.fullmatch(entry.name):
                yield _Match(entry, "names that begin with _ or a dot")
        elif entry.is_folder:
            deeper = patterns if pattern == "**" else rest
            yield from _walk(store, entry.path, deeper, barred | {identity}, declared)
        elif pattern.endswith("*"):
            yield _Match(entry, why_no_records(entry.name, names, declared))
        else:  # the user spelt out the end of its name, as in *.md or *.json
            is_asked_for = entry.name == pattern or not known_extension(entry.name)
            yield _Match(entry, None if is_asked_for else why_no_records(entry.name, names, None))


def _named(entries: list[tuple[Store, Entry]], roots: list[tuple[Store, str]]) -> list[InputFile]:
    """Name each file by its path from the roots' common folder."""
    one_store = len({store.system for store, _ in roots}) == 1
    root = _common([root for _, root in roots])
    files = []
    for store, entry in entries:
        path = store.without_query(entry.path)
        name = _relative(path, root) if one_store else store.show(path)
        if not store.has_folders:  # the path is a whole URL, which may have a login
            name = re.sub(r"//[^/]*@", "//", name)
        name = os.fsencode(name).decode(errors="backslashreplace")
        files.append(InputFile(name, store, entry.path, entry.version))
    for name, count in Counter(file.name for file in files).items():
        if count > 1:
            raise ConfigError(printable(f"input.path: {count} files would be called {name}"))
    return files


def _common(folders: list[str]) -> str:
    """Return the folders' common ancestor. `os.path.commonpath` would mangle a URL's `//`."""
    steps = zip(*(folder.split("/") for folder in folders), strict=False)
    return "/".join(step[0] for step in takewhile(lambda step: len(set(step)) == 1, steps))


def _relative(path: str, root: str) -> str:
    return path.removeprefix(root).lstrip("/")


def _by_kind(files: Iterable[tuple[str, str]]) -> list[str]:
    """Word a list of (kind, name) as a phrase for each kind."""
    phrases = []
    for kind, group in groupby(sorted(files), key=lambda file: file[0]):
        names = [name for _, name in group]
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        phrases.append(printable(f"{', '.join(names[:_NAMES_SHOWN])}{more} ({kind})"))
    return phrases
