"""The summaries of earlier runs, which an output folder keeps for gates and trends."""

import json
import re
from contextlib import suppress

from mmpipe.audit.summary import Summary, parse_summary
from mmpipe.errors import ConfigError
from mmpipe.storage.folder import Folder
from mmpipe.storage.stores import Entry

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
