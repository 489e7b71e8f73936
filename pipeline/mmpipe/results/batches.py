"""One batch through the pipeline: validate, solve, and give each record its result."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import coded, from_python, nulls, repeated, structs, to_arrow
from mmpipe.config.spec import VerifySpec
from mmpipe.config.verify import VerifyConfig
from mmpipe.engine.batch import Bytes, Ints
from mmpipe.errors import RunError
from mmpipe.read.batch import BATCH_ROWS, Batch
from mmpipe.results.columns import answer_columns, explain_columns
from mmpipe.results.explanations import Explanations
from mmpipe.results.findings import VERDICTS, investigate
from mmpipe.results.schema import result_schema
from mmpipe.validate.batches import validate_batch
from mmpipe.validate.mapping import Mapper
from mmpipe.validate.puzzles import Puzzles
from mmpipe.validate.rejected import Rejected

_EXAMPLES_IN_A_BATCH = 1 << 19
_ROWS_WORTH_A_SLICE = 64  # a slice costs about as much as taking this many rows
_WORDS = (*VERDICTS, "invalid")


@dataclass(frozen=True)
class Verified:
    table: pa.Table  # the results; `source` and `rules` are dictionary-encoded
    ran_out: int  # puzzles that a larger budget might have answered more fully
    groups: dict[str, pa.Array]  # each `group_by` field as text
    notices: tuple[str, ...] = ()  # what the reader had to assume, each to follow the file's name


@dataclass(frozen=True)
class _Piece:
    """The results at some positions of a batch. A column that is left out is null."""

    positions: Ints
    columns: dict[str, pa.Array]
    verdicts: Bytes | int  # places in _WORDS
    ran_out: int = 0


def batch_rows(spec: VerifySpec, most: int = BATCH_ROWS) -> int:
    return min(most, _EXAMPLES_IN_A_BATCH // max(spec.verify.examples, 1))


def verify_batch(
    batch: Batch, mapper: Mapper, spec: VerifySpec, source: str | None, cross_check: int = 0
) -> Verified:
    rows, schema = len(batch), result_schema(spec)
    checked = validate_batch(batch, mapper, spec.verify.validation == "fast", cross_check)
    pieces = [_solved(puzzles, spec.verify) for puzzles in checked.puzzles]
    games: dict[str, int] = {}
    game_of, verdicts = np.full(rows, -1, np.int32), np.full(rows, -1, np.int8)
    for puzzles in checked.puzzles:
        game_of[puzzles.positions] = games.setdefault(puzzles.rules.json, len(games))
    if checked.rejected:
        results = [rejected.columns() for rejected in checked.rejected]
        pieces.append(_rejected(checked.rejected, results, schema))
        for rejected, result in zip(checked.rejected, results, strict=True):
            if "rules" in result:
                game_of[rejected.position] = games.setdefault(result["rules"], len(games))
    for piece in pieces:
        verdicts[piece.positions] = piece.verdicts
    if sum(len(piece.positions) for piece in pieces) != rows or (verdicts < 0).any():
        raise RunError("a record has no result, or two, which is a bug in mmpipe")
    ids, *carried = checked.texts
    fields = dict(zip(mapper.carried_names, carried, strict=True))
    columns = dict(_merged(pieces, schema)) | {
        "id": ids,
        "source": repeated(source, rows),
        "row": to_arrow(batch.rows),
        "verdict": coded(_WORDS, verdicts).dictionary_decode(),
        "rules": coded(list(games) or [""], game_of, game_of >= 0),
    }
    if spec.keep:
        columns["extra"] = structs({name: fields[name] for name in spec.keep})
    arrays = [columns[f.name] if f.name in columns else nulls(rows, f.type) for f in schema]
    return Verified(
        pa.Table.from_arrays(arrays, schema.names),
        sum(piece.ran_out for piece in pieces),
        {name: fields[name] for name in spec.group_by},
        batch.notices,
    )


def _solved(puzzles: Puzzles, verify_config: VerifyConfig) -> _Piece:
    findings = investigate(puzzles, verify_config)
    columns, ran_out = answer_columns(findings), findings.ran_out
    if findings.reasons is not None:
        explanations = Explanations(findings, findings.reasons, verify_config.budget_seconds)
        columns |= explain_columns(findings, findings.reasons, explanations.sentences)
        ran_out = ran_out | explanations.ran_out
    return _Piece(puzzles.positions, columns, findings.verdicts, int(np.count_nonzero(ran_out)))


def _rejected(
    rejected: list[Rejected], results: list[dict[str, object]], schema: pa.Schema
) -> _Piece:
    columns = {
        name: from_python([result.get(name) for result in results], schema.field(name).type)
        for name in ("error_code", "error", "record", "history", "secret")
    }
    return _Piece(np.array([one.position for one in rejected]), columns, _WORDS.index("invalid"))


def _merged(pieces: list[_Piece], schema: pa.Schema) -> Iterator[tuple[str, pa.Array]]:
    """Each column of the pieces, back in batch order."""
    if len(pieces) <= 1:
        yield from (column for piece in pieces for column in piece.columns.items())
        return
    positions = np.concatenate([piece.positions for piece in pieces])
    order = np.empty_like(positions)
    order[positions] = np.arange(len(order))
    # Mostly a few odd rows interrupt long runs, which are quicker to copy than to gather.
    edges = np.concatenate([[0], np.flatnonzero(np.diff(order) != 1) + 1, [len(order)]])
    few = len(edges) * _ROWS_WORTH_A_SLICE < len(order)
    runs = [(order[start], stop - start) for start, stop in pairwise(edges)] if few else []
    for name in {name for piece in pieces for name in piece.columns}:
        kind = schema.field(name).type
        joined = pa.concat_arrays(
            [
                p.columns[name] if name in p.columns else nulls(len(p.positions), kind)
                for p in pieces
            ]
        )
        if few and kind.num_fields:
            yield name, pa.concat_arrays([joined.slice(*run) for run in runs])
        else:
            yield name, joined.take(to_arrow(order))
