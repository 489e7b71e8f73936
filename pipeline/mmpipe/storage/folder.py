"""A folder that one run writes at a time. Files appear atomically, each with a checkpoint.

`Folder.reusable` is the rule for using a file again, and `Folder.check` the rule for touching one.
"""

import os
import posixpath
import socket
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import filterfalse, islice
from typing import Any, BinaryIO, Generic, TypeVar, cast

from pydantic import BaseModel, ValidationError
from xxhash import xxh3_128_hexdigest

from mmpipe.errors import ConfigError, Fatal, RunError, StorageError
from mmpipe.storage.digests import HashingSink, checksummed, digest_of, name_digest, verified_bytes
from mmpipe.storage.lock import locked
from mmpipe.storage.stores import LocalStore, Store

SUCCESS = "_SUCCESS"

_STAGING, _CHECKPOINTS = "run-", "checkpoints"
_TRUST_SECONDS = 5.0  # how long a look at a remote lock holds, except before publishing
_NAMES_SHOWN = 3
#: What systems, editors and version control leave in a folder. No reader takes it for data.
_LITTER = (
    *(".DS_Store", ".ipynb_checkpoints", "lost+found", ".cache"),
    *(".git", ".gitattributes", ".gitignore", ".gitkeep"),
)

_MANIFEST_VERSION = 2
_RECEIPTS = "receipts"  # where the first release kept the checkpoints of generated files
_UNPROVEN = "files that mmpipe did not write, or that have changed since"

ContentsT = TypeVar("ContentsT", bound=BaseModel)

#: When this process last saw each run's lock.
_lock_seen: dict[str, float] = {}


def locate(location: str, options: Mapping[str, Any], key: str) -> tuple[Store, str]:
    """Split a path or URL into (store, path within it). `key` names the setting in errors."""
    if "://" not in location:
        return LocalStore(), os.path.abspath(location)
    # Imported here, as they would add a twentieth to a small run on a disk.
    import fsspec

    from mmpipe.storage.remote import HttpStore, HubStore, RemoteStore, option_error
    from mmpipe.storage.s3 import S3Store

    try:
        fs, path = fsspec.url_to_fs(location, **options)
    except ImportError as error:
        remedy = "install mmpipe[s3]" if "s3" in str(error).lower() else str(error)
        raise ConfigError(f"{key}: {location} needs another package: {remedy}") from None
    except (KeyError, TypeError, ValueError) as error:
        unusable = ConfigError(f"{key}: cannot use {location}: {error}")
        raise option_error(key, error) or unusable from None
    path = path.rstrip("/") or path
    protocols = [fs.protocol] if isinstance(fs.protocol, str) else fs.protocol
    if "file" in protocols:
        return LocalStore(), path
    stores: dict[str, type[RemoteStore]] = {"s3": S3Store, "http": HttpStore, "hf": HubStore}
    store = next((stores[each] for each in protocols if each in stores), RemoteStore)
    return store(location, options, key), path


class NotOurs(ConfigError, Fatal):
    """A folder holds a file that mmpipe may not replace. It stops the run, even from a worker."""


class Checkpoint(BaseModel, Generic[ContentsT]):
    """A record of what a file was made from, which lets a later run reuse it."""

    version: int = 2
    key: str  # the fingerprint of the input, the settings and the release
    size: int
    digest: str
    etag: str | None = None
    contents: ContentsT  # what the stage needs to know of the file without reading it


class NoContents(BaseModel):
    """For a checkpoint that says nothing more of its file, or when the rest is not wanted."""


