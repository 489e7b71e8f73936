"""The fields that pass through validation as text: the id, kept fields and graded fields."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import decoded, strings, to_arrow
from mmpipe.columnar.distinct import distinct, value_type
from mmpipe.engine.batch import Flags
from mmpipe.game.faults import Invalid
from mmpipe.game.record import read_id
from mmpipe.parsing.json_text import as_text, dump_json, encodable, load_cell
from mmpipe.parsing.values import absent, shown
from mmpipe.read.projection import Projection
from mmpipe.read.query import Query
from mmpipe.read.query_columns import find_column


@dataclass(frozen=True)
class TextField:
    setting: str | None  # what asked for it, if finding nothing deserves a warning
    queries: list[Query]  # the first that finds a value counts
    convert: Callable[[Any], str | None] = as_text
    forgiving: bool = False  # a value that cannot be read is absent, and no fault of the record

    def find(self, record: Any) -> str | None:
        """Return the field of one record. Raises Invalid."""
        with suppress(*([Invalid] if self.forgiving else [])):
            for query in self.queries:
                if (text := self.convert(query.find(record))) is not None:
                    return text
        return None

    def find_column(self, records: pa.StructArray) -> tuple[pa.Array, Flags]:
        """Return the field of each record, and flag the records for which that is right."""
        columns, ok = [], np.ones(len(records), bool)
        for query in self.queries:
            column, found = find_column(query, records)
            column, converted = self._converted(column)
            columns.append(column)
            ok &= found & converted
        return columns[0] if len(columns) == 1 else pc.coalesce(*columns), ok

    def _converted(self, column: pa.Array) -> tuple[pa.Array, Flags | bool]:
        kind = value_type(column)
        if kind == pa.null():
            return pa.nulls(len(column), pa.string()), True
        if kind == pa.string() and self.convert is not json_value:
            (column := decoded(column)).validate(full=True)  # its UTF-8
            return column, True
        if pa.types.is_integer(kind):
            return decoded(column).cast(pa.string()), True
        values, choices = distinct(column)
        texts: list[str | None] = [None] * len(values)
        ok = np.zeros(len(values), bool)
        for at, value in enumerate(values):
            with suppress(Invalid):
                texts[at], ok[at] = self.convert(value), True
        return strings(texts).take(to_arrow(choices)), ok[choices]


def json_value(value: Any) -> str | None:
    """Return a value as JSON text. Text that holds a list, as a CSV cell does, is that list."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError):
            value = load_cell(value)
    return None if absent(value) else encodable(dump_json(value))


def text_fields(projection: Projection) -> list[TextField]:
    """Return the id, then each of `projection.kept`, then each of `projection.graded`."""
    fields = [TextField(projection.setting("id"), [projection.queries["id"]], read_id)]
    for name, queries in projection.kept.items():
        # The summary has its own warning for a group that is never found.
        setting = None if name in projection.group_by else f"output.keep ({shown(name)})"
        fields.append(TextField(setting, queries))
    for name, query in projection.graded.items():
        convert = as_text if name == "split" else json_value
        fields.append(TextField(projection.setting(name), [query], convert, name == "answer"))
    return fields
