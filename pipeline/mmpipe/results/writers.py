"""Write tables as Parquet or JSON lines."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mmpipe.columnar.arrays import bytes_of, structs
from mmpipe.columnar.to_json import json_text
from mmpipe.config.sections import OutputFormat
from mmpipe.parsing.phrases import printable_json
from mmpipe.results.result import CATEGORICAL, encoded

Write = Callable[[pa.Table], None]

_TEXT_BYTES = 1 << 23  # of Arrow data turned into text at once
_SHOWN_OF_A_RECORD = 400
_FILTERED_ON = ["source", "row", "verdict", "count", "error_code"]  # statistics cost time
_FEW_VALUES = [*CATEGORICAL, "secret", "examples.list.element"]
_FEW_VALUES += ["history.list.element.guess", "history.list.element.marks"]
# Packing small numbers is a third quicker than looking each up in a dictionary.
_PACKED = ["row", "count"]
_PACKED += [f"history.list.element.{name}" for name in ("exact", "misplaced", "common")]


@contextmanager
def table_writer(format: OutputFormat, sink: IO[bytes], schema: pa.Schema) -> Iterator[Write]:
    """Yield a function that writes a table, whose texts may be dictionary-encoded, to the sink."""
    if format == "jsonl":
        yield lambda table: write_lines(table, sink)
        return
    schema = encoded(schema)
    with pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        store_schema=False,  # so that readers see strings, not dictionaries
        use_dictionary=_FEW_VALUES,
        column_encoding=dict.fromkeys(_PACKED, "DELTA_BINARY_PACKED"),
        write_statistics=_FILTERED_ON,
        write_batch_size=1 << 16,
    ) as writer:
        yield lambda table: writer.write_table(
            table if table.schema == schema else table.cast(schema)
        )


def write_lines(table: pa.Table, sink: IO[bytes], escaped: bool = False) -> None:
    """Write each row as a line of JSON. If `escaped`, no character can control a terminal."""
    rows = max(1, _TEXT_BYTES * table.num_rows // max(table.nbytes, 1))
    for batch in table.to_batches(rows):
        if batch.num_rows:
            records = structs(dict(zip(batch.column_names, batch.columns, strict=True)))
            text = bytes_of(json_text(records, end="\n")).data
            if escaped and not (plain := bytes(text)).isascii():
                text = memoryview(printable_json(plain.decode()).encode())
            while text:  # unbuffered standard output may take only a part
                text = text[sink.write(text) :]


def print_results(table: pa.Table) -> None:
    """Write results to standard output as JSON lines.

    On a terminal, an invalid record's text is cut short, and of a batch whose records are all
    invalid in the same way only the first is shown. A pipe or a file gets everything.
    """
    hidden = 0
    if sys.stdout.isatty():
        codes = table["error_code"]
        if not codes.null_count and len(codes.unique()) == 1:
            table, hidden = table[:1], len(table) - 1
        texts = pc.utf8_slice_codeunits(table["record"], 0, _SHOWN_OF_A_RECORD)
        table = table.set_column(table.column_names.index("record"), "record", texts)
    write_lines(table, sys.stdout.buffer, escaped=True)
    sys.stdout.buffer.flush()
    if hidden:
        print(f"and {hidden:,} more like it; redirect the output to get them", file=sys.stderr)
