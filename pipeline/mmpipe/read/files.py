"""One input file as batches of raw records."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from mmpipe.parsing.values import printable
from mmpipe.read.batch import Batch, Span, Unreadable
from mmpipe.read.detect import sniff
from mmpipe.read.formats.csv_records import read_csv
from mmpipe.read.formats.json_document import read_document
from mmpipe.read.formats.jsonl import read_jsonl
from mmpipe.read.formats.parquet import read_parquet
from mmpipe.read.projection import Projection
from mmpipe.read.streams import text_stream, utf8_stream, whole_text


def read_batches(
    file: IO[bytes], name: str, projection: Projection, span: Span | None, rows: int
) -> Iterator[Batch]:
    layout = sniff(file, name, projection.input)
    try:
        if layout.format == "parquet":
            yield from read_parquet(file, span, rows)
        elif layout.format == "jsonl":
            yield from read_jsonl(
                utf8_stream(file, layout.compression, layout.encoding), span, rows
            )
        elif layout.format == "json":
            document = whole_text(file, layout.compression, layout.encoding)
            yield from read_document(document, projection.input.records, rows)
        else:
            text = text_stream(file, layout.compression, layout.encoding, newline="")
            yield from read_csv(text, layout.encoding is None, projection, rows)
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
