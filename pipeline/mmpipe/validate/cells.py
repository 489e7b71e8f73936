"""Open cells that hold JSON text, a column at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import decoded, is_valid, lists, offsets_of, strings, to_numpy
from mmpipe.columnar.distinct import as_json, chosen, is_json, only, value_type
from mmpipe.parsing.json_text import MAX_LITERAL_CHARS
from mmpipe.read.json_columns import JsonColumn, parse_cells
from mmpipe.read.query import Tree

_EMPTY_CELL = strings([""])[0]
_MOST = 0.9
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


def split_objects(column: pa.Array) -> pa.Array | None:
    """Cut lists of flat objects into the objects' JSON texts. None unless most texts repeat.

    Nothing is decoded, so the caller must check that each text is JSON. If all of a cell's are,
    so is the cell, and they are its items. A cell of any other form is null.
    """
    cells = _with_double_quotes(texts_of(column)).view(pa.binary())
    is_list = pc.and_(pc.starts_with(cells, "[{"), pc.ends_with(cells, "}]"))
    ok = to_numpy(is_list) & is_valid(is_list)
    if ok.mean() < _MOST:
        return None
    is_compact = any(b"},{" in cell for cell in cells[:8].drop_null().to_pylist())
    pieces = pc.split_pattern(pc.binary_slice(cells, 2, -2), "},{" if is_compact else "}, {")
    encoded = pieces.values.dictionary_encode()
    members = encoded.dictionary.cast(pa.string())
    nested = to_numpy(pc.match_substring(members, "{"))
    if 2 * len(members) > len(encoded) or 1 - nested.mean() < _MOST:
        return None
    opening, closing, nothing = strings(["{", "}", ""])
    texts = as_json(pc.binary_join_element_wise(opening, members, closing, nothing))
    return lists(chosen(texts, to_numpy(encoded.indices)), offsets_of(pieces), ok)


def _with_double_quotes(cells: pa.Array) -> pa.Array:
    """Turn the Python literals that differ from JSON only in their quotes into JSON."""
    sample = "".join(cells[:8].drop_null().to_pylist())
    if "'" not in sample or np.diff(offsets_of(cells)).max() > MAX_LITERAL_CHARS:
        return cells
    other = pc.match_substring_regex(cells, _MORE_THAN_QUOTES)
    return pc.if_else(other, cells, pc.replace_substring(cells, "'", '"'))
