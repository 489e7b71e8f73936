"""Open cells that hold JSON text, a column at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import decoded, is_valid, offsets_of, strings
from mmpipe.columnar.distinct import is_json, only, value_type
from mmpipe.parsing.json_text import MAX_LITERAL_CHARS
from mmpipe.read.json_columns import JsonColumn, parse_cells
from mmpipe.read.query import Tree

_EMPTY_CELL = strings([""])[0]
_MORE_THAN_QUOTES = r'["\\]|true|false|null|NaN|Infinity'


def holds_text(column: pa.Array) -> bool:
    """Whether a column holds strings or JSON texts."""
    return is_json(kind := value_type(column)) or kind == pa.string()


def texts_of(column: pa.Array) -> pa.Array:
    """Return a column of strings or JSON texts as plain strings."""
    column = decoded(column)
    return column.storage if is_json(column.type) else column


def open_cells(column: pa.Array, wanted: Tree) -> JsonColumn:
    """Parse the wanted parts of each cell. A row that is not `ok` is null."""
    texts = _with_double_quotes(texts_of(column))
    present = is_valid(texts)
    values, ok = parse_cells(texts if present.all() else texts.fill_null(_EMPTY_CELL), wanted)
    return JsonColumn(only(values, ok & present), ok | ~present)


def _with_double_quotes(cells: pa.Array) -> pa.Array:
    """Turn the Python literals that differ from JSON only in their quotes into JSON."""
    sample = "".join(cells[:8].drop_null().to_pylist())
    if "'" not in sample or np.diff(offsets_of(cells)).max() > MAX_LITERAL_CHARS:
        return cells
    other = pc.match_substring_regex(cells, _MORE_THAN_QUOTES)
    return pc.if_else(other, cells, pc.replace_substring(cells, "'", '"'))
