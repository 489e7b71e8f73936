"""A JMESPath expression: its value for a record, and the fields that it reads."""

from functools import reduce
from typing import Any, Final, Literal, TypeAlias

from jmespath.exceptions import JMESPathError

from mmpipe.config.verify import VerifyConfig
from mmpipe.game.faults import ErrorCode, Invalid, TooSlow
from mmpipe.parsing.expressions import Interpreter, Node, field_names, parse_expression
from mmpipe.parsing.json_text import RepeatedKey
from mmpipe.parsing.patterns import pattern_seconds, too_slow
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
            cause = f"the field {shown(error.args[0])} is given twice, with different values"
            raise Invalid(ErrorCode.MALFORMED, cause) from None
        except (JMESPathError, TypeError, ValueError, OverflowError, RecursionError) as error:
            cause = f"{self} fails on this record: {printable(str(error)[:200])}"
            raise Invalid(ErrorCode.BAD_FIELD, cause) from None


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
