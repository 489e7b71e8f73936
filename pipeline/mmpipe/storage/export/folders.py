"""The export's folders: where they may be, and which of their files mmpipe wrote."""

import os
import posixpath
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from pydantic import BaseModel, ValidationError

from mmpipe.config.run import Config
from mmpipe.errors import ConfigError
from mmpipe.storage.folder import Folder
from mmpipe.storage.inputs import InputFile
from mmpipe.storage.locations import locate
from mmpipe.storage.output import SUCCESS, is_litter, refuse_foreign
from mmpipe.storage.stores import Entry

STATE = "_mmpipe-export"
_MANIFEST = f"{STATE}/manifest"
_MANIFEST_VERSION = 1
#: What publishing a folder leaves in it. No reader takes these for data.
_VERSION_CONTROL = (".git", ".gitattributes", ".cache")


class _Manifest(BaseModel):
    """The names of the files that mmpipe may have written. A name is here before its file is."""

    version: int = _MANIFEST_VERSION
    names: list[str] = []


@dataclass(frozen=True)
class ExportFolder:
    """The folder of the kept or of the rejected records."""

    key: str  # its setting
    folder: Folder

    def check(self) -> None:
        """Raise ConfigError unless mmpipe wrote every file in the folder."""
        store, root = self.folder.store, self.folder.root
        entry = store.entry(root)
        if entry and not entry.is_folder:
            raise ConfigError(f"{self.key}: {self.folder} is not a folder")
        manifest = self._manifest()
        ours = set(map(self.folder.path, [SUCCESS, *manifest.names] if manifest else []))
        refuse_foreign(self.folder, self.key, [e for e in self._files(root) if e.path not in ours])

    def begin(self) -> None:
        """Mark the folder as unfinished."""
        self.folder.remove([SUCCESS])
        self.folder.store.sync(self.folder.root)

    def claim(self, names: Collection[str]) -> None:
        """Remove the files of earlier runs that are not among these, and list these as ours."""
        stale = set((self._manifest() or _Manifest()).names).difference(names)
        self.discard(stale)
        self.folder.forget_others(names)
        self.folder.publish(_MANIFEST, _Manifest(names=sorted(names)).model_dump_json().encode())

    def discard(self, names: Collection[str]) -> None:
        """Remove files, and the folders that this leaves empty."""
        self.folder.remove(names)
        if self.folder.store.is_local:
            for parent in sorted(_parents(names), reverse=True):
                with suppress(OSError):  # it holds other files
                    os.rmdir(self.folder.path(parent))

    def end(self, names: Collection[str]) -> None:
        """Mark the folder as finished, once these files would survive a power cut."""
        for path in [*map(self.folder.path, [*names, *_parents(names)]), self.folder.root]:
            self.folder.store.sync(path)
        self.folder.publish(SUCCESS, b"")

    def _manifest(self) -> _Manifest | None:
        stored = self.folder.store.read(self.folder.path(_MANIFEST))
        try:
            manifest = _Manifest.model_validate_json(stored or b"")
        except ValidationError:
            return None
        if manifest.version > _MANIFEST_VERSION:
            raise ConfigError(f"{self.key}: a later mmpipe wrote {self.folder}: upgrade mmpipe")
        return manifest

    def _files(self, path: str) -> Iterator[Entry]:
        """List the files at any depth. A linked folder counts as a file, as we make none."""
        store = self.folder.store
        for entry in store.children(path):
            if entry.path == self.folder.state or _is_ignored(entry.name):
                continue
            if entry.is_folder and not (store.is_local and os.path.islink(entry.path)):
                yield from self._files(entry.path)
            else:
                yield entry


def export_folders(
    config: Config, output: Folder, files: Sequence[InputFile]
) -> list[ExportFolder]:
    """Return the folder of the kept records, then any of the rejected. Raises ConfigError."""
    if (export := config.export) is None:
        return []
    taken = [("output.path", output.store.identity(output.root))]
    for location in config.input.path:
        store, path = locate(location, config.input.storage_options, "input.path")
        taken.append(("input.path", store.identity(path)))
    # A link among the files may lead anywhere.
    taken += [("input.path", file.store.identity(file.path)) for file in files]
    folders = []
    for key, given in (("export.path", export.path), ("export.rejects", export.rejects)):
        if given is not None:
            folder = Folder(*locate(given, export.storage_options, key), STATE)
            place = folder.store.identity(folder.root)
            if clash := next((name for name, other in taken if _overlaps(other, place)), None):
                hint = "; to verify a copy, set export=null" if clash == "input.path" else ""
                raise ConfigError(f"{key}: {folder} overlaps {clash}; keep the two apart{hint}")
            taken.append((key, place))
            folders.append(ExportFolder(key, folder))
    for each in folders:
        each.check()
    return folders


def _overlaps(pattern: str, folder: str) -> bool:
    """Whether a path or glob could lead into a folder, or to one of its ancestors.

    >>> [_overlaps(path, "/d/clean") for path in ("/d", "/d/*/a.csv", "/d/**/a.csv", "/d/*.csv")]
    [True, True, True, False]
    """
    for step, name in zip(
        pattern.rstrip("/").split("/"), folder.rstrip("/").split("/"), strict=False
    ):
        if step == "**":
            return True
        if step != name and not fnmatchcase(name, step):
            return False
    return True


def _is_ignored(name: str) -> bool:
    return is_litter(name) or name in _VERSION_CONTROL


def _parents(names: Collection[str]) -> set[str]:
    """Return the folders that these files are in, at any depth."""
    parents = set(map(posixpath.dirname, names)) - {""}
    return parents | _parents(parents) if parents else parents
