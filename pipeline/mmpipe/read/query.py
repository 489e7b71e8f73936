"""Evaluate a JMESPath expression on one record or, if it only selects and filters, on Arrow."""

from collections.abc import Iterator
from typing import Any, Self, cast

import jmespath
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jmespath.exceptions import JMESPathError

from mmpipe.columnar.arrays import (
    decoded,
    is_valid,
    lists,
    offsets_of,
    repeated,
    structs,
    to_arrow,
    to_numpy,
)
from mmpipe.engine.batch import Flags, starts_of_kept
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.parsing.json_text import RepeatedKey, dump_json, load_cell
from mmpipe.parsing.values import printable, shown
from mmpipe.read.query_steps import Node, compiled


class NotColumnar(Exception):
    """The vectorised path cannot handle these records, so the model must read them."""


class Query:
    """A compiled JMESPath expression."""

    def __init__(self, expression: str) -> None:
        self._expression = expression
        self._tree = cast(Node, jmespath.compile(expression).parsed)
        self._step = compiled(self._tree)
        nodes = list(_walk(self._tree))
        #: Every field that it names, at any depth.
        self.names = {node["value"] for node in nodes if node["type"] == "field"}
        self._name = self._tree["value"] if self._tree["type"] == "field" else None

    @classmethod
    def of_name(cls, name: str) -> Self:
        return cls(dump_json(name))

    def __str__(self) -> str:
        return self._name or self._expression

    def find(self, record: Any) -> Any:
        """Evaluate the expression on one record. Raises Invalid."""
        try:
            found = self._step(record)
            if found is None and self._name is None and (cells := self._decoded_cells(record)):
                return self._step(record | cells)
            return found
        except RepeatedKey as error:
            cause = f"the field {shown(error.args[0])} is given twice, with different values"
            raise Invalid(ErrorCode.MALFORMED, cause) from None
        except (JMESPathError, TypeError, ValueError, OverflowError, RecursionError) as error:
            cause = f"{self} fails on this record: {printable(str(error)[:200])}"
            raise Invalid(ErrorCode.BAD_FIELD, cause) from None

    def _decoded_cells(self, record: Any) -> dict[str, Any]:
        """Decode the fields that hold JSON text, so that a path can lead into them."""
        cells = {name: record.get(name) for name in self.names if isinstance(record, dict)}
        texts = {name: cell for name, cell in cells.items() if isinstance(cell, str)}
        return {name: load_cell(text) for name, text in texts.items() if text[:1] in ("[", "{")}

    def column(self, records: pa.StructArray) -> pa.Array:
        """Return what `find` would for each record. Raises NotColumnar."""
        return _evaluate(self._tree, records)


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for child in node["children"]:
        if isinstance(child, dict):
            yield from _walk(child)


def _evaluate(node: Node, values: pa.Array) -> pa.Array:
    kind, children = node["type"], node["children"]
    if values.type == pa.null() and kind != "literal":
        return values
    if kind == "field" and pa.types.is_struct(values.type):
        names = values.type.names
        if names.count(node["value"]) == 1:
            return values.flatten()[names.index(node["value"])]
        if node["value"] not in names:
            return pa.nulls(len(values))
    elif kind == "subexpression":
        for child in children:
            values = _evaluate(child, values)
        return values
    elif kind == "literal" and (text := node["value"]) and isinstance(text, str):
        return repeated(text, len(values))
    elif kind == "multi_select_dict":
        fields = {pair["value"]: _evaluate(pair["children"][0], values) for pair in children}
        return structs(fields, is_valid(values))
    elif kind == "identity":
        return values
    elif kind in ("projection", "filter_projection"):
        return _projected(values, *children)
    raise NotColumnar


def _projected(
    values: pa.Array, source: Node, each: Node, condition: Node | None = None
) -> pa.Array:
    outer = _evaluate(source["children"][0] if source["type"] == "flatten" else source, values)
    if not (pa.types.is_list(outer.type) and pa.types.is_struct(outer.type.value_type)):
        raise NotColumnar
    starts = offsets_of(outer)
    items, starts = outer.values[starts[0] : starts[-1]], starts - starts[0]
    found = _evaluate(each, items)
    kept = is_valid(found)  # a projection drops nulls
    if condition is not None:
        kept = kept & _holds(condition, items)
    if kept.all():
        return lists(found, starts, is_valid(outer))
    return lists(found.filter(to_arrow(kept)), starts_of_kept(kept, starts), is_valid(outer))


def _holds(condition: Node, items: pa.Array) -> Flags:
    """Evaluate a filter that is a boolean field, or `==` or `!=` between strings."""
    if condition["type"] == "comparator" and condition["value"] in ("eq", "ne"):
        left, right = (decoded(_evaluate(side, items)) for side in condition["children"])
        if left.type == right.type == pa.string():
            equal = _is_set(pc.equal(left, right)) | ~(is_valid(left) | is_valid(right))
            return equal if condition["value"] == "eq" else ~equal
    elif (flags := _evaluate(condition, items)).type == pa.bool_():
        return _is_set(flags)
    raise NotColumnar


def _is_set(flags: pa.Array) -> Flags:
    return np.where(is_valid(flags), to_numpy(flags), False)
