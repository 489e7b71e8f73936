"""Users' expressions: regular expressions with a time limit, and JMESPath that sees into cells.

The `regex` package runs the first, as Python's own `re` cannot be interrupted.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from time import process_time
from typing import Any

import jmespath
import regex
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions, signature
from jmespath.visitor import Options, TreeInterpreter

from mmpipe.parsing.json_text import load_cell
from mmpipe.parsing.settings import suggestion
from mmpipe.parsing.values import absent, shown, to_count, to_int, truth

_LEAST_SECONDS = 0.1


@lru_cache(maxsize=256)
def compile_pattern(text: str) -> regex.Pattern[str]:
    """Compile a regular expression, or raise ValueError."""
    try:
        return regex.compile(text)
    except regex.error as error:
        raise ValueError(f"not a regular expression: {error}") from None


def pattern_seconds(budget_seconds: float) -> float:
    """Return the CPU time that a pattern may take on one record: a tenth of its budget."""
    return max(budget_seconds / 10, _LEAST_SECONDS)


class Deadline:
    """A limit on CPU time that several searches share. The first search starts the clock."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._end: float | None = None

    def left(self) -> float:
        """Return the seconds left, or raise TimeoutError."""
        now = process_time()
        self._end = self._end or now + self._seconds
        if now >= self._end:
            raise TimeoutError
        return self._end - now


def too_slow(seconds: float) -> str:
    """Say that a pattern ran out of time, in words that follow its name."""
    cause = f"takes more than {seconds:g} s on this record, so it probably backtracks"
    return f"{cause}; make it stricter, or raise verify.budget_seconds"


# JMESPath

_LONGEST_SEQUENCE = 10_000
_USUAL_NUMBERS = range(100)  # of numbered columns, by whose names a sheet's header is found

_TEXT_OR_NULL: Any = {"types": ["string", "null"]}
_TEXT: Any = {"types": ["string"]}
_COUNT: Any = {"types": ["number", "string", "null"]}
_LISTS: Any = {"types": ["array", "null"], "variadic": True}


class MappingFunctions(Functions):
    deadline: Deadline  # shared by the patterns of one evaluation

    @signature({"types": [], "variadic": True})
    def _func_not_null(self, *values: Any) -> Any:
        return next((value for value in values if not absent(value)), None)  # NaN is absent too

    @signature(_LISTS)
    def _func_zip(self, *lists: Any) -> list[list[Any]] | None:
        if all(items is None for items in lists):
            return None
        for items in lists:
            if not isinstance(items, list):
                raise ValueError(f"zip takes lists, not {shown(items)}")
        if len(set(map(len, lists))) > 1:
            lengths = " and ".join(str(len(items)) for items in lists)
            raise ValueError(f"zip takes lists of one length, not of {lengths}")
        return list(map(list, zip(*lists, strict=True)))

    @signature({"types": []}, _TEXT | {"variadic": True})
    def _func_numbered(self, holder: Any, *names: str) -> list[list[Any]] | None:
        """Return a row for each number in fields such as `guess_#`, unless it is all blank."""
        fields = decode_cell(holder)
        if not isinstance(fields, dict):
            return None
        rows: dict[int, list[Any]] = {}
        for at, name in enumerate(names):
            for key, value in fields.items():
                match = _numbered_name(name).fullmatch(str(key))
                if match and not absent(value) and value != "":
                    row = rows.setdefault(int(match[1]), [None] * len(names))
                    if row[at] not in (None, value):
                        raise ValueError(f"two fields are both {shown(key)}")
                    row[at] = value
        return [rows[number] for number in sorted(rows)]

    @signature(_TEXT_OR_NULL, _TEXT)
    def _func_regexp_extract(self, text: str | None, pattern: str) -> str | None:
        if text is None:
            return None
        match = compile_pattern(pattern).search(text, timeout=self.deadline.left())
        return None if match is None else _extracted(match)

    @signature(_TEXT_OR_NULL, _TEXT)
    def _func_regexp_extract_all(self, text: str | None, pattern: str) -> list[str | None] | None:
        if text is None:
            return None
        matches = compile_pattern(pattern).finditer(text, timeout=self.deadline.left())
        return list(map(_extracted, matches))

    @signature(_TEXT_OR_NULL, _TEXT, _TEXT)
    def _func_regexp_replace(self, text: str | None, pattern: str, replacement: str) -> str | None:
        if text is None:
            return None
        try:
            return compile_pattern(pattern).sub(replacement, text, timeout=self.deadline.left())
        except (regex.error, IndexError) as error:
            raise ValueError(f"the replacement {shown(replacement)} is wrong: {error}") from None

    @signature(_TEXT_OR_NULL, _TEXT)
    def _func_split(self, text: str | None, separator: str) -> list[str] | None:
        if text is None:
            return None
        return text.split(separator) if separator and text else list(text)

    @signature(_COUNT, _COUNT)
    def _func_sequence(self, first: Any, last: Any) -> list[int] | None:
        if first is None or last is None:
            return None
        start, stop = to_count(first), to_count(last)
        if start is None or stop is None:
            raise ValueError(f"sequence takes whole numbers, not {shown(first)} and {shown(last)}")
        if stop - start >= _LONGEST_SEQUENCE:
            raise ValueError(f"a sequence has at most {_LONGEST_SEQUENCE:,} numbers")
        return list(range(start, stop + 1))


