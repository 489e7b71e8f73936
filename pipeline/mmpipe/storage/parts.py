"""Read an output folder back, a part at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa
import pyarrow.json as pj
import pyarrow.parquet as pq
from pydantic import BaseModel

from mmpipe.config.credentials import redact_url, redacted_errors
from mmpipe.config.input import InputConfig
from mmpipe.config.run import VerifySpec
from mmpipe.config.sections import OutputConfig, VerifyConfig
from mmpipe.errors import ConfigError
from mmpipe.parsing.settings import checked
from mmpipe.read.projection import Notes
from mmpipe.results.result import result_schema
from mmpipe.storage.folder import SUCCESS, Folder
from mmpipe.storage.output import PART, REPORT, SUMMARY, output_folder
from mmpipe.summary.counts import Tally, count_table
from mmpipe.summary.summary import Summary, parse_summary
from mmpipe.validate.observations import Observations

GROUPS = "groups"  # the scratch folder of `group_file`
_ROWS, _BYTES = 1 << 14, 1 << 22  # that are read at a time


class PartContents(BaseModel):
    """What a part's checkpoint says of it."""

    tally: Tally = Tally()
    notes: Notes = Notes()
    observations: Observations = Observations()
    budget_seconds: float = 0.0


def group_file(output: Folder, part: str) -> tuple[Folder, str]:
    """Return the folder and the name of the Parquet file that has each of a part's rows' groups."""
    return output.scratch(GROUPS), part.partition(".")[0]  # readers take an extension for data


@contextmanager
def writing_groups(
    output: Folder, part: str, key: str, fields: Sequence[str]
) -> Iterator[Callable[[dict[str, pa.Array]], None]]:
    """Yield a function that appends a batch's groups, given as a text column for each field."""
    (folder, name), schema = group_file(output, part), pa.schema(dict.fromkeys(fields, pa.string()))
    with folder.making(name, key) as sink, pq.ParquetWriter(sink, schema, compression="zstd") as to:
        yield lambda groups: to.write_table(pa.table(groups, schema))


@dataclass(frozen=True, slots=True)
class StoredPart:
    """One file of results, read only when its counts or rows are asked for."""

    folder: Folder
    name: str
    spec: VerifySpec
    counts: str | None = None  # its tally as JSON, which is a tenth of the size
    known_source: str | None = None
    key: str = ""  # in a run, the fingerprint of all that its rows depend on

    @property
    def tally(self) -> Tally:
        """Its counts, without `groups`."""
        if self.counts is not None:
            return Tally.model_validate_json(self.counts)
        if checkpoint := self.folder.checkpoint(self.name, PartContents):
            return checkpoint.contents.tally.model_copy(update={"groups": {}})
        tally = Tally()
        for table in self.tables():
            tally.add(count_table(table))
        return tally

    @property
    def source(self) -> str:
        """The input file that its rows came from."""
        if self.known_source is not None:
            return self.known_source
        sources = (table["source"][0].as_py() for table in self.tables(["source"]) if len(table))
        return next(sources, "")

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Yield its rows in order, a modest table at a time, with the same types in either format.

        In a run that `Config.keeps_groups`, the column `groups` can be asked for too.
        """
        if columns is None or "groups" not in columns:
            yield from self._results(columns)
            return
        groups, start = self.groups(), 0
        for table in self._results([name for name in columns if name != "groups"]):
            yield table.append_column("groups", groups[start : (start := start + len(table))])

    def groups(self) -> pa.StructArray:
        """Return each row's groups, as a struct whose fields are dictionary-encoded."""
        folder, name = group_file(self.folder, self.name)
        with folder.store.open(folder.path(name)) as file:
            fields = pq.read_schema(file).names
            table = pq.ParquetFile(file, read_dictionary=fields).read(use_threads=False)
        return table.unify_dictionaries().to_struct_array().combine_chunks()

    def _results(self, columns: Sequence[str] | None) -> Iterator[pa.Table]:
        with self.folder.store.open(self.folder.path(self.name)) as file:
            if self.name.endswith(".parquet"):
                yield from _parquet_tables(file, columns)
            else:
                yield from _jsonl_tables(file, columns, self.spec)


def _parquet_tables(file: BinaryIO, columns: Sequence[str] | None) -> Iterator[pa.Table]:
    # Each row group was one batch of the run, so it is small even if its records are long.
    parquet = pq.ParquetFile(file)
    for group in range(parquet.num_row_groups):
        for batch in parquet.iter_batches(_ROWS, [group], columns, use_threads=False):
            yield pa.Table.from_batches([batch])


def _jsonl_tables(
    file: BinaryIO, columns: Sequence[str] | None, spec: VerifySpec
) -> Iterator[pa.Table]:
    schema = result_schema(spec)
    if columns is not None:
        schema = pa.schema([schema.field(name) for name in columns])
    parsing = pj.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    while lines := file.read(_BYTES) + file.readline():
        reading = pj.ReadOptions(use_threads=False, block_size=len(lines) + 1)
        yield pj.read_json(pa.BufferReader(lines), reading, parsing)


def read_finished(path: str) -> tuple[Summary, list[StoredPart]]:
    """Read the summary of a finished run, and list its parts. Raises ConfigError."""
    with redacted_errors(path):
        folder = output_folder(OutputConfig(path=path))
        entry = folder.store.entry(folder.root)
        stored = folder.store.read(folder.path(SUMMARY)) if entry and entry.is_folder else None
        if stored is None:
            raise ConfigError(f"{path} is not the output of a finished run: it has no {SUMMARY}")
        summary = parse_summary(stored, folder.store.show(folder.path(SUMMARY)))
        if folder.store.entry(folder.path(SUCCESS)) is None:
            raise ConfigError(f"the run in {path} did not finish: run it again first")
        spec, names = _spec_of(summary), filter(PART.fullmatch, folder.names())
        return summary, [StoredPart(folder, name, spec) for name in names]


def read_earlier(path: str) -> list[Summary]:
    """Read the summaries that a finished run's folder keeps of the runs before it."""
    with redacted_errors(path):
        return output_folder(OutputConfig(path=path)).earlier_summaries()


def _spec_of(summary: Summary) -> VerifySpec:
    """Return as much of a finished run's settings as decides its columns."""
    given, output = summary.config.get("input", {}), summary.config.get("output", {})
    # The expressions may have been redacted, and only their presence matters.
    fields = dict.fromkeys(given.get("fields", ()), "@")
    return VerifySpec(
        input=checked(InputConfig, {"fields": fields, "bad_turns": given.get("bad_turns")}),
        verify=checked(VerifyConfig, summary.config.get("verify", {})),
        keep=tuple(dict.fromkeys(output.get("keep", ()))),
    )


def write_report(path: str, text: str) -> str:
    """Replace a finished run's report, and return its path. Raises LockedError during a run."""
    with redacted_errors(path):
        folder = output_folder(OutputConfig(path=path))
        with folder.locked():
            folder.publish(REPORT, text.encode())
        return redact_url(folder.store.show(folder.path(REPORT)))
