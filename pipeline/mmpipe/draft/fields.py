"""The fields of some rows: each value that an expression can reach, and the code that it holds."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

from mmpipe.game.rules import MAX_LENGTH, characters
from mmpipe.parsing.expressions import decode_cell
from mmpipe.parsing.json_text import dump_json
from mmpipe.parsing.values import absent, to_int

#: A code's symbols, in lower case.
Symbols = tuple[str, ...]

T = TypeVar("T")

_DEPTH, _MOST_KEYS, _LONGEST_TUPLE = 5, 200, 6
_SEPARATORS = re.compile(r"""[\s,;\[\]()'"]+""")
_PROSE = re.compile(r"[.:!?<>{}|/_-]")
_NUMBERED = re.compile(r"(\D*)(\d{1,2})(\D*)")
_SAYS_LITTLE = ("value", "text", "content", "count", "n")


@dataclass(frozen=True, eq=False)
class Field:
    """What an expression finds in each of some rows."""

    expression: str  # empty for the row itself
    name: str  # the words that say what it is
    values: list[Any]  # None where a row has nothing
    whole: "Field | None" = None  # the field of which it is a part

    @cached_property
    def present(self) -> list[Any]:
        return [value for value in self.values if value is not None and value != ""]

    @cached_property
    def codes(self) -> list[Symbols | None]:
        """Each value as a code, if it could be one. Numbers get their leading zeros back."""
        codes = list(map(symbols_of, self.values))
        if self.holds(int | float) and (lengths := [len(code) for code in codes if code]):
            padded = (str(to_int(value)).zfill(commonest(lengths)) for value in self.values)
            return [tuple(text) if text.isdigit() else None for text in padded]
        return codes

    @cached_property
    def numbers(self) -> list[int | None]:
        return list(map(to_int, self.values))

    def holds(self, kind: Any) -> bool:
        """Whether most values are of this type."""
        return is_most(isinstance(value, kind) for value in self.present)

    def part(self, step: str, name: str, find: Callable[[Any], Any]) -> "Field":
        """Return the field that one more step of an expression leads to."""
        values = [None if value is None else decoded(find(value)) for value in self.values]
        return Field(path(self.expression, step), name, values, self)


def is_most(flags: Iterable[object], share: float = 0.75) -> bool:
    """Whether there are some flags, and at least this share of them is true."""
    each = list(map(bool, flags))
    return any(each) and sum(each) >= share * len(each)


def commonest(values: Iterable[T]) -> T:
    return Counter(values).most_common(1)[0][0]


def spread(items: Sequence[T], most: int) -> list[T]:
    """Return at most so many items, taken evenly."""
    count = min(most, len(items))
    return [items[at * len(items) // count] for at in range(count)]


def decoded(value: Any) -> Any:
    """Return a value as expressions see it: text that holds JSON is decoded."""
    with suppress(ValueError):
        value = decode_cell(value)
    return None if absent(value) else value


def spelling(value: Any) -> list[str] | None:
    """Return the symbols of a value that could be a code, as they are written.

    >>> spelling("AB1"), spelling("[red, blue]"), spelling([1, 12]), spelling("No, thanks.")
    (['A', 'B', '1'], ['red', 'blue'], ['1', '12'], None)
    """
    if isinstance(value, list | tuple):
        if not all(type(item) in (str, int) for item in value):
            return None
        symbols = list(map(str, value))
    elif isinstance(value, str) and len(value) < 10 * MAX_LENGTH:
        symbols = [word for word in _SEPARATORS.split(value) if word]
        symbols = characters(symbols[0]) if len(symbols) == 1 else symbols
    elif (number := to_int(value)) is not None and number < 10**MAX_LENGTH:
        symbols = list(str(number))
    else:
        return None
    is_code = 2 <= len(symbols) <= MAX_LENGTH and not any(map(_PROSE.search, symbols))
    return symbols if is_code and all(0 < len(symbol) <= 20 for symbol in symbols) else None


def symbols_of(value: Any) -> Symbols | None:
    return tuple(map(str.lower, symbols)) if (symbols := spelling(value)) else None


def fields_of(rows: list[Any], of_turns: bool = False) -> list[Field]:
    """Return the fields of some rows, at any depth. In turns, short lists are opened too."""
    return list(_parts(Field("", "", list(map(decoded, rows))), of_turns, _DEPTH))


def _parts(field: Field, of_turns: bool, depth: int) -> Iterator[Field]:
    parts = list(_members(field)) if depth else []
    if of_turns and depth and field.holds(list | tuple):
        parts += _items(field)
    elif depth and is_most(
        isinstance(v, list) and len(keys_of(v)) > 0 and len(v) == 1 for v in field.present
    ):
        parts.append(field.part("[0]", field.name, partial(_item, at=0)))
    for part in parts:
        yield part
        yield from _parts(part, of_turns, depth - 1)
    yield from _numbered(parts)
    for mark in "-/|":
        parted = re.compile(rf"\w{{1,9}}(\{mark}\w{{1,9}}){{2,}}")
        if is_most(isinstance(each, str) and parted.fullmatch(each) for each in field.present[:50]):
            values = [each.split(mark) if isinstance(each, str) else None for each in field.values]
            yield Field(f"split({field.expression or '@'}, '{mark}')", field.name, values, field)


def keys_of(objects: Iterable[Any]) -> list[str]:
    found = (key for each in objects if isinstance(each, dict) for key in each)
    return [key for key in dict.fromkeys(found) if isinstance(key, str)]


def _member(value: Any, key: str) -> Any:
    return dict.get(value, key) if isinstance(value, dict) else None


def _members(field: Field) -> Iterator[Field]:
    keys = keys_of(field.present)
    inner = (each for value in field.present[:5] if keys_of([value]) for each in value.values())
    is_map = len(keys) > 30 and is_most(isinstance(each, dict | list) for each in inner)
    for key in () if is_map or (len(keys) > _MOST_KEYS and field.whole) else keys[:_MOST_KEYS]:
        name = f"{field.name} {key}" if key.lower() in _SAYS_LITTLE else key
        yield field.part(quoted(key), name.strip(), partial(_member, key=key))


def _items(field: Field) -> Iterator[Field]:
    """Yield each member of a list of cells, or else each item of a short list."""
    lists = [value for value in field.present if isinstance(value, list | tuple)]
    items = [item for value in lists for item in value]
    if is_most(isinstance(item, dict) for item in items):
        for key in keys_of(items)[:_MOST_KEYS]:
            yield field.part(f"[*].{quoted(key)}", key, partial(_cells, key=key))
    elif (size := commonest(map(len, lists))) <= (3 if field.whole else _LONGEST_TUPLE):
        for at in range(size if is_most((len(each) == size for each in lists), 0.6) else 0):
            yield field.part(f"[{at}]", "", partial(_item, at=at))


def _cells(value: Any, key: str) -> list[Any] | None:
    return [_member(cell, key) for cell in value] if isinstance(value, list | tuple) else None


def _item(value: Any, at: int) -> Any:
    return value[at] if isinstance(value, list | tuple) and at < len(value) else None


def _numbered(parts: list[Field]) -> Iterator[Field]:
    """Yield the list that fields such as `peg1`, `peg2` and `peg3` make."""
    series = defaultdict(list)
    for part in parts:
        if (match := _NUMBERED.fullmatch(part.name)) and not part.holds(dict):
            series[match[1], match[3]].append((int(match[2]), part))
    for stem, numbered in series.items():
        if len(ordered := [part for _, part in sorted(numbered, key=lambda each: each[0])]) > 1:
            rows = zip(*(part.values for part in ordered), strict=True)
            values = [None if set(map(type, row)) == {type(None)} else list(row) for row in rows]
            yield Field(
                listed(part.expression for part in ordered),
                " ".join(" ".join(stem).split()),
                values,
            )


def path(start: str, step: str) -> str:
    return start + step if not start or not step or step.startswith("[") else f"{start}.{step}"


def listed(expressions: Iterable[str]) -> str:
    return f"[{', '.join(expressions)}]"


def selection(expressions: dict[str, str]) -> str:
    """Return the expression for an object with these members."""
    return "{" + ", ".join(f"{key}: {each or '@'}" for key, each in expressions.items()) + "}"


def quoted(key: str) -> str:
    """Return the expression for the field of this name."""
    return key if key.isidentifier() and key.isascii() else dump_json(key)


def literal(value: object) -> str:
    """Return the expression for a constant."""
    if isinstance(value, str) and value.isprintable() and not re.search(r"'|\\$", value):
        return f"'{value}'"
    return "`" + dump_json(value).replace("`", r"\u0060") + "`"


def escaped(text: str) -> str:
    r"""Return a regular expression for a text, in which each number stands for any.

    >>> print(escaped("Try 12 (of 20):\n"))
    Try \d+ \(of \d+\):\n
    """
    return r"\d+".join(map(verbatim, re.split("[0-9]+", text)))


def verbatim(text: str) -> str:
    """Return a regular expression for exactly this text. It escapes less than `re.escape`."""
    text = re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
