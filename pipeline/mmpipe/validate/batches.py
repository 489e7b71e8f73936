"""Split a batch into valid puzzles and rejected records: vectorised first, then by the model."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mmpipe.columnar.arrays import rows_at, strings, to_arrow
from mmpipe.engine.batch import Ints
from mmpipe.errors import RunError
from mmpipe.game.rules import Rules
from mmpipe.game.verdicts import Invalid
from mmpipe.read.batch import Batch
from mmpipe.read.query import NotColumnar
from mmpipe.validate.mapping import Mapper
from mmpipe.validate.observations import Observations, observe
from mmpipe.validate.puzzles import Collector, Puzzles, Rejected
from mmpipe.validate.vectorised import validate_columns

_LOADED_AT_ONCE = 256  # decoded records are bulky, and keep the garbage collector busy

# Why the model read a record.
_ASKED = "verify.validation is every-row"
_INVALID = "the record is invalid"
_UNUSUAL = "a turn is skipped, or a value is in a form that only the model reads"
_BACKTRACKS = "a pattern backtracks on a record nearby"
_ODD_COLUMN = "a column holds a value that Arrow cannot convert"


@dataclass(frozen=True)
class Validated:
    """Every position of a batch is in exactly one of `puzzles` and `rejected`.

    The text columns are in batch order, and cover invalid records too.
    """

    puzzles: list[Puzzles]
    rejected: list[Rejected]
    ids: pa.Array
    fields: dict[str, pa.Array]  # each field of `keep` and `group_by`
    mapped: dict[str, pa.Array]  # `split` as text; `answer`, `options` and `key` as JSON text
    observations: Observations


def validate_batch(
    batch: Batch, mapper: Mapper, vectorise: bool, cross_check: int = 0
) -> Validated:
    """Validate a batch. The first `cross_check` rows take both paths: RunError if they differ."""
    mapper.begin(batch)
    mapper.projection.note_unread(batch.field_names)
    reasons = np.array([_ASKED], object).repeat(len(batch))
    fast = _by_columns(batch, mapper, reasons) if vectorise else _NOTHING
    left = np.ones(len(batch), bool)
    for puzzles in fast.puzzles:
        left[puzzles.positions] = False
    slow, rejected = _by_model(batch, mapper, np.flatnonzero(left))
    reasons[[each.position for each in rejected]] = _INVALID
    ids, *others = texts = _merged_texts(fast, slow, len(batch))
    for puzzles in fast.puzzles if cross_check else ():
        _cross_check(batch, mapper, puzzles, texts, cross_check)
    games, kept = fast.puzzles + slow.puzzles, mapper.projection.kept
    return Validated(
        games,
        rejected,
        ids,
        dict(zip(kept, others[: len(kept)], strict=True)),
        dict(zip(mapper.projection.graded, others[len(kept) :], strict=True)),
        observe(batch, mapper, games, ids, Counter(reasons[left])),
    )


class _PathResult(NamedTuple):
    """What one of the two paths made of a batch."""

    puzzles: list[Puzzles]
    positions: Ints  # of the records that it looked at
    texts: list[pa.Array]  # their `Mapper.text_fields`


_NOTHING = _PathResult([], np.zeros(0, np.int64), [])


def _by_columns(batch: Batch, mapper: Mapper, reasons: NDArray[np.object_]) -> _PathResult:
    """Accept records a column at a time. Put in `reasons` why the model would read each."""
    arrays, usable, why_not = batch.columns(mapper.projection.tree)
    reasons.fill(why_not)
    if len(positions := np.flatnonzero(usable)):
        table = pa.Table.from_arrays(list(arrays.values()), list(arrays))
        table = table if usable.all() else table.filter(to_arrow(usable))
        reasons[positions] = _UNUSUAL
        try:
            mapped = mapper.columns(table)
            accepted = list(validate_columns(mapped, positions, mapper.context))
            return _PathResult(accepted, positions, mapped.texts)
        except NotColumnar as reason:
            reasons[positions] = str(reason)
        except TimeoutError:
            reasons[positions] = _BACKTRACKS
        except (ValueError, OverflowError, pa.ArrowException):
            reasons[positions] = _ODD_COLUMN
    return _NOTHING


def _by_model(batch: Batch, mapper: Mapper, positions: Ints) -> tuple[_PathResult, list[Rejected]]:
    """Accept or reject these records, one at a time."""
    games: dict[Rules, Collector] = {}
    rejected, cells = [], []
    for at in range(0, len(positions), _LOADED_AT_ONCE):
        some = positions[at : at + _LOADED_AT_ONCE]
        for position, raw in zip(some.tolist(), batch.load(some), strict=True):
            record, texts = mapper.read(raw)
            cells += texts
            if isinstance(record, Invalid):
                rejected.append(Rejected(position, record, batch.text(position, raw)))
                continue
            if (rules := record.rules.shared) not in games:
                games[rules] = Collector(record.rules)
            games[rules].add(position, record)
    width = len(mapper.text_fields)
    columns = [strings(cells[at::width]) for at in range(width)]
    return _PathResult([game.puzzles() for game in games.values()], positions, columns), rejected


def _merged_texts(fast: _PathResult, slow: _PathResult, rows: int) -> list[pa.Array]:
    """Return the text columns in batch order. Where both paths read a record, the model's count."""
    if len(slow.positions) in (0, rows):
        return slow.texts if len(slow.positions) == rows else fast.texts
    order = np.empty(rows, np.int64)
    order[fast.positions] = np.arange(len(fast.positions))
    order[slow.positions] = np.arange(len(slow.positions)) + len(fast.positions)
    texts = [pa.chunked_array(pair) for pair in zip(fast.texts, slow.texts, strict=True)]
    merged = rows_at(pa.table(texts, names=[""] * len(texts)), order)
    return [column.chunk(0) for column in merged.columns]


def _cross_check(
    batch: Batch, mapper: Mapper, puzzles: Puzzles, texts: list[pa.Array], rows: int
) -> None:
    """Raise RunError unless the model agrees on the puzzles among the batch's first rows."""
    positions = puzzles.positions[: np.searchsorted(puzzles.positions, rows)]
    for at, raw in enumerate(batch.load(positions) if len(positions) else ()):
        record, model_texts = mapper.read(raw)
        if (
            isinstance(record, Invalid)
            or not puzzles.holds(at, record)
            or model_texts != [column[positions[at]].as_py() for column in texts]
        ):
            raise RunError(
                f"row {batch.rows[positions[at]]}: the fast path and the model disagree, which"
                " is a bug in mmpipe; verify.validation: every-row does without that path"
            )
