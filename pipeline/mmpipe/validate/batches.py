"""Split a batch into valid puzzles and rejected records: vectorised first, then by the model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import strings, to_arrow
from mmpipe.engine.batch import Ints
from mmpipe.errors import RunError
from mmpipe.game.faults import Invalid
from mmpipe.game.record import Record, read_id
from mmpipe.game.rules import Rules
from mmpipe.read.batch import Batch
from mmpipe.read.query import NotColumnar
from mmpipe.validate.mapping import Mapper
from mmpipe.validate.puzzles import Collector, Puzzles
from mmpipe.validate.rejected import Rejected
from mmpipe.validate.vectorised import text_column, validate_columns

Texts = list[pa.Array]  # the ids, then each field of `keep` and `group_by`


@dataclass
class Validated:
    """Every position of a batch is in exactly one of `puzzles` and `rejected`."""

    puzzles: list[Puzzles] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    texts: Texts = field(default_factory=list)  # in batch order


def validate_batch(
    batch: Batch, mapper: Mapper, vectorise: bool, cross_check: int = 0
) -> Validated:
    """Validate a batch. The first `cross_check` rows take both paths: RunError if they differ."""
    validated = Validated()
    pieces: list[tuple[Ints, Texts]] = []
    left = np.ones(len(batch), bool)
    for positions, table in batch.tables(mapper.projection.names) if vectorise else ():
        try:
            fields, carried = mapper.columns(table)
            texts = [text_column(fields["id"], is_id=True)]
            texts += [text_column(column, is_id=False) for column in carried.values()]
            passed = list(validate_columns(fields, positions, mapper.context))
        except (NotColumnar, Invalid, ValueError, OverflowError, pa.ArrowException):
            continue
        pieces.append((positions, texts))
        validated.puzzles += passed
        for puzzles in passed:
            left[puzzles.positions] = False
    vectorised = list(validated.puzzles)
    if left.any() or not pieces:
        positions = np.flatnonzero(left)
        pieces.append((positions, _by_model(batch, positions, mapper, validated)))
    validated.texts = _in_batch_order(pieces, len(batch))
    for puzzles in vectorised if cross_check else ():
        _cross_check(batch, mapper, puzzles, validated.texts, cross_check)
    return validated


def _read(raw: Any, mapper: Mapper) -> tuple[Record | Invalid, list[str | None]]:
    """Return a record or its fault, with as much of its id and kept fields as can be read."""
    texts: list[str | None] = [None] * (1 + len(mapper.carried_names))
    try:
        raw = mapper.complete(raw)
        texts[1:] = mapper.carried(raw)
        texts[0] = read_id(mapper.queries["id"].find(raw))
        return mapper.record(raw), texts
    except Invalid as fault:
        return fault.with_traceback(None), texts


def _by_model(batch: Batch, positions: Ints, mapper: Mapper, validated: Validated) -> Texts:
    cells: list[str | None] = []
    games: dict[Rules, Collector] = {}
    # A few at a time, as decoded records are bulky and keep the garbage collector busy.
    for at in range(0, len(positions), 256):
        some = positions[at : at + 256]
        for position, raw in zip(some.tolist(), batch.load(some), strict=True):
            record, texts = _read(raw, mapper)
            cells += texts
            if isinstance(record, Invalid):
                validated.rejected.append(Rejected(position, record, batch.text(position, raw)))
            else:
                if (game := games.get(record.rules)) is None:
                    game = games[record.rules] = Collector(record.rules)
                game.add(position, record)
    validated.puzzles += [game.puzzles() for game in games.values()]
    width = 1 + len(mapper.carried_names)
    return [strings(cells[at::width]) for at in range(width)]


def _in_batch_order(pieces: list[tuple[Ints, Texts]], rows: int) -> Texts:
    """Merge text columns into batch order. If two pieces have a position, the later wins."""
    if len(pieces) == 1:
        return pieces[0][1]
    order, start = np.empty(rows, np.int64), 0
    for positions, _ in pieces:
        order[positions] = np.arange(start, start := start + len(positions))
    columns = zip(*(texts for _, texts in pieces), strict=True)
    return [pa.concat_arrays(column).take(to_arrow(order)) for column in columns]


def _cross_check(batch: Batch, mapper: Mapper, puzzles: Puzzles, texts: Texts, rows: int) -> None:
    positions = puzzles.positions[: np.searchsorted(puzzles.positions, rows)]
    for at, raw in enumerate(batch.load(positions) if len(positions) else ()):
        record, model_texts = _read(raw, mapper)
        vectorised = (
            puzzles.rules,
            puzzles.histories.history(at),
            puzzles.secrets[at].tobytes() if puzzles.has_secret[at] else None,
            bool(puzzles.labels[at]) if puzzles.has_label[at] else None,
        )
        if (
            isinstance(record, Invalid)
            or vectorised != (record.rules, record.history, record.secret, record.expected)
            or model_texts != [column[positions[at]].as_py() for column in texts]
        ):
            raise RunError(
                f"row {batch.rows[positions[at]]}: the fast screen and the model disagree, which"
                " is a bug in mmpipe; verify.validation: every-row does without the screen"
            )
