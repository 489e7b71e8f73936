"""The output folder: its names, what may be in it, and how a run begins and ends there."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache, partial
from itertools import filterfalse
from posixpath import dirname

from xxhash import xxh3_64_hexdigest

from mmpipe.config.output import OutputConfig
from mmpipe.errors import ConfigError
from mmpipe.storage.dataset_card import DATASET_CARD
from mmpipe.storage.folder import Folder
from mmpipe.storage.locations import locate
from mmpipe.storage.ownership import SUCCESS, files_in, refuse
from mmpipe.storage.summaries import SUMMARIES, keep_summary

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
