"""Each record's `group_by` values, kept in the output folder's state for the later stages.

They lie beside the results and not in them, so that `group_by` adds no column.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO, cast

from mmpipe.storage.digests import digest_of
from mmpipe.storage.folder import Folder

if TYPE_CHECKING:
    import pyarrow as pa


class GroupFile:
    """The group of each row of one part, as Parquet."""

    def __init__(self, folder: Folder, part: str) -> None:
        self._folder, self._name = folder, f"{folder.state_name}/groups/{_stem(part)}"
        #: Of the bytes that `writing` wrote.
        self.digest: str | None = None

    @contextmanager
    def writing(self, fields: Sequence[str]) -> Iterator[Callable[[dict[str, pa.Array]], None]]:
        """Yield a function that appends a batch's groups, given as a text column for each field."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        schema = pa.schema(dict.fromkeys(fields, pa.string()))
        self._folder.store.make_folder(f"{self._folder.state}/groups")
        with self._folder.publishing(self._name) as sink:
            with pq.ParquetWriter(cast(BinaryIO, sink), schema, compression="zstd") as writer:
                yield lambda groups: writer.write_table(pa.table(groups, schema))
            self.digest = sink.digest()

    def has_digest(self, digest: str | None) -> bool:
        try:
            with self._folder.store.open(self._folder.path(self._name)) as file:
                return digest_of(file, 1 << 62) == digest
        except OSError:
            return False

    def read(self) -> pa.StructArray:
        """Return a struct for each row of the part, whose fields are dictionary-encoded."""
        import pyarrow.parquet as pq

        with self._folder.store.open(self._folder.path(self._name)) as file:
            fields = pq.read_schema(file).names
            table = pq.ParquetFile(file, read_dictionary=fields).read(use_threads=False)
        return table.unify_dictionaries().to_struct_array().combine_chunks()


def remove_groups(folder: Folder, except_parts: Collection[str]) -> None:
    """Remove the group files of all other parts."""
    kept = set(map(_stem, except_parts))
    entries = folder.store.children(f"{folder.state}/groups")
    folder.store.remove(entry.path for entry in entries if entry.name not in kept)


def _stem(part: str) -> str:
    return part.partition(".")[0]  # a reader of datasets would take an extension for data
