"""The output folder: its names, what may be in it, and how a run begins and ends there."""

import re
from collections.abc import Collection
from contextlib import suppress
from itertools import filterfalse

from xxhash import xxh3_64_hexdigest

from mmpipe.config.output import OutputConfig
from mmpipe.errors import ConfigError
from mmpipe.storage.dataset_card import DATASET_CARD
from mmpipe.storage.folder import Folder
from mmpipe.storage.locations import locate
from mmpipe.storage.stores import Entry
from mmpipe.storage.summaries import SUMMARIES, keep_summary

SUCCESS, SUMMARY, REPORT, STATE = "_SUCCESS", "_summary.json", "_report.html", "_mmpipe"
PART = re.compile(r"(part-[A-Za-z0-9_]*-[0-9a-f]{16})-[0-9]{8}\.(parquet|jsonl)")

#: Files that systems and editors leave in any folder. A run ignores them.
_LITTER = re.compile(r"\.(DS_Store|gitignore|gitkeep|ipynb_checkpoints|nfs\w+)|lost\+found")
_ROOM_FOR_THE_SUMMARY = 1 << 18
_NAMES_SHOWN = 3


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


def is_litter(name: str) -> bool:
    return _LITTER.fullmatch(name) is not None


def foreign_files(folder: Folder, key: str, ours: re.Pattern[str]) -> list[Entry]:
    """List what a folder holds besides its state and the files whose names match `ours`."""
    entry = folder.store.entry(folder.root)
    if entry and not entry.is_folder:
        raise ConfigError(f"{key}: {folder} is not a folder")
    return [
        entry
        for entry in (folder.store.children(folder.root) if entry else [])
        if not is_litter(entry.name)
        and not (entry.name == folder.state_name if entry.is_folder else ours.fullmatch(entry.name))
    ]


def refuse_foreign(folder: Folder, key: str, foreign: list[Entry]) -> None:
    if foreign:
        names = ", ".join(entry.name for entry in foreign[:_NAMES_SHOWN])
        more = f" and {len(foreign) - _NAMES_SHOWN:,} more" if len(foreign) > _NAMES_SHOWN else ""
        raise ConfigError(
            f"{key}: {folder} holds files that mmpipe did not write: {names}{more}; "
            "move them, or choose a new or empty folder"
        )


def check_output(folder: Folder) -> None:
    """Raise ConfigError unless mmpipe wrote everything that a run would replace or remove."""
    foreign = foreign_files(folder, "output.path", PART)
    files = SUCCESS, SUMMARY, REPORT, DATASET_CARD
    others = [e for e in foreign if e.name not in ([SUMMARIES] if e.is_folder else files)]
    if not others and foreign and _was_ours(folder):
        return
    refuse_foreign(folder, "output.path", others or foreign)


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
    folder.store.remove([f"{folder.state}/surveys"])  # what the first release called its scans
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