@dataclass(frozen=True)
class Folder:
    """A folder of finished files, with a subfolder for its lock, checkpoints and drafts."""

    store: Store
    root: str
    state_name: str
    purpose: str = "output.path"  # the setting that names the folder
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # of this run
    scratch_name: str = ""

    @property
    def state(self) -> str:
        """The subfolder for the lock, checkpoints and drafts."""
        return posixpath.dirname(self.root) if self.scratch_name else self.path(self.state_name)

    @property
    def staging(self) -> str:
        """This run's folder for drafts. The next run removes it, which stops leftover tasks."""
        return f"{self.state}/{_STAGING}{self.token}"

    def path(self, name: str) -> str:
        return f"{self.root.rstrip('/')}/{name}"

    def __str__(self) -> str:
        return self.store.show(self.root)

    def scratch(self, name: str) -> "Folder":
        """Return a folder inside the state, under the same lock, for a stage's working files."""
        root = f"{self.state}/{name}"
        return Folder(self.store, root, self.state_name, self.purpose, self.token, name)

    # The lock

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the folder, and remove earlier runs' drafts. Raises LockedError."""
        try:
            self.store.make_folder(self.state)
        except StorageError:
            raise
        except OSError as error:
            raise RunError(f"cannot write to {self}: {error.strerror or error}") from None
        with locked(self.store, self.state, str(self)):
            self._remove_from_state(_STAGING)
            try:
                self.store.make_folder(self.staging)
                self.store.write(f"{self.staging}/held", b"")
                yield
            finally:
                _lock_seen.pop(self.token, None)
                with suppress(Exception):  # the next run removes what is left
                    self.store.remove_folder(self.staging)

    def check_locked(self, now: bool = False) -> None:
        """Raise Fatal unless this run still has the folder. A recent remote look does for `now`."""
        seen = None if now or self.store.is_local else _lock_seen.get(self.token)
        if seen is not None and time.monotonic() < seen + _TRUST_SECONDS:
            return
        if self.store.version(f"{self.staging}/held") is None:
            raise Fatal(
                f"this run's files in {self} cannot be seen from {socket.gethostname()}: a worker "
                "has no access to the folder under that path, or it was removed or taken over"
            )
        _lock_seen[self.token] = time.monotonic()

    # Whose files they are

    def names(self) -> list[str]:
        """Return the names of all that lies directly in the folder."""
        return [entry.name for entry in self.store.children(self.root)]

    def files(self) -> Iterator[str]:
        """Yield the names of the files at any depth, apart from the state and from litter."""
        if (root := self.store.entry(self.root)) and not root.is_folder:
            raise ConfigError(f"{self.purpose}: {self} is not a folder")
        return self._files_under(self.root, "")

    def _files_under(self, path: str, prefix: str) -> Iterator[str]:
        for entry in self.store.children(path):
            if entry.path == self.state or entry.name in _LITTER or entry.name.startswith(".nfs"):
                continue
            # A linked folder counts as a file, as we make none.
            if entry.is_folder and not (self.store.is_local and os.path.islink(entry.path)):
                yield from self._files_under(entry.path, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name

    def may_replace(self, name: str) -> bool:
        """Return whether a file is ours to replace or delete. A working file always is."""
        return True

    def check(self, names: Iterable[str], what: str = "files that mmpipe did not write") -> None:
        """Raise NotOurs unless each of these files may be replaced."""
        self.refuse(filterfalse(self.may_replace, names), what)

    def refuse(self, names: Iterable[str], what: str) -> None:
        """Raise NotOurs if there are any such files, and name the first few."""
        if found := list(islice(names, _NAMES_SHOWN + 1)):
            shown = ", ".join(found[:_NAMES_SHOWN]) + (" and more" if found[_NAMES_SHOWN:] else "")
            raise NotOurs(
                f"{self.purpose}: {self} holds {what}: {shown}; "
                "move them, or choose a new or empty folder"
            )

    # Writing and removing

    @contextmanager
    def publishing(self, name: str) -> Iterator[HashingSink]:
        """Open a file for writing. It appears only if the block raises nothing."""
        with self.store.draft(self.staging) as draft:
            yield (sink := HashingSink(draft.write))
            self.check_locked(now=True)
            self.store.make_folder(posixpath.dirname(path := self.path(name)))
            sink.etag = self.store.commit(draft, path, self.staging)

    def publish(self, name: str, data: bytes) -> None:
        """Write a small file atomically, and see that it would survive a power cut."""
        with self.publishing(name) as sink:
            sink.write(data)
        self.store.sync(self.path(name))

    def make(self, name: str, key: str, write: Callable[[BinaryIO], ContentsT]) -> ContentsT:
        """Publish the file that `write` writes, then a checkpoint with what `write` returns."""
        with self.publishing(name) as sink:
            contents = write(cast(BinaryIO, sink))
        self._write_checkpoint(name, key, sink, contents)
        return contents

    @contextmanager
    def making(self, name: str, key: str) -> Iterator[BinaryIO]:
        """Open a file for writing, as `publishing` does, and then give it a plain checkpoint."""
        with self.publishing(name) as sink:
            yield cast(BinaryIO, sink)
        self._write_checkpoint(name, key, sink, NoContents())

    def remove(self, names: Iterable[str]) -> None:
        self.store.remove(map(self.path, names))

    def keep_only(self, names: Collection[str]) -> None:
        """Remove all other files, and their checkpoints."""
        if others := set(self.names()).difference(names):
            self.forget_others(names)
            self.remove(sorted(others))

    # Checkpoints

    def reusable(self, name: str, key: str, contents: type[ContentsT]) -> ContentsT | None:
        """Return what `make` did for a file, if that was under this key and the file is intact."""
        checkpoint = self.checkpoint(name, contents)
        if checkpoint and checkpoint.key == key and self.is_intact(name, checkpoint):
            return checkpoint.contents
        return None

    def checkpoint(
        self, name: str, contents: type[ContentsT], path: str | None = None
    ) -> Checkpoint[ContentsT] | None:
        """Read a file's checkpoint, from its own path or this one. None if missing or damaged."""
        model = Checkpoint[contents]  # type: ignore[valid-type]
        try:
            stored = verified_bytes(self.store.read(path or self.checkpoint_path(name)))
            return model.model_validate_json(stored) if stored else None
        except (OSError, ValidationError):
            return None

    def checkpoint_path(self, name: str) -> str:
        """Name a checkpoint by a hash, as dataset readers go by extensions and words in names."""
        return f"{self._checkpoints}/{xxh3_128_hexdigest(ascii(name).encode())}"

    def is_intact(self, name: str, checkpoint: Checkpoint[ContentsT]) -> bool:
        """Return whether a file still has the bytes that its checkpoint describes."""
        try:
            version = self.store.version(self.path(name))
            if version is None or version.size != checkpoint.size:
                return False
            if checkpoint.etag and checkpoint.etag == version.etag:
                return True
            with self.store.open(self.path(name), version) as file:
                return digest_of(file, checkpoint.size + 1) == checkpoint.digest
        except OSError:
            return False

    def forget_others(self, names: Iterable[str]) -> None:
        """Remove the checkpoints of all files but these."""
        stored = {entry.path for entry in self.store.children(self._checkpoints)}
        self.store.remove(sorted(stored - set(map(self.checkpoint_path, names))))

    def forget_all(self) -> None:
        """Remove every checkpoint, those of the scratch folders too."""
        self._remove_from_state(_CHECKPOINTS)

    @property
    def _checkpoints(self) -> str:
        suffix = f"-{self.scratch_name}" if self.scratch_name else ""
        return f"{self.state}/{_CHECKPOINTS}{suffix}"

    def _write_checkpoint(self, name: str, key: str, file: HashingSink, value: BaseModel) -> None:
        checkpoint = Checkpoint(
            key=key, size=file.size, digest=file.digest(), etag=file.etag, contents=value
        )
        self.store.make_folder(self._checkpoints)
        stored = checksummed(checkpoint.model_dump_json().encode())
        self.store.write(self.checkpoint_path(name), stored)

    def _remove_from_state(self, prefix: str) -> None:
        for entry in self.store.children(self.state):
            if entry.name.startswith(prefix):
                self.store.remove_folder(entry.path)


# Folders of users' data


class Manifest(BaseModel):
    """Whose files a folder holds. Version 1 said neither the purpose nor the job."""

    version: int = _MANIFEST_VERSION
    purpose: str | None = None
    job: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class OwnedFolder(Folder):
    """A folder of users' data: an export, or a generated input.

    A file is replaced only with proof that this job wrote those very bytes, for this purpose.
    The folder's manifest gives the job and the purpose, and a file's checkpoint gives its bytes. A
    checkpoint follows its file, so a note of the bytes goes before the file, in case of a kill.
    Without proof, any change raises NotOurs.
    """

    job: tuple[str, ...] = ()  # hashes, any one of which identifies the job; none if jobs share it

    def check(self, names: Iterable[str], what: str = _UNPROVEN) -> None:
        """Raise NotOurs unless each of these files is absent or ours."""
        if others := self._others_files():
            self.refuse(names, others)
        else:
            super().check(names, what)

    def may_replace(self, name: str) -> bool:
        """Return whether a file is absent, or has the bytes that were written under its name."""
        if (version := self.store.version(path := self.path(name))) is None:
            return self.store.entry(path) is None
        if name == SUCCESS:
            return version.size == 0
        paths = self.checkpoint_path(name), f"{self.state}/{_RECEIPTS}/{name}.receipt"
        checkpoints = (self.checkpoint(name, NoContents, path) for path in paths)
        if any(each and self.is_intact(name, each) for each in checkpoints):
            return True
        with self.store.open(path, version) as file:
            digest = digest_of(file, version.size + 1)
        return self.store.version(self._note_path(name, digest)) is not None

    def manifest(self) -> Manifest | None:
        """Read the manifest, if there is one. Raises ConfigError if it is a later release's."""
        stored = self.store.read(self.path(self._manifest_name))
        try:
            manifest = Manifest.model_validate_json(stored or b"")
        except ValidationError:
            return None
        if manifest.version > _MANIFEST_VERSION:
            raise ConfigError(f"{self.purpose}: a later mmpipe wrote {self}: upgrade mmpipe")
        return manifest

    def claim(self) -> None:
        """Record that the folder is this job's. It must be locked."""
        if self._others_files():
            self.check(self.files())  # that job may have written since the first look
            self.finish(())
        if (manifest := Manifest(purpose=self.purpose, job=self.job)) != self.manifest():
            with super().publishing(self._manifest_name) as sink:
                sink.write(manifest.model_dump_json().encode())
            self.store.sync(self.path(self._manifest_name))

    @contextmanager
    def publishing(self, name: str) -> Iterator[HashingSink]:
        version = self.store.version(self.path(name))
        self.check([name])
        with super().publishing(name) as sink:
            yield sink
            if self.store.version(self.path(name)) != version:  # it was edited meanwhile
                self.check([name])
            if name != SUCCESS:
                self.store.make_folder(self._notes)
                self.store.write(self._note_path(name, sink.digest()), b"")
                self.store.sync(self._notes)

    def remove(self, names: Iterable[str]) -> None:
        self.check(names := list(names))
        super().remove(names)

    def finish(self, names: Collection[str]) -> None:
        """See that these files would survive a power cut, and drop every proof but theirs."""
        files = [*map(self.path, names), *map(self.checkpoint_path, names)]
        for path in [*files, *map(self.path, _parents(names)), self.root]:
            self.store.sync(path)
        self.forget_others(names)
        self.store.remove_folder(self._notes)
        self.store.remove_folder(f"{self.state}/{_RECEIPTS}")

    def remove_empty_folders(self, names: Collection[str]) -> None:
        """Remove the folders that these files were in, unless they hold anything."""
        for parent in sorted(_parents(names), reverse=True) if self.store.is_local else ():
            with suppress(OSError):
                os.rmdir(self.path(parent))

    def _others_files(self) -> str | None:
        """Say whose the files are, if the manifest does not allow that they are this job's."""
        if (manifest := self.manifest()) is None:
            return _UNPROVEN if self.job else None
        if manifest.job and set(manifest.job).isdisjoint(self.job):
            return "the files of another job, with other settings and another output.path"
        if manifest.purpose not in (None, self.purpose):
            return f"files that were written as {manifest.purpose}"
        return None

    @property
    def _manifest_name(self) -> str:
        return f"{self.state_name}/manifest"

    @property
    def _notes(self) -> str:
        return f"{self.state}/written"

    def _note_path(self, name: str, digest: str) -> str:
        """Return the path of an empty file, which no kill can leave half written."""
        return f"{self._notes}/{name_digest(name, digest)}"


def _parents(names: Collection[str]) -> set[str]:
    """Return the folders that these files are in, at any depth."""
    parents = set(map(posixpath.dirname, names)) - {""}
    return parents | _parents(parents) if parents else parents
