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

# Data has faults, so nothing is asked of every record. Each test asks for one of these shares.
NEARLY_ALL = 0.9  # only faults are exceptions
MOST = 0.75  # the usual test, which a dataset with many faults still passes
HALF = 0.5  # for what may well be missing, such as the score of a winning turn
SOME = 0.25  # too many to be faults

_DEPTH = 5  # of nested objects
_MOST_KEYS = 200  # of an object
_FEWEST_IDS = 30  # more keys than this, with an object under each, are ids and not names
_LONGEST_TURN, _LONGEST_SCORE = 6, 3  # items of a list that is a tuple
_LONGEST_SYMBOL = 20  # characters
_SEPARATORS = re.compile(r"""[\s,;\[\]()'"]+""")
_PROSE = re.compile(r"[.:!?<>{}|/_-]")
_NUMBERED = re.compile(r"(\D*)(\d{1,2})(\D*)")
_VAGUE_NAMES = ("value", "text", "content", "count", "n")  # their parent's name says more


def is_most(flags: Iterable[object], share: float = MOST) -> bool:
    """Whether there are some flags, and at least this share of them is true."""
    each = list(map(bool, flags))
    return any(each) and sum(each) >= share * len(each)


def commonest(values: Iterable[T]) -> T:
    return Counter(values).most_common(1)[0][0]


