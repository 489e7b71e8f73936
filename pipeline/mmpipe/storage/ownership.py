"""A folder of users' data: an export, or a generated input.

A file there is replaced only with proof that this job wrote those very bytes, for this purpose.
The folder's manifest gives the job and the purpose, and a file's checkpoint gives its bytes. A
checkpoint follows its file, so a note of the bytes goes before the file, in case of a kill.
"""

import os
import posixpath
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from mmpipe.errors import ConfigError
from mmpipe.storage.digests import HashingSink, digest_of, name_digest
from mmpipe.storage.folder import SUCCESS, Folder, NoContents

_VERSION = 2
_RECEIPTS = "receipts"  # where the first release kept the checkpoints of generated files
_UNPROVEN = "files that mmpipe did not write, or that have changed since"


class Manifest(BaseModel):
    """Whose files a folder holds. Version 1 said neither the purpose nor the job."""

    version: int = _VERSION
    purpose: str | None = None
    job: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class OwnedFolder(Folder):
    """A folder of users' data. Rather than lose a file that is not ours, it raises NotOurs."""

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
