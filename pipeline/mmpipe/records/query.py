"""A JMESPath expression, run on one record or, where it only picks and renames, on a table."""

from collections.abc import Iterator
from typing import Any, Self, cast

import jmespath
import pyarrow as pa
from jmespath.exceptions import JMESPathError

from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.parsing.json_text import RepeatedKey, dump_json, load_cell
from mmpipe.parsing.values import printable, shown
from mmpipe.records.arrays import is_valid, lists, offsets_of, repeated, structs
from mmpipe.records.query_steps import Node, compiled


class NotColumnar(Exception):
    """These records must be read one by one."""


class Query:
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
        """Raises Invalid."""
        try:
            found = self._step(record)
            if found is None and self._name is None and (cells := self._opened(record)):
                return self._step(record | cells)
            return found
        except RepeatedKey as error:
            cause = f"the field {shown(error.args[0])} is given twice, with different values"
            raise Invalid(ErrorCode.MALFORMED, cause) from None
        except (JMESPathError, TypeError, ValueError, OverflowError, RecursionError) as error:
            cause = f"{self} fails on this record: {printable(str(error)[:200])}"
            raise Invalid(ErrorCode.BAD_FIELD, cause) from None

    def _opened(self, record: Any) -> dict[str, Any]:
        """The cells that hold JSON as text, decoded, so that a path can lead into them."""
        cells = {name: record.get(name) for name in self.names if isinstance(record, dict)}
        texts = {name: cell for name, cell in cells.items() if isinstance(cell, str)}
        return {name: load_cell(text) for name, text in texts.items() if text[:1] in ("[", "{")}

    def column(self, records: pa.StructArray) -> pa.Array:
        """What `find` gives for each record. Raises NotColumnar."""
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
    elif kind == "projection" and children[1]["type"] == "multi_select_dict":
        source = children[0]["children"][0] if children[0]["type"] == "flatten" else children[0]
        outer = _evaluate(source, values)
        if pa.types.is_list(outer.type) and pa.types.is_struct(outer.type.value_type):
            starts = offsets_of(outer)
            items = outer.values[starts[0] : starts[-1]]
            if not items.null_count:  # a projection drops them
                return lists(_evaluate(children[1], items), starts - starts[0], is_valid(outer))
    raise NotColumnar