@lru_cache(maxsize=256)
def _numbered_name(name: str) -> re.Pattern[str]:
    before, mark, after = name.rpartition("#")
    if not mark:
        raise ValueError(f"numbered takes names with # for the number, not {shown(name)}")
    return re.compile(f"{re.escape(before)}([0-9]+){re.escape(after)}", re.IGNORECASE)


def _extracted(match: regex.Match[str]) -> str | None:
    return match[1 if match.re.groups else 0]


#: A node of the library's syntax tree: its `type`, its `children` and perhaps a `value`.
Node = dict[str, Any]

VARIABLES = ("_source", "_document")

_FUNCTIONS: dict[str, Any] = MappingFunctions.FUNCTION_TABLE
_TAKE_A_COLLECTION = ("projection", "filter_projection", "value_projection", "flatten")
_LOGICAL = ("and_expression", "or_expression", "not_expression")
_BEGINS_AS_JSON = re.compile(r"""\s*(\{\s*["']|\[\s*([\[{("']|-?\d+\s*,))""")


def check_expression(expression: str) -> str:
    """Return an expression unchanged, or raise ValueError if no record could satisfy it."""
    parse_expression(expression)
    return expression


@lru_cache(maxsize=256)
def parse_expression(expression: str) -> Node:
    """Return an expression's syntax tree, with its conversions marked. Raises ValueError."""
    try:
        tree: Any = jmespath.compile(expression).parsed
    except JMESPathError as error:
        cause = str(error).splitlines()[0].rstrip(":").removesuffix(", for expression")
        raise ValueError(f'{cause}; a name beyond a-z, 0-9 and _ needs "quotes"') from None
    for node in walk(tree):
        if node["type"] == "function_expression":
            _check_call(node["value"], node["children"])
    return _with_conversions(tree)


def walk(node: Node) -> Iterator[Node]:
    """Yield a node and all its descendants."""
    yield node
    for child in node["children"]:
        if isinstance(child, dict):  # a slice's children are its bounds
            yield from walk(child)


def field_names(node: Node) -> set[str]:
    """Return every field that an expression names, at any depth."""
    names = {each["value"] for each in walk(node) if each["type"] == "field"}
    for call in walk(node):
        if call["type"] == "function_expression" and call["value"] == "numbered":
            for each in (each for each in call["children"] if each["type"] == "literal"):
                names.update(str(each["value"]).replace("#", str(n)) for n in _USUAL_NUMBERS)
    return names


def wrapped(kind: str, node: Node) -> Node:
    """Return a node of this type whose only child is `node`."""
    return {"type": kind, "children": [node]}


