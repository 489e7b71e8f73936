"""The output folder: what may be in it, how a run begins and ends there, and reading it back."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from posixpath import dirname
from typing import BinaryIO

import pyarrow as pa
import pyarrow.json as pj
import pyarrow.parquet as pq
import yaml
from pydantic import BaseModel
from xxhash import xxh3_64_hexdigest

from mmpipe.config.credentials import redact_url, redacted_errors
from mmpipe.config.input import InputConfig
from mmpipe.config.run import VerifySpec
from mmpipe.config.sections import OutputConfig, OutputFormat, VerifyConfig
from mmpipe.errors import ConfigError
from mmpipe.parsing.settings import checked
from mmpipe.read.projection import Notes
from mmpipe.results.result import result_schema
from mmpipe.storage.folder import SUCCESS, Checkpoint, ContentsT, Folder, locate
from mmpipe.storage.stores import Entry
from mmpipe.summary.counts import Tally, count_table
from mmpipe.summary.summary import Summary, parse_summary
from mmpipe.validate.observations import Observations

SUMMARY, REPORT, DATASET_CARD = "_summary.json", "_report.html", ".huggingface.yaml"
STATE, SUMMARIES = "_mmpipe", "_summaries"
PART = re.compile(r"(part-[A-Za-z0-9_]*-[0-9a-f]{16})-[0-9]{8}\.(parquet|jsonl)")
MOST_KEPT = 30  # earlier summaries

#: They are JSON, but with that extension a dataset reader would take them for data.
_EARLIER_SUMMARY = re.compile(r"([0-9]{8,})-(passed|failed)")
_ROOM_FOR_THE_SUMMARY = 1 << 18
GROUPS = "groups"  # the scratch folder of `group_file`
_ROWS, _BYTES = 1 << 14, 1 << 22  # that are read at a time


def part_prefix(source: str) -> str:
    """Return how the names of one input file's parts begin.

    >>> part_prefix("day=1/games.jsonl")[:-16]
    'part-day_1_games_jsonl-'
    """
    legible = re.sub(r"[^A-Za-z0-9]+", "_", source)[:80]
    return f"part-{legible}-{xxh3_64_hexdigest(source.encode())}"


def part_name(source: str, index: int, format: str) -> str:
    return f"{part_prefix(source)}-{index:08d}.{format}"


class OutputFolder(Folder):
    """The folder of a job's results."""

    def may_replace(self, name: str) -> bool:
        """Go by a file's name and not by its bytes, as a run must mend any that is damaged."""
        if name in (SUCCESS, SUMMARY, REPORT, DATASET_CARD) or dirname(name) == SUMMARIES:
            return self._was_ours
        return bool(PART.fullmatch(name))

    @cached_property
    def _was_ours(self) -> bool:
        """Whether mmpipe has written here. Other tools write a `_SUCCESS` or a summary too."""
        if any(name == STATE or PART.fullmatch(name) for name in self.names()):
            return True
        return b'"mmpipe_version"' in (self.store.read(self.path(SUMMARY)) or b"")

    def is_intact(self, name: str, checkpoint: Checkpoint[ContentsT]) -> bool:
        """A part with no bytes is not kept, as it would stop readers of JSON lines."""
        return not checkpoint.size or super().is_intact(name, checkpoint)

    def begin(self) -> None:
        """Mark the folder as unfinished, and move the last run's summary to the earlier ones."""
        self.remove([SUCCESS])
        self.store.sync(self.root)
        if summary := self.store.read(self.path(SUMMARY)):
            self._keep_summary(summary)
        self.remove([SUMMARY, REPORT])
        if self.store.is_local:
            with suppress(OSError):  # so that a full disk can still be reported
                self.store.write(f"{self.staging}/reserve", bytes(_ROOM_FOR_THE_SUMMARY))

    def remove_stale(self, planned: Collection[str], spared: Collection[str]) -> None:
        """Remove the parts that are not planned, except those of the `spared` sources."""
        prefixes = set(map(part_prefix, spared))

        def is_stale(name: str) -> bool:
            part = PART.fullmatch(name)
            return part is not None and name not in planned and part[1] not in prefixes

        self.remove(filter(is_stale, names := self.names()))
        self.forget_others([*planned, *filterfalse(is_stale, names)])

    def end(self, summary: Summary) -> None:
        """Write the summary and then, if the run is complete, `_SUCCESS`."""
        if self.store.is_local:
            self.store.remove([f"{self.staging}/reserve"])
        self.publish(SUMMARY, f"{summary.model_dump_json(indent=2)}\n".encode())
        if summary.complete:
            self.store.sync(self.root)
            self.publish(SUCCESS, b"")

    def earlier_summaries(self) -> list[Summary]:
        """Read the summaries of the runs before the latest to begin, oldest first.

        The last that passed is always among them. One that cannot be parsed is left out.
        """
        ranges = [(each.path, 0, each.version.size) for each in self._earlier() if each.version]
        summaries = []
        for stored in self.store.read_ranges(ranges):
            with suppress(ConfigError):
                summaries.append(parse_summary(stored, SUMMARIES))
        return summaries

    def _keep_summary(self, stored: bytes) -> None:
        """Add the last run's summary to the earlier ones, and remove those beyond the bound."""
        try:
            outcome = "passed" if json.loads(stored)["passed"] else "failed"
        except (ValueError, KeyError, TypeError):
            return
        names = [entry.name for entry in self._earlier()]
        # A run that was killed just after this step has kept it already.
        if not names or self.store.read(self.path(f"{SUMMARIES}/{names[-1]}")) != stored:
            number = int(names[-1].partition("-")[0]) + 1 if names else 1
            names.append(f"{number:08d}-{outcome}")
            self.publish(f"{SUMMARIES}/{names[-1]}", stored)
            self.store.sync(self.path(SUMMARIES))
        last_passed = [name for name in names if name.endswith("passed")][-1:]
        others = [name for name in names if name not in last_passed]
        self.remove(f"{SUMMARIES}/{name}" for name in others[: len(last_passed) - MOST_KEPT])

    def _earlier(self) -> list[Entry]:
        entries = self.store.children(self.path(SUMMARIES))
        return [entry for entry in entries if _EARLIER_SUMMARY.fullmatch(entry.name)]


