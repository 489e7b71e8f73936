"""A JMESPath expression: the fields that it reads, and its value for a record or an Arrow table."""

from collections.abc import Collection
from functools import reduce
from typing import Any, Final, Literal, TypeAlias

import numpy as np
import pyarrow as pa
from jmespath.exceptions import JMESPathError

from mmpipe.columnar.arrays import is_valid, lists, offsets_of, only, structs, to_arrow, value_type
from mmpipe.columnar.distinct import distinct, distinct_array, from_distinct, is_json, is_plain
from mmpipe.config.sections import VerifyConfig
from mmpipe.engine.batch import Flags, Ints, starts_of_kept
from mmpipe.game.history import TURN_NAMES
from mmpipe.game.verdicts import ErrorCode, Invalid, TooSlow
from mmpipe.parsing.expressions import (
    VARIABLES,
    Interpreter,
    Node,
    field_names,
    parse_expression,
    pattern_seconds,
    too_slow,
    wrapped,
)
from mmpipe.parsing.json_text import RepeatedKey
from mmpipe.parsing.values import printable, shown

#: The wanted keys of an object, or of each object in a list. None: the whole value is wanted.
Tree: TypeAlias = "dict[str, Tree] | Literal['turns'] | None"

#: The tree of a history: an object inside a list needs only its `TURN_NAMES`, in any case.
TURNS: Final = "turns"
#: A key that stands for all of `TURN_NAMES`, in the tree of turns that a filter reads too.
TURN_KEYS: Final = "\0turns"


class Query:
    """A compiled JMESPath expression. Raises ValueError if it is none."""

    def __init__(self, expression: str, interpreter: Interpreter | None = None) -> None:
        self.tree = parse_expression(expression)
        #: Every field that it names, at any depth.
        self.names = field_names(self.tree)
        self._text: str = self.tree["value"] if self.tree["type"] == "field" else expression
        seconds = pattern_seconds(VerifyConfig.model_fields["budget_seconds"].default)
        self._interpreter = interpreter or Interpreter(seconds)

    def __str__(self) -> str:
        return self._text

    def find(self, record: Any) -> Any:
        """Evaluate the expression on one record. Raises Invalid."""
        try:
            return self.evaluate(self.tree, record)
        except TimeoutError:
            cause = f"{self} {too_slow(self._interpreter.pattern_seconds)}"
            raise TooSlow(ErrorCode.BAD_FIELD, cause) from None

    def evaluate(self, node: Node, value: Any) -> Any:
        """Evaluate a part of the expression. Raises Invalid or TimeoutError."""
        try:
            return self._interpreter.evaluate(node, value)
        except RepeatedKey as error:
            raise Invalid(ErrorCode.MALFORMED, given_twice(error.args[0])) from None
        except (JMESPathError, TypeError, ValueError, OverflowError, RecursionError) as error:
            cause = f"{self} fails on this record: {printable(str(error)[:200])}"
            raise Invalid(ErrorCode.BAD_FIELD, cause) from None


def given_twice(name: str) -> str:
    return f"the field {shown(name)} is given twice, with different values"


def wanted(node: Node, rest: Tree = None) -> Tree:
    """Return the fields that an expression reads, if `rest` is what is wanted of its value.

    >>> wanted(parse_expression("messages[?role == 'user'].content"))
    {'messages': {'content': None, 'role': None}}
    """
    children = node["children"]
    match node["type"]:
        case "field":
            return {node["value"]: rest}
        case "literal" | "expref":  # an expref runs on another argument, which is wanted whole
            return {}
        case "identity" | "current" | "slice":
            return rest
        case "index":  # an object that is taken out of its list may be a whole history
            return None if rest == TURNS else rest
        case "subexpression" | "pipe" | "index_expression" | "projection":
            return reduce(lambda after, child: wanted(child, after), reversed(children), rest)
        case "flatten" | "as_collection":
            return wanted(children[0], rest)
        case "filter_projection":
            each = wanted(children[1], rest)
            if each == TURNS and children[1]["type"] == "identity":
                each = {TURN_KEYS: None}
            return wanted(children[0], merged(each, wanted(children[2])))
        case "value_projection":
            return wanted(children[0])
        case _:
            return merged(*map(wanted, children))


def merged(*trees: Tree) -> Tree:
    """Return the tree that wants whatever any of these does."""
    union: dict[str, Tree] = {}
    for tree in trees:
        if not isinstance(tree, dict):
            return tree if all(other == tree for other in trees) else None
        for key, branch in tree.items():
            union[key] = merged(union[key], branch) if key in union else branch
    return union


def takes_turn_keys(wanted: Tree) -> bool:
    """Whether the objects are turns, of which every name of a guess or a score is wanted."""
    return wanted == TURNS or (isinstance(wanted, dict) and TURN_KEYS in wanted)


def wanted_among(names: Collection[str], wanted: Tree) -> dict[str, Tree]:
    """Return those of an object's members that are wanted, in any case, and what is wanted of each.

    >>> wanted_among(["Guess", "thought", "bulls"], TURNS)
    {'Guess': None, 'bulls': None}
    """
    if wanted is None:
        return dict.fromkeys(names)
    named: dict[str, Tree] = {}
    for name, inner in wanted.items() if isinstance(wanted, dict) else ():
        named[name.lower()] = merged(named.get(name.lower(), inner), inner)
    named |= dict.fromkeys(TURN_NAMES if takes_turn_keys(wanted) else ())
    return {name: named[name.lower()] for name in names if name.lower() in named}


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
            case "function_expression" if node["value"] == "not_null":
                return self._only_filled(children, values, owners)
        return None

    def _only_filled(self, nodes: list[Node], values: pa.Array, owners: Ints) -> pa.Array | None:
        """Evaluate `not_null`, or return None if several of its arguments have values."""
        columns = [self.run(node, values, owners) for node in nodes]
        filled = [column for column in columns if column.null_count < len(column)] or columns[:1]
        may_be_nan = pa.types.is_floating(filled[0].type)
        return None if len(filled) > 1 or may_be_nan else filled[0]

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