def _check_call(name: str, arguments: list[Node]) -> None:
    if name not in _FUNCTIONS:
        raise ValueError(f"unknown function {shown(name)}; {suggestion(name, _FUNCTIONS)}")
    parameters = _FUNCTIONS[name]["signature"]
    extra = len(arguments) - len(parameters)
    if extra < 0 or (extra > 0 and not parameters[-1].get("variadic")):
        raise ValueError(f"{name} takes {len(parameters)} arguments, not {len(arguments)}")
    if name.startswith("regexp_") and arguments[1]["type"] == "literal":
        compile_pattern(str(arguments[1]["value"]))


def _with_conversions(node: Node) -> Node:
    kind = node["type"]
    if kind == "slice":
        return node
    children = list(map(_with_conversions, node["children"]))
    if kind in _TAKE_A_COLLECTION:
        children[0] = wrapped("as_collection", children[0])
    if kind == "filter_projection":
        children[2] = _as_condition(children[2], {"guess", *field_names(children[1])})
    elif kind == "comparator":
        children = [_like(children[1], children[0]), _like(children[0], children[1])]
    elif kind == "function_expression":
        children = [
            wrapped("as_collection", child) if _takes_collection(node["value"], at) else child
            for at, child in enumerate(children)
        ]
    return node | {"children": children}


def _as_condition(node: Node, selected: set[str]) -> Node:
    """Mark the fields that a filter tests. A selected one is data: FALSE is a Wordle guess."""
    if node["type"] in _LOGICAL:
        return node | {"children": [_as_condition(child, selected) for child in node["children"]]}
    is_flag = node["type"] in ("field", "subexpression") and selected.isdisjoint(field_names(node))
    return wrapped("as_flag", node) if is_flag else node


def _like(other: Node, node: Node) -> Node:
    """Mark one side of a comparison for conversion to the type of a literal on the other."""
    literal = other["value"] if other["type"] == "literal" else None
    if isinstance(literal, bool):
        return wrapped("as_flag", node)
    return wrapped("as_number", node) if isinstance(literal, int | float) else node


def _takes_collection(function: str, argument: int) -> bool:
    parameters = _FUNCTIONS[function]["signature"]
    types = parameters[min(argument, len(parameters) - 1)]["types"]
    # `contains` is mostly asked about a message's text, even where that is JSON.
    return function != "contains" and any(kind.startswith(("array", "object")) for kind in types)


def decode_cell(value: Any) -> Any:
    """Decode text that holds a list or an object, and return any other value unchanged.

    Raises ValueError for text that begins as JSON and is not, as a truncated cell does.

    >>> decode_cell('[1, 2]'), decode_cell('[INFO] started')
    ([1, 2], '[INFO] started')
    """
    if not isinstance(value, str) or value.lstrip()[:1] not in ("[", "{"):
        return value
    try:
        return load_cell(value)
    except ValueError:
        if _BEGINS_AS_JSON.match(value):
            raise
        return value


class Interpreter(TreeInterpreter):
    """Evaluates the trees of `parse_expression`."""

    def __init__(self, pattern_seconds: float) -> None:
        self._added = MappingFunctions()
        super().__init__(Options(custom_functions=self._added))
        self.pattern_seconds = pattern_seconds
        #: The values of `VARIABLES`. A record's own field of such a name comes first.
        self.variables: Mapping[str, Any] = {}

    def evaluate(self, node: Any, value: Any) -> Any:
        self._added.deadline = Deadline(self.pattern_seconds)
        return self.visit(node, value)

    def visit_field(self, node: Any, value: Any) -> Any:
        holder = value if isinstance(value, dict) else decode_cell(value)
        found = holder.get(node["value"]) if isinstance(holder, dict) else None
        return self.variables.get(node["value"]) if found is None else found

    def visit_index(self, node: Any, value: Any) -> Any:
        return super().visit_index(node, decode_cell(value))

    def visit_slice(self, node: Any, value: Any) -> Any:
        return super().visit_slice(node, decode_cell(value))

    def visit_as_collection(self, node: Any, value: Any) -> Any:
        return decode_cell(self.visit(node["children"][0], value))

    def visit_as_flag(self, node: Any, value: Any) -> Any:
        found = self.visit(node["children"][0], value)
        return found if (flag := truth(found)) is None else flag

    def visit_as_number(self, node: Any, value: Any) -> Any:
        found = self.visit(node["children"][0], value)
        return found if (number := to_int(found)) is None else number
