"""Which files of a folder mmpipe may replace or delete.

The rule for users' data: only with proof that this job wrote those very bytes, for this purpose.
The folder's manifest gives the job and the purpose, and a file's checkpoint gives its bytes. A
checkpoint follows its file, so a note of the bytes goes before the file, in case of a kill.
"""

import os
import posixpath
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import filterfalse, islice

from pydantic import BaseModel, ValidationError

from mmpipe.errors import ConfigError, Fatal
from mmpipe.storage.digests import HashingSink, digest_of, name_digest
from mmpipe.storage.folder import Folder, NoContents

SUCCESS = "_SUCCESS"

_VERSION = 2
_NAMES_SHOWN = 3
_RECEIPTS = "receipts"  # where the first release kept the checkpoints of generated files
_UNPROVEN = "files that mmpipe did not write, or that have changed since"
#: What systems, editors and version control leave in a folder. No reader takes it for data.
_LITTER = (
    *(".DS_Store", ".ipynb_checkpoints", "lost+found", ".cache"),
    *(".git", ".gitattributes", ".gitignore", ".gitkeep"),
)


class NotOurs(ConfigError, Fatal):
    """A folder holds a file that mmpipe may not replace. It stops the run, even from a worker."""


def files_in(folder: Folder, setting: str) -> Iterator[str]:
    """Yield the names of a folder's files at any depth, apart from its state and from litter."""
    store = folder.store
    if (root := store.entry(folder.root)) and not root.is_folder:
        raise ConfigError(f"{setting}: {folder} is not a folder")

    def walk(path: str, prefix: str) -> Iterator[str]:
        for entry in store.children(path):
            if entry.path == folder.state or entry.name in _LITTER or entry.name.startswith(".nfs"):
                continue
            # A linked folder counts as a file, as we make none.
            if entry.is_folder and not (store.is_local and os.path.islink(entry.path)):
                yield from walk(entry.path, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name

    return walk(folder.root, "")


def refuse(folder: Folder, setting: str, names: Iterable[str], what: str) -> None:
    """Raise NotOurs if there are any such files, and name the first few."""
    if found := list(islice(names, _NAMES_SHOWN + 1)):
        shown = ", ".join(found[:_NAMES_SHOWN]) + (" and more" if found[_NAMES_SHOWN:] else "")
        raise NotOurs(
            f"{setting}: {folder} holds {what}: {shown}; move them, or choose a new or empty folder"
        )


class Manifest(BaseModel):
    """Whose files a folder holds. Version 1 said neither the purpose nor the job."""

    version: int = _VERSION
    purpose: str | None = None
    job: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class OwnedFolder(Folder):
    """A folder of users' data. Rather than lose a file that is not ours, it raises NotOurs."""

    purpose: str  # the setting that names the folder
    job: tuple[str, ...] = ()  # hashes, any one of which identifies the job; none if jobs share it

    def files(self) -> Iterator[str]:
        return files_in(self, self.purpose)

    def check(self, names: Iterable[str]) -> None:
        """Raise NotOurs unless each of these files is absent or ours."""
        if others := self._others_files():
            refuse(self, self.purpose, names, others)
        else:
            refuse(self, self.purpose, filterfalse(self.may_replace, names), _UNPROVEN)

    def may_replace(self, name: str) -> bool:
        """Whether a file is absent, or has the very bytes that were written under its name."""
        if (version := self.store.version(path := self.path(name))) is None:
            return self.store.entry(path) is None
        if name == SUCCESS:
            return version.size == 0
        paths = self.checkpoint_path(name), f"{self.state}/{_RECEIPTS}/{name}.receipt"
        checkpoints = (self._read_checkpoint(path, NoContents) for path in paths)
        if any(each and self.is_intact(name, each) for each in checkpoints):
            return True
        with self.store.open(path, version) as file:
            digest = digest_of(file, version.size + 1)
        return self.store.version(self._note_path(name, digest)) is not None

    def manifest(self) -> Manifest | None:
        stored = self.store.read(self.path(self._manifest_name))
        try:
            manifest = Manifest.model_validate_json(stored or b"")
        except ValidationError:
            return None
        if manifest.version > _VERSION:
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
