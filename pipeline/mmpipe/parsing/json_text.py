"""Decode and encode JSON. Unlike `json.loads`, decoding keeps repeated keys and limits nesting."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from mmpipe.parsing.values import absent

MAX_NESTING = 64
MAX_LITERAL_CHARS = 1 << 20  # Python's parser takes some hundred bytes for each character

_STRING_OR_BRACKET = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[][{}]', re.DOTALL)


class TooLarge(ValueError):
    """The text is past a limit."""


class RepeatedKey(LookupError):
    """A key that was asked for has two different values."""


class Repeats(dict[Any, Any]):
    """A JSON object with a repeated key. `pairs` holds every key and value, in order."""

    pairs: list[tuple[Any, Any]]

    def get(self, key: Any, default: Any = None) -> Any:
        if any(name == key and value != self[key] for name, value in self.pairs):
            raise RepeatedKey(key)
        return super().get(key, default)

    def repeated(self) -> set[Any]:
        """Return the keys that occur more than once."""
        return {key for key, count in Counter(key for key, _ in self.pairs).items() if count > 1}


def from_pairs(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """Build a dict, or a `Repeats` if a key occurs twice."""
    if len(plain := dict(pairs)) == len(pairs):
        return plain
    repeats = Repeats(plain)
    repeats.pairs = pairs
    return repeats


def pairs_of(mapping: Mapping[Any, Any]) -> Iterable[tuple[Any, Any]]:
    """Return a mapping's items, those of repeated keys included."""
    return mapping.pairs if isinstance(mapping, Repeats) else mapping.items()


DECODER = json.JSONDecoder(object_pairs_hook=from_pairs)


def check_nesting(text: str) -> None:
    """Raise TooLarge if JSON text nests more than MAX_NESTING deep."""
    if text.count("[") + text.count("{") <= MAX_NESTING:
        return
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        first = text[token.start()]
        depth += (first in "[{") - (first in "]}")
        if depth > MAX_NESTING:
            raise TooLarge(f"nested more than {MAX_NESTING} deep")


def load_json(text: str) -> Any:
    """Decode JSON, or raise ValueError with the cause and its position.

    >>> load_json('{"175286": 2, "175286": 3}').pairs
    [('175286', 2), ('175286', 3)]
    """
    check_nesting(text)
    try:
        return DECODER.decode(text)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise ValueError(f"not valid JSON: {cause} at character {error.pos + 1}") from None
    except ValueError:
        raise TooLarge("written with a number of thousands of digits") from None


def load_cell(text: str) -> Any:
    """Decode JSON, or the Python literal that pandas writes into a CSV cell. Raises ValueError.

    >>> load_cell("[('AABB', 1, 2), {'guess': 'ABCD', 'marks': None}]")
    [['AABB', 1, 2], {'guess': 'ABCD', 'marks': None}]
    """
    try:
        return load_json(text)
    except TooLarge:
        raise
    except ValueError as not_json:
        if len(text) > MAX_LITERAL_CHARS:
            raise
        try:
            with warnings.catch_warnings(action="ignore"):
                return _literal(ast.parse(text.strip(), mode="eval").body)
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, OverflowError):
            raise ValueError(f"{not_json}; nor is it a Python literal") from None


def _literal(node: ast.expr | None) -> Any:
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return from_pairs([(_literal(key), _literal(value)) for key, value in pairs])
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(item) for item in node.elts]
    if not isinstance(node, ast.Constant | ast.UnaryOp):
        raise ValueError
    return ast.literal_eval(node)


def _to_json_type(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, default=_to_json_type)


def dump_json(value: Any) -> str:
    """Encode any value as JSON. Dates, decimals and bytes become strings."""
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError):
        return json.dumps(f"<a {type(value).__name__} that JSON cannot hold>")


def as_text(value: Any) -> str | None:
    """Return a string unchanged and any other value as JSON, in both cases as valid UTF-8."""
    if absent(value):
        return None
    return encodable(value if isinstance(value, str) else dump_json(value))


def encodable(text: str) -> str:
    """Escape the lone surrogates that JSON can name and UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
