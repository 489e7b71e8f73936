"""The output folder: its names, what may be in it, and how a run begins and ends there."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from itertools import filterfalse
from posixpath import dirname

import pyarrow as pa
import yaml
from xxhash import xxh3_64_hexdigest

from mmpipe.config.run import VerifySpec
from mmpipe.config.sections import OutputConfig, OutputFormat
from mmpipe.errors import ConfigError
from mmpipe.results.result import result_schema
from mmpipe.storage.folder import SUCCESS, Checkpoint, ContentsT, Folder
from mmpipe.storage.locations import locate
from mmpipe.storage.stores import Entry
from mmpipe.summary.summary import Summary, parse_summary

SUMMARY, REPORT, DATASET_CARD = "_summary.json", "_report.html", ".huggingface.yaml"
STATE, SUMMARIES = "_mmpipe", "_summaries"
PART = re.compile(r"(part-[A-Za-z0-9_]*-[0-9a-f]{16})-[0-9]{8}\.(parquet|jsonl)")
MOST_KEPT = 30  # earlier summaries

#: They are JSON, but with that extension a dataset reader would take them for data.
_EARLIER_SUMMARY = re.compile(r"([0-9]{8,})-(passed|failed)")
_ROOM_FOR_THE_SUMMARY = 1 << 18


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
