"""Split a batch into valid puzzles and rejected records: vectorised first, then by the model."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import strings, to_arrow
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
_NO_TABLE = "the reader could not give the record as columns"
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
    mapper.projection.note_unread_secrets(batch.field_names)
    validation = _Validation(batch, mapper)
    if vectorise:
        validation.by_columns()
    vectorised = list(validation.puzzles)
    validation.by_model()
    ids, *others = texts = validation.texts()
    for puzzles in vectorised if cross_check else ():
        _cross_check(batch, mapper, puzzles, texts, cross_check)
    kept, graded = mapper.projection.kept, mapper.projection.graded
    observations = observe(batch, mapper, validation.puzzles, ids, dict(validation.slow))
    return Validated(
        validation.puzzles,
        validation.rejected,
        ids,
        dict(zip(kept, others[: len(kept)], strict=True)),
        dict(zip(graded, others[len(kept) :], strict=True)),
        observations,
    )


class _Validation:
    """The state of one batch, as each path takes its share of the records."""

    def __init__(self, batch: Batch, mapper: Mapper) -> None:
        self._batch, self._mapper = batch, mapper
        self.puzzles: list[Puzzles] = []
        self.rejected: list[Rejected] = []
        self.slow: Counter[str] = Counter()
        self._pieces: list[tuple[Ints, list[pa.Array]]] = []  # positions, and their text columns
        self._reasons = [_ASKED]
        self._left = np.zeros(len(batch), np.int32)  # an index into `_reasons`, or -1 when done

    def by_columns(self) -> None:
        mapper = self._mapper
        for positions, table in self._batch.tables(mapper.projection.tree):
            try:
                mapped = mapper.columns(table)
                accepted = list(validate_columns(mapped, positions, mapper.context))
            except NotColumnar as reason:
                self._leave(positions, str(reason))
            except TimeoutError:
                self._leave(positions, _BACKTRACKS)
            except (ValueError, OverflowError, pa.ArrowException):
                self._leave(positions, _ODD_COLUMN)
            else:
                self._leave(positions, _UNUSUAL)
                self._pieces.append((positions, mapped.texts))
                self.puzzles += accepted
                for puzzles in accepted:
                    self._left[puzzles.positions] = -1
        declined = self._batch.declined
        self._reasons[0] = max(declined, key=declined.__getitem__, default=_NO_TABLE)

    def _leave(self, positions: Ints, reason: str) -> None:
        self._left[positions] = len(self._reasons)
        self._reasons.append(reason)

    def by_model(self) -> None:
        batch, mapper, positions = self._batch, self._mapper, np.flatnonzero(self._left >= 0)
        cells: list[str | None] = []
        games: dict[Rules, Collector] = {}
        for at in range(0, len(positions), _LOADED_AT_ONCE):
            some = positions[at : at + _LOADED_AT_ONCE]
            for position, raw in zip(some.tolist(), batch.load(some), strict=True):
                record, texts = mapper.read(raw)
                cells += texts
                if isinstance(record, Invalid):
                    self.rejected.append(Rejected(position, record, batch.text(position, raw)))
                    self.slow[_INVALID] += 1
                    continue
                if (game := games.get(rules := record.rules.shared)) is None:
                    game = games[rules] = Collector(rules, mapper.context.skip_bad_turns)
                game.add(position, record)
                self.slow[self._reasons[self._left[position]]] += 1
        self.puzzles += [game.puzzles() for game in games.values()]
        if len(positions) or not self._pieces:
            width = len(mapper.text_fields)
            self._pieces.append((positions, [strings(cells[at::width]) for at in range(width)]))

    def texts(self) -> list[pa.Array]:
        """Merge text columns into batch order. If two pieces have a position, the later wins."""
        if len(self._pieces) == 1:
            return self._pieces[0][1]
        order, start = np.empty(len(self._batch), np.int64), 0
        for positions, _ in self._pieces:
            order[positions] = np.arange(start, start := start + len(positions))
        columns = zip(*(texts for _, texts in self._pieces), strict=True)
        return [pa.concat_arrays(column).take(to_arrow(order)) for column in columns]


def _cross_check(
    batch: Batch, mapper: Mapper, puzzles: Puzzles, texts: list[pa.Array], rows: int
) -> None:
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
