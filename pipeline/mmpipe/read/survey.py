"""Look at a file's rows before they are verified: what each is, and which fields to read.

What is found goes into the `FileFormat`, so that all of a file's shards agree.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mmpipe.config.input import InputConfig
from mmpipe.errors import Misunderstood
from mmpipe.game.codes import read_secret
from mmpipe.game.record import read_id
from mmpipe.game.rulebook import record_rules
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.expressions import VARIABLES
from mmpipe.parsing.values import absent, listing, to_int
from mmpipe.read.batch import Batch, Unreadable
from mmpipe.read.projection import Projection
from mmpipe.read.query import Query
from mmpipe.read.registry import FileFormat, RowKind
from mmpipe.read.turn_rows import GameIds, Rows, game_ids

SAMPLED_ROWS = 500

_TURN_NUMBERS = ("turn", "round", "step")

Row = dict[str, Any]


def survey(
    read: Rows, file_format: FileFormat, projection: Projection
) -> tuple[FileFormat, GameIds | None]:
    """Complete a file's format, and hash its ids if it has turn rows. Raises Unreadable."""
    file_format = choose_fields(read, file_format, projection)
    if file_format.row_kind != "turn":
        return file_format, None
    ids = game_ids(read, file_format, projection)
    return replace(file_format, interleaved=ids.interleaved), ids


def choose_fields(read: Rows, file_format: FileFormat, projection: Projection) -> FileFormat:
    """Add to a file's format what its first rows show. Raises Unreadable."""
    sample = _sample(read, file_format)
    names = list(dict.fromkeys(name for batch in sample for name in batch.field_names))
    kind = _row_kind(sample, names, projection)
    file_format = replace(file_format, row_kind=kind)
    projection.use(file_format)
    secrets = projection.possible_secrets(names)
    turns = _possible_turns(names, projection) if kind == "turn" else []
    if secrets or turns:
        projection.use(file_format, also=[*secrets, *turns])
        if file_format.name == "parquet":  # which gave only the columns that were wanted then
            sample = _sample(read, file_format)
        rows = _loaded(sample, projection)
        has_own = not all(absent(dict.get(row, "secret")) for row in rows)
        found = (name for name in secrets if _holds_codes(name, rows, projection))
        secret = "secret" if secrets and has_own else next(found, None)
        turn = next((name for name in turns if _numbers_turns(name, rows, projection)), None)
        file_format = replace(file_format, secret=secret, turn=turn)
    if kind == "turn":
        _check_for_ids(names, projection)
    return file_format


def check_games(games: int, rows: int, config: InputConfig) -> None:
    """Raise Misunderstood if the ids of turn rows do no more than number the rows."""
    if games == rows > 1 and config.fields.history is None:
        raise Misunderstood(
            "each row was read as a turn, yet no two have the same id; set input.fields.id to the"
            " field that names a game or, if each row is a whole puzzle, input.turn_rows to false"
        )


def _sample(read: Rows, file_format: FileFormat) -> list[Batch]:
    sample, left = [], SAMPLED_ROWS
    for batch in read(file_format, SAMPLED_ROWS):
        sample.append(batch.part(0, left) if len(batch) > left else batch)
        if (left := left - len(batch)) <= 0 or len(sample) > 1:
            break
    return sample


def _loaded(sample: Iterable[Batch], projection: Projection) -> list[Row]:
    rows = (row for batch in sample for row in batch.load(np.arange(len(batch))))
    return [projection.respelt(row) for row in rows if isinstance(row, dict)]


def _find(query: Query, row: Row) -> Any:
    with suppress(Invalid):
        return query.find(row)
    return None


def _row_kind(sample: list[Batch], names: Collection[str], projection: Projection) -> RowKind:
    """Say what each row is, from the setting or else from the first rows."""
    if sample and projection.input.turn_rows:
        return "turn"
    folded = set(map(str.lower, names))
    if not projection.reads_history or "history" in folded or "guess" not in folded:
        return "puzzle"
    history = projection.queries["history"]
    if any(_find(history, row) is not None for row in _loaded(sample, projection)):
        return "puzzle"
    return "turn" if projection.input.turn_rows is None else "one-turn puzzle"


def _check_for_ids(names: Collection[str], projection: Projection) -> None:
    wanted = set(map(str.lower, projection.queries["id"].names))
    if wanted.isdisjoint([*map(str.lower, names), *VARIABLES]):
        cause = "a turn a row needs an id column to tell puzzles apart"
        advice = f"set input.fields.id to one of {listing(names)}"
        alone = "if each row is a whole puzzle, set input.turn_rows to false"
        raise Unreadable(f"{cause}; {advice}; or {alone}")


def _is_most(flags: list[bool]) -> bool:
    return any(flags) and 2 * sum(flags) >= len(flags)


def _holds_codes(name: str, rows: list[Row], projection: Projection) -> bool:
    """Return whether a field's values are mostly legal secrets under their records' rules."""
    legal, written = [], None
    for row in rows:
        given = _find(projection.queries["rules"], row)
        if not absent(given) or not projection.has_turn_rows:  # which may give their rules once
            written = None if absent(given) else given
        if absent(value := dict.get(row, name)) or (isinstance(value, str) and not value.strip()):
            continue
        try:
            rules = record_rules(written, projection.rules)
            read_secret(value, rules, projection.input.pad_zeros)
        except Invalid:
            legal.append(False)
        else:  # with enough zeros before it, any count or index would be a code
            legal.append(to_int(value) is None or len(str(value)) >= rules.length - 1)
    return _is_most(legal)


def _possible_turns(names: Collection[str], projection: Projection) -> list[str]:
    if projection.input.fields.turn:
        return []
    unread = [name for name in names if name not in projection.queries["id"].names]
    return [name for word in _TURN_NUMBERS for name in unread if name.lower() == word]


def _numbers_turns(name: str, rows: list[Row], projection: Projection) -> bool:
    """Return whether a field holds whole numbers that order a game's rows.

    A round or a step that never changes within a game is the game's, as in a tournament.
    """
    games, game = defaultdict(list), None
    for row in rows:
        with suppress(Invalid):
            game = read_id(_find(projection.queries["id"], row)) or game
        games[game].append(dict.get(row, name))
    values = [value for each in games.values() for value in each if not absent(value)]
    longer = [set(map(to_int, each)) - {None} for each in games.values() if len(each) > 1]
    is_label = name.lower() != "turn" and longer and max(map(len, longer)) < 2
    return not is_label and _is_most([to_int(value) is not None for value in values])
