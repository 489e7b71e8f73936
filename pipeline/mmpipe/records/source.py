"""One input file, from its bytes to its results."""

from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa

from mmpipe.engine.solve import estimate_seconds
from mmpipe.game.faults import Invalid
from mmpipe.game.record import Record
from mmpipe.parsing.values import printable
from mmpipe.records.batch import Batch, Span, Unreadable
from mmpipe.records.formats.csv_records import read_csv
from mmpipe.records.formats.json_document import read_document
from mmpipe.records.formats.jsonl import read_jsonl
from mmpipe.records.formats.parquet import read_parquet
from mmpipe.records.layout import sniff
from mmpipe.records.mapping import Mapper
from mmpipe.records.settings import Recipe
from mmpipe.records.streams import text_stream, utf8_stream, whole_text
from mmpipe.records.verifier import Verified, batch_rows, verify_batch

_CROSS_CHECKED_ROWS = 100
_SAMPLED_ROWS = 64
# Rough seconds a record, apart from solving. They only size shards.
_SCREENED_SECONDS = {"parquet": 1e-6, "jsonl": 3e-6}
_MODEL_SECONDS = 3e-5
_EXPLAIN_FACTOR = 8


def verify_file(
    file: IO[bytes], name: str, recipe: Recipe, span: Span | None = None
) -> Iterator[Verified]:
    """Results in input order. `name` becomes their `source`. Raises Unreadable."""
    mapper = Mapper(recipe, name)
    to_check = _CROSS_CHECKED_ROWS
    for batch in _batches(file, name, mapper, span, batch_rows(recipe)):
        yield verify_batch(batch, mapper, recipe, name, cross_check=to_check)
        to_check = max(0, to_check - len(batch))


def preview(
    file: IO[bytes], name: str, recipe: Recipe, count: int
) -> list[tuple[int, Record | Invalid]]:
    """The first records' rows, and how each was understood. Solves nothing."""
    mapper = Mapper(recipe, name)

    def understood(raw: Any) -> Record | Invalid:
        try:
            return mapper.record(mapper.complete(raw))
        except Invalid as fault:
            return fault

    records = (
        (int(row), understood(raw))
        for batch in _batches(file, name, mapper, None, count)
        for row, raw in zip(batch.rows, batch.load(np.arange(len(batch))), strict=True)
    )
    return list(islice(records, count))


def sample_cost(file: IO[bytes], name: str, recipe: Recipe) -> float:
    """Estimated seconds a record, from the rules of the first few."""
    layout = sniff(file, name, recipe.reading)
    slow = recipe.reading.pattern or recipe.verifying.validation == "every-row"
    reading = _MODEL_SECONDS if slow else _SCREENED_SECONDS.get(layout.format, _MODEL_SECONDS)
    sample = preview(file, name, recipe, _SAMPLED_ROWS)
    games = [record.rules for _, record in sample if isinstance(record, Record)]
    games = games or ([recipe.rules] if recipe.rules else [])
    solving = sum(map(estimate_seconds, games)) / max(len(games), 1)
    return reading + solving * (_EXPLAIN_FACTOR if recipe.verifying.explain else 1)


def _batches(
    file: IO[bytes], name: str, mapper: Mapper, span: Span | None, rows: int
) -> Iterator[Batch]:
    layout = sniff(file, name, mapper.reading)
    try:
        if layout.format == "parquet":
            yield from read_parquet(file, span, rows)
        elif layout.format == "jsonl":
            yield from read_jsonl(
                utf8_stream(file, layout.compression, layout.encoding), span, rows
            )
        elif layout.format == "json":
            document = whole_text(file, layout.compression, layout.encoding)
            yield from read_document(document, mapper.reading.records, rows)
        else:
            text = text_stream(file, layout.compression, layout.encoding, newline="")
            yield from read_csv(text, layout.encoding is None, mapper, rows)
    except UnicodeError as error:
        cause = f"it is not {layout.encoding or 'UTF-8'} text ({getattr(error, 'reason', error)})"
        raise Unreadable(f"{cause}; for another encoding, set input.encoding") from None
    except (OSError, pa.ArrowException) as error:
        # Arrow reports damage as a bare OSError; a failing disk or network has more to it.
        passing = isinstance(error, OSError) and (type(error) is not OSError or error.errno)
        if passing or isinstance(error, MemoryError):
            raise
        what = layout.compression or layout.format
        raise Unreadable(f"damaged or truncated {what} data: {printable(str(error))}") from None
