"""Evaluate a JMESPath expression on Arrow records.

Steps that only select fields and items move no data. For any other step, the library's
interpreter runs once on each distinct value of the fields that the step reads.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import is_valid, lists, offsets_of, structs, to_arrow
from mmpipe.columnar.distinct import (
    distinct,
    distinct_array,
    from_distinct,
    is_json,
    is_plain,
    only,
    value_type,
)
from mmpipe.engine.batch import Flags, Ints, starts_of_kept
from mmpipe.game.faults import Invalid
from mmpipe.parsing.expressions import VARIABLES, Node, wrapped
from mmpipe.read.query import Query, Tree, wanted


class NotColumnar(Exception):
    """The model must read these records, for the reason in the message."""


def find_column(query: Query, records: pa.StructArray) -> tuple[pa.Array, Flags]:
    """Return what `query.find` gives for each record, and flag the records for which that holds.

    Raises TimeoutError if a pattern backtracks.
    """
    evaluation = _Evaluation(query, len(records))
    return evaluation.run(query.tree, records, np.arange(len(records))), evaluation.ok


def items_of(column: pa.Array) -> tuple[pa.Array, Ints]:
    """Return the items of a list column, and where each row's items start."""
    offsets = offsets_of(column)
    return column.values[offsets[0] : offsets[-1]], offsets.astype(np.int64) - offsets[0]


class _Evaluation:
    """One query on one table. `owners` always gives the record that each value came from."""

    def __init__(self, query: Query, rows: int) -> None:
        self._query = query
        self.ok = np.ones(rows, bool)

    def run(self, node: Node, values: pa.Array, owners: Ints) -> pa.Array:
        found = self._select(node, values, owners)
        if found is None:
            return from_distinct(*self._interpret(node, values, owners))
        return _without_json_nulls(found)

    def _select(self, node: Node, values: pa.Array, owners: Ints) -> pa.Array | None:
        """Evaluate a step that only selects, or return None."""
        children, is_struct = node["children"], pa.types.is_struct(values.type)
        match node["type"]:
            case "identity" | "current":
                return values
            case "field" if is_struct and node["value"] not in VARIABLES:
                return _field(values, node["value"])
            case "subexpression" | "pipe":
                for child in children:
                    values = self.run(child, values, owners)
                return values
            case "multi_select_dict" if is_struct:
                fields = {p["value"]: self.run(p["children"][0], values, owners) for p in children}
                return structs(fields, is_valid(values))
            case "projection" | "filter_projection":
                return self._project(values, owners, *children)
        return None

    def _project(
        self, values: pa.Array, owners: Ints, source: Node, each: Node, test: Node | None = None
    ) -> pa.Array | None:
        if (outer := self._list(source, values, owners)) is None:
            return None
        items, starts = items_of(outer)
        owners = np.repeat(owners, np.diff(starts))
        found = self.run(each, items, owners)
        kept = is_valid(found)  # a projection drops nulls
        if test is not None:
            answers, choices = self._interpret(wrapped("not_expression", test), items, owners)
            kept = kept & np.array([answer is False for answer in answers], bool).take(choices)
        if not kept.all():
            found, starts = found.filter(to_arrow(kept)), starts_of_kept(kept, starts)
        return lists(found, starts, is_valid(outer))

    def _list(self, node: Node, values: pa.Array, owners: Ints) -> pa.Array | None:
        """Evaluate a projection's source, or return None if that is no list column."""
        if node["type"] not in ("as_collection", "flatten"):
            found = self._select(node, values, owners)
            return found if found is not None and pa.types.is_list(found.type) else None
        found = self._list(node["children"][0], values, owners)
        nested = found is not None and node["type"] == "flatten" and _may_hold_lists(found.values)
        return None if nested else found

    def _interpret(self, node: Node, values: pa.Array, owners: Ints) -> tuple[list[Any], Ints]:
        """Return a step's result for each distinct value, and each row's index into those."""
        inputs, choices = distinct(_pruned(values, wanted(node)))
        results, failed = [], np.zeros(len(inputs), bool)
        for at, value in enumerate(inputs):
            try:
                result = self._query.evaluate(node, value)
                failed[at] = not is_plain(result)
            except Invalid:
                failed[at] = True
            results.append(None if failed[at] else result)
        if failed.any():
            self.ok[owners[failed[choices]]] = False
        return results, choices


def _field(records: pa.StructArray, name: str) -> pa.Array:
    names = records.type.names
    if names.count(name) > 1:
        raise NotColumnar(f"two columns are named {name}")
    return records.flatten()[names.index(name)] if name in names else pa.nulls(len(records))


def _pruned(values: pa.Array, tree: Tree) -> pa.Array:
    """Drop the fields that are not wanted, so that they cannot make values distinct."""
    if not isinstance(tree, dict) or not pa.types.is_struct(values.type):
        return values
    fields = {name: _pruned(_field(values, name), branch) for name, branch in tree.items()}
    return structs(fields or {"": pa.nulls(len(values))}, is_valid(values))


def _json_texts(column: pa.Array) -> tuple[list[str], Ints]:
    texts, choices = distinct_array(column)
    return [(text or "null").strip() for text in texts.storage.to_pylist()], choices


def _may_hold_lists(items: pa.Array) -> bool:
    if is_json(kind := value_type(items)):
        return any(text.startswith("[") for text in _json_texts(items)[0])
    return bool(kind.num_fields) and not pa.types.is_struct(kind)


def _without_json_nulls(column: pa.Array) -> pa.Array:
    """Turn the JSON text `null` into Arrow's null."""
    if not is_json(value_type(column)):
        return column
    texts = (column.dictionary if pa.types.is_dictionary(column.type) else column).storage
    if not (np.diff(offsets_of(texts)) == len("null")).any():
        return column
    values, choices = _json_texts(column)
    present = np.array([text != "null" for text in values])[choices]
    return only(column, present)