def spread(items: Sequence[T], most: int) -> list[T]:
    """Return at most so many items, taken evenly."""
    count = min(most, len(items))
    return [items[at * len(items) // count] for at in range(count)]


def split_by(items: Iterable[T], sizes: Iterable[int]) -> list[list[T]]:
    """Divide items into lists of these sizes."""
    left = iter(items)
    return [[next(left) for _ in range(size)] for size in sizes]


@dataclass(frozen=True, eq=False)
class Field:
    """What an expression finds in each of some rows."""

    expression: str  # empty for the row itself
    name: str  # the words that say what it is
    values: list[Any]  # None where a row has nothing
    whole: "Field | None" = None  # the field of which it is a part
    series: tuple[str, str] | None = None  # of numbered fields: their object, and as in `guess_#`

    @cached_property
    def present(self) -> list[Any]:
        return [value for value in self.values if value is not None and value != ""]

    @cached_property
    def codes(self) -> list[Symbols | None]:
        """Each value as a code, if it could be one. Numbers get their leading zeros back."""
        codes = list(map(symbols_of, self.values))
        if not self.holds(int | float) or not any(codes):
            return codes
        length = commonest(len(code) for code in codes if code)
        padded = (str(to_int(value)).zfill(length) for value in self.values)
        return [tuple(text) if text.isdigit() else None for text in padded]

    @cached_property
    def numbers(self) -> list[int | None]:
        return list(map(to_int, self.values))

    @cached_property
    def texts(self) -> list[str]:
        """Each value that is text. Any other is empty."""
        return [value if isinstance(value, str) else "" for value in self.values]

    @cached_property
    def lists(self) -> list[list[Any]]:
        """Each value that is a list. Any other is empty."""
        return [list(value) if isinstance(value, list | tuple) else [] for value in self.values]

    @cached_property
    def sizes(self) -> list[int]:
        return list(map(len, self.lists))

    @cached_property
    def items(self) -> list[Any]:
        """The items of all the lists."""
        return [item for each in self.lists for item in each]

    def holds(self, kind: Any) -> bool:
        """Whether most values are of this type."""
        return is_most(isinstance(value, kind) for value in self.present)

    def lists_hold(self, kind: Any) -> bool:
        """Whether most items are of this type."""
        return is_most(isinstance(item, kind) for item in self.items)

    def part(self, step: str, name: str, find: Callable[[Any], Any]) -> "Field":
        """Return the field that one more step of an expression leads to."""
        values = [None if value is None else _decoded(find(value)) for value in self.values]
        return Field(path(self.expression, step), name, values, self)

    def extract(self, pattern: str, name: str, values: list[Any]) -> "Field":
        """Return the field of these values, which a regular expression found in the texts."""
        expression = f"regexp_extract({self.expression or '@'}, {literal(pattern)})"
        return Field(expression, name, values, self)


def _decoded(value: Any) -> Any:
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
    if not 2 <= len(symbols) <= MAX_LENGTH or any(map(_PROSE.search, symbols)):
        return None
    return symbols if all(0 < len(symbol) <= _LONGEST_SYMBOL for symbol in symbols) else None


def symbols_of(value: Any) -> Symbols | None:
    symbols = spelling(value)
    return tuple(map(str.lower, symbols)) if symbols else None


def keys_of(values: Iterable[Any]) -> list[str]:
    """Return the keys of the objects among these values, each once."""
    found = (key for value in values if isinstance(value, dict) for key in value)
    return [key for key in dict.fromkeys(found) if isinstance(key, str)]


def fields_of(rows: list[Any], of_turns: bool = False) -> list[Field]:
    """Return the fields of some rows, at any depth. In turns, short lists are opened too."""
    return list(_parts(Field("", "", list(map(_decoded, rows))), of_turns, _DEPTH))


def _parts(field: Field, of_turns: bool, depth: int) -> Iterator[Field]:
    parts = list(_children(field, of_turns)) if depth else []
    for part in parts:
        yield part
        yield from _parts(part, of_turns, depth - 1)
    yield from _numbered(field, parts)
    yield from _divided(field)


def _children(field: Field, of_turns: bool) -> Iterator[Field]:
    yield from _members(field)
    if of_turns and field.holds(list | tuple):
        yield from _items(field)
    elif is_most(map(_wraps_an_object, field.present)):
        yield field.part("[0]", field.name, partial(_item, at=0))


def _wraps_an_object(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 1 and bool(keys_of(value))


def _members(field: Field) -> Iterator[Field]:
    """Yield each member of a field's objects, unless their keys are data."""
    keys = keys_of(field.present)
    if len(keys) > _MOST_KEYS and field.whole:
        return
    if len(keys) > _FEWEST_IDS:
        first = next(value for value in field.present if isinstance(value, dict))
        if is_most(isinstance(inner, dict | list) for inner in first.values()):
            return
    for key in keys[:_MOST_KEYS]:
        name = f"{field.name} {key}" if key.lower() in _VAGUE_NAMES else key
        yield field.part(quoted(key), name.strip(), partial(_member, key=key))


def _items(field: Field) -> Iterator[Field]:
    """Yield each member of a list of cells, or else each item of a tuple."""
    if field.lists_hold(dict):
        for key in keys_of(field.items)[:_MOST_KEYS]:
            yield field.part(f"[*].{quoted(key)}", key, partial(_cells, key=key))
        return
    sizes = [len(value) for value in field.present if isinstance(value, list | tuple)]
    usual, longest = commonest(sizes), _LONGEST_SCORE if field.whole else _LONGEST_TURN
    if usual <= longest and is_most((size == usual for size in sizes), HALF):
        for at in range(usual):
            yield field.part(f"[{at}]", "", partial(_item, at=at))


def _member(value: Any, key: str) -> Any:
    return dict.get(value, key) if isinstance(value, dict) else None


def _cells(value: Any, key: str) -> list[Any] | None:
    return [_member(cell, key) for cell in value] if isinstance(value, list | tuple) else None


def _item(value: Any, at: int) -> Any:
    return value[at] if isinstance(value, list | tuple) and at < len(value) else None


def _numbered(whole: Field, parts: list[Field]) -> Iterator[Field]:
    """Yield the list that fields such as `peg1`, `peg2` and `peg3` make."""
    series = defaultdict[tuple[str, str], dict[int, Field]](dict)
    for part in parts:
        match = _NUMBERED.fullmatch(part.name)
        if match and not part.holds(dict):
            series[match[1], match[3]][int(match[2])] = part
    for (before, after), by_number in series.items():
        ordered = [by_number[number] for number in sorted(by_number)]
        if len(ordered) > 1:
            rows = zip(*(part.values for part in ordered), strict=True)
            yield Field(
                listed(part.expression for part in ordered),
                f"{before.strip()} {after.strip()}".strip(),
                [None if row.count(None) == len(row) else list(row) for row in rows],
                series=(whole.expression or "@", f"{before}#{after}"),
            )


def _divided(field: Field) -> Iterator[Field]:
    """Yield the list that a text such as `red-blue-red` makes."""
    for mark in "-/|":
        form = re.compile(rf"\w{{1,9}}(\{mark}\w{{1,9}}){{2,}}")
        if is_most(isinstance(value, str) and form.fullmatch(value) for value in field.present):
            values = [text.split(mark) if text else None for text in field.texts]
            yield Field(f"split({field.expression or '@'}, '{mark}')", field.name, values, field)


# Writing expressions


def path(start: str, step: str) -> str:
    """Return the expression that takes one more step."""
    needs_dot = start and step and not step.startswith("[")
    return f"{start}.{step}" if needs_dot else start + step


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