def output_folder(output: OutputConfig) -> OutputFolder:
    """Return the folder that `output.path` names. Raises ConfigError."""
    if output.path == "-":
        raise ConfigError("output.path must be a folder; mmpipe verify prints to standard output")
    return OutputFolder(*locate(output.path, output.storage_options, "output.path"), STATE)


def dataset_card(spec: VerifySpec, format: OutputFormat) -> bytes:
    """Return a Hugging Face card that names the parts and, for JSON lines, the columns' types.

    Without them, `datasets` takes the summary for data, guesses splits from words in the parts'
    names, and fails on a column of JSON lines whose first values are all null.
    """
    card: dict[str, object] = {"configs": [{"config_name": "default", "data_files": "part-*"}]}
    if format == "jsonl":
        card["dataset_info"] = {"features": _features(result_schema(spec))}
    return yaml.safe_dump(card, sort_keys=False).encode()


def _features(fields: pa.Schema | pa.StructType) -> list[dict[str, object]]:
    return [{"name": field.name, **_feature(field.type)} for field in fields]


def _feature(arrow_type: pa.DataType) -> dict[str, object]:
    if pa.types.is_struct(arrow_type):
        return {"struct": _features(arrow_type)}
    if pa.types.is_list(arrow_type):
        (item,) = _feature(arrow_type.value_type).values()
        return {"list": item}
    return {"dtype": str(arrow_type)}


# The parts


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
    folder, name = group_file(output, part)
    schema = pa.schema(dict.fromkeys(fields, pa.string()))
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
            yield table.append_column("groups", groups.slice(start, len(table)))
            start += len(table)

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
