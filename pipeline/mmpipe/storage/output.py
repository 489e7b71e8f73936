"""The output folder: its names, what may be in it, and how a run begins and ends there."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache, partial
from itertools import filterfalse
from posixpath import dirname
from typing import TYPE_CHECKING

import yaml
from xxhash import xxh3_64_hexdigest

from mmpipe.config.run import VerifySpec
from mmpipe.config.sections import OutputConfig, OutputFormat
from mmpipe.errors import ConfigError
from mmpipe.storage.folder import Folder
from mmpipe.storage.locations import locate
from mmpipe.storage.ownership import SUCCESS, files_in, refuse
from mmpipe.storage.stores import Entry
from mmpipe.summary.summary import Summary, parse_summary

if TYPE_CHECKING:
    import pyarrow as pa

DATASET_CARD = ".huggingface.yaml"


def dataset_card(spec: VerifySpec, format: OutputFormat) -> bytes:
    """Name the parts and, for JSON lines, the columns' types.

    Without them, `datasets` takes the summary for data, guesses splits from words in the parts'
    names, and fails on a column of JSON lines whose first values are all null.
    """
    card: dict[str, object] = {"configs": [{"config_name": "default", "data_files": "part-*"}]}
    if format == "jsonl":
        from mmpipe.results.result import result_schema

        card["dataset_info"] = {"features": _features(result_schema(spec))}
    return yaml.safe_dump(card, sort_keys=False).encode()


def _features(fields: pa.Schema | pa.StructType) -> list[dict[str, object]]:
    return [{"name": field.name, **_feature(field.type)} for field in fields]


def _feature(arrow_type: pa.DataType) -> dict[str, object]:
    import pyarrow as pa

    if pa.types.is_struct(arrow_type):
        return {"struct": _features(arrow_type)}
    if pa.types.is_list(arrow_type):
        (item,) = _feature(arrow_type.value_type).values()
        return {"list": item}
    return {"dtype": str(arrow_type)}


SUMMARIES = "_summaries"
MOST_KEPT = 30

#: They are JSON, but with that extension a dataset reader would take them for data.
_NAME = re.compile(r"([0-9]{8,})-(passed|failed)")


def earlier_summaries(folder: Folder) -> list[Summary]:
    """Read the summaries of the runs before the latest to begin, oldest first.

    The last that passed is always among them. One that cannot be parsed is left out.
    """
    kept = _kept(folder)
    ranges = [(entry.path, 0, entry.version.size) for entry in kept if entry.version]
    summaries = []
    for stored in folder.store.read_ranges(ranges):
        with suppress(ConfigError):
            summaries.append(parse_summary(stored, SUMMARIES))
    return summaries


def keep_summary(folder: Folder, stored: bytes) -> None:
    """Add the last run's summary to the earlier ones, and remove those beyond the bound."""
    try:
        outcome = "passed" if json.loads(stored)["passed"] else "failed"
    except (ValueError, KeyError, TypeError):
        return
    names = [entry.name for entry in _kept(folder)]
    # A run that was killed just after this step has kept it already.
    if not names or folder.store.read(folder.path(f"{SUMMARIES}/{names[-1]}")) != stored:
        number = int(names[-1].partition("-")[0]) + 1 if names else 1
        names.append(f"{number:08d}-{outcome}")
        folder.publish(f"{SUMMARIES}/{names[-1]}", stored)
        folder.store.sync(folder.path(SUMMARIES))
    last_passed = [name for name in names if name.endswith("passed")][-1:]
    others = [name for name in names if name not in last_passed]
    folder.remove(f"{SUMMARIES}/{name}" for name in others[: len(last_passed) - MOST_KEPT])


def _kept(folder: Folder) -> list[Entry]:
    return [e for e in folder.store.children(folder.path(SUMMARIES)) if _NAME.fullmatch(e.name)]


SUMMARY, REPORT, STATE = "_summary.json", "_report.html", "_mmpipe"
PART = re.compile(r"(part-[A-Za-z0-9_]*-[0-9a-f]{16})-[0-9]{8}\.(parquet|jsonl)")

_ROOM_FOR_THE_SUMMARY = 1 << 18


def output_folder(output: OutputConfig) -> Folder:
    if output.path == "-":
        raise ConfigError("output.path must be a folder; mmpipe verify prints to standard output")
    return Folder(*locate(output.path, output.storage_options, "output.path"), STATE)


def part_prefix(source: str) -> str:
    """Return how the names of one input file's parts begin.

    >>> part_prefix("day=1/games.jsonl")[:-16]
    'part-day_1_games_jsonl-'
    """
    legible = re.sub(r"[^A-Za-z0-9]+", "_", source)[:80]
    return f"part-{legible}-{xxh3_64_hexdigest(source.encode())}"


def part_name(source: str, index: int, format: str) -> str:
    return f"{part_prefix(source)}-{index:08d}.{format}"


def check_output(folder: Folder) -> None:
    """Raise ConfigError unless the folder holds nothing but results.

    They are known by name, not by their bytes, as a run must mend any that is damaged.
    """
    was_ours = cache(partial(_was_ours, folder))

    def is_ours(name: str) -> bool:
        is_fixed = name in (SUCCESS, SUMMARY, REPORT, DATASET_CARD)
        return was_ours() if is_fixed or dirname(name) == SUMMARIES else bool(PART.fullmatch(name))

    foreign = filterfalse(is_ours, files_in(folder, "output.path"))
    refuse(folder, "output.path", foreign, "files that mmpipe did not write")


def _was_ours(folder: Folder) -> bool:
    """Whether mmpipe has written here. Other tools write a `_SUCCESS` or a `_summary.json` too."""
    names = [entry.name for entry in folder.store.children(folder.root)]
    if STATE in names or any(map(PART.fullmatch, names)):
        return True
    return b'"mmpipe_version"' in (folder.store.read(folder.path(SUMMARY)) or b"")


def begin(folder: Folder) -> None:
    """Mark the folder as unfinished, and move the last run's summary to the earlier ones."""
    folder.remove([SUCCESS])
    folder.store.sync(folder.root)
    if summary := folder.store.read(folder.path(SUMMARY)):
        keep_summary(folder, summary)
    folder.remove([SUMMARY, REPORT])
    if folder.store.is_local:
        with suppress(OSError):  # so that a full disk can still be reported
            folder.store.write(f"{folder.staging}/reserve", bytes(_ROOM_FOR_THE_SUMMARY))


def remove_stale(folder: Folder, planned: Collection[str], spared: Collection[str]) -> None:
    """Remove the parts that are not planned, except those of the `spared` sources."""
    prefixes = set(map(part_prefix, spared))

    def is_stale(name: str) -> bool:
        part = PART.fullmatch(name)
        return part is not None and name not in planned and part[1] not in prefixes

    names = [entry.name for entry in folder.store.children(folder.root)]
    folder.remove(filter(is_stale, names))
    folder.forget_others([*planned, *filterfalse(is_stale, names)])


def end(folder: Folder, summary: str, is_complete: bool) -> None:
    """Write the summary and then, if the run is complete, `_SUCCESS`."""
    if folder.store.is_local:
        folder.store.remove([f"{folder.staging}/reserve"])
    folder.publish(SUMMARY, summary.encode())
    if is_complete:
        folder.store.sync(folder.root)
        folder.publish(SUCCESS, b"")
