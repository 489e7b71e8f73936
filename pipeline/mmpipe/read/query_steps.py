"""A JMESPath tree as nested functions, several times as quick as the library's interpreter.

Only the steps that mappings mostly use are compiled. Any other is left to the library.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from jmespath.visitor import TreeInterpreter

Node = dict[str, Any]
Step = Callable[[Any], Any]

_INTERPRETER: Any = TreeInterpreter()


def compiled(node: Node) -> Step:
    if (build := _BUILDERS.get(node["type"])) is None:
        return partial(_INTERPRETER.visit, node)
    return build(node, *map(compiled, node["children"]))


def _field(node: Node) -> Step:
    name = node["value"]
    return lambda value: value.get(name) if isinstance(value, dict) else None


def _chain(_: Node, *steps: Step) -> Step:
    def through(value: Any) -> Any:
        for step in steps:
            value = step(value)
        return value

    return through


def _select(node: Node, *steps: Step) -> Step:
    pairs = [(pair["value"], step) for pair, step in zip(node["children"], steps, strict=True)]
    return lambda value: None if value is None else {key: step(value) for key, step in pairs}


def _flatten(_: Node, source: Step) -> Step:
    def flat(value: Any) -> Any:
        if not isinstance(items := source(value), list):
            return None
        return [each for item in items for each in (item if isinstance(item, list) else [item])]

    return flat


def _project(_: Node, source: Step, each: Step, condition: Step | None = None) -> Step:
    def projected(value: Any) -> Any:
        if not isinstance(items := source(value), list):
            return None
        if condition is not None:
            items = [item for item in items if _is_true(condition(item))]
        return [found for found in map(each, items) if found is not None]

    return projected


def _compare(node: Node, left: Step, right: Step) -> Step:
    holds = _INTERPRETER.COMPARATOR_FUNC[node["value"]]

    def compared(value: Any) -> Any:
        one, other = left(value), right(value)
        if type(one) is type(other) and type(one) in (int, str):
            return holds(one, other)
        return _INTERPRETER.visit(node, value)  # mixed types have rules of their own

    return compared


def _is_true(value: Any) -> bool:
    """In JMESPath, zero is true."""
    return value is True or not (value is None or value is False or value in ("", [], {}))


_BUILDERS: dict[str, Callable[..., Step]] = {
    "comparator": _compare,
    "literal": lambda node: lambda _: node["value"],
    "field": _field,
    "identity": _chain,
    "key_val_pair": lambda _, step: step,
    "pipe": _chain,
    "subexpression": _chain,
    "multi_select_dict": _select,
    "flatten": _flatten,
    "projection": _project,
    "filter_projection": _project,
}
