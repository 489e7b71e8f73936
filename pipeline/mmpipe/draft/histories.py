"""List the places in which records may keep their turns: lists, parallel lists and maps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mmpipe.draft import words
from mmpipe.draft.fields import Field, fields_of, is_most, keys_of, path, selection, symbols_of
from mmpipe.draft.sample import Setting, Settings

#: The members that were chosen, by the field of a turn that each becomes. `guess` is first.
Chosen = dict[str, Field]


@dataclass(frozen=True, eq=False)
class History:
    """A place that may hold each record's turns."""

    place: Field
    sizes: list[int]  # how many turns each record has
    members: list[Field]  # each with a value for every turn
    #: Returns settings that read the chosen members. Any before the last is shorter, and may not.
    settings: Callable[[Chosen], list[Settings]]
    is_text: bool = False
    is_adjacent: bool = True  # a score cannot be mistaken for that of the next guess


def histories(fields: list[Field]) -> Iterator[History]:
    """Yield each place among these fields that may hold turns as data, rather than as text."""
    lists = [field for field in fields if field.holds(list | tuple)]
    for field in lists:
        if is_most(isinstance(item, dict | list | tuple) for item in _items(field)):
            yield _of_list(field)
    yield from _of_parallel_lists([*lists, *(each for field in lists for each in _sparse(field))])
    for field in fields:
        if field.holds(dict):
            yield from _of_map(field)


def _lists(field: Field) -> list[list[Any]]:
    return [list(value) if isinstance(value, list | tuple) else [] for value in field.values]


def _items(field: Field) -> list[Any]:
    return [item for each in _lists(field) for item in each]


def _history(*expressions: str) -> list[Settings]:
    return [{"input.fields.history": Setting(each)} for each in expressions]


def _expressions(chosen: Chosen) -> list[dict[str, str]]:
    """Return the chosen members' expressions: first with the score whole, if its parts allow."""
    exact = {name: member.expression for name, member in chosen.items()}
    guess, score, *_ = chosen.values()
    if score.whole is None or not score.whole.expression:
        return [exact]
    return [{"guess": guess.expression, "feedback": score.whole.expression}, exact]


def _of_list(field: Field) -> History:
    members = fields_of(_items(field), of_turns=True)
    members = [each for each in members if not each.expression.startswith(("_source", "_document"))]

    def settings(chosen: Chosen) -> list[Settings]:
        start, rows = field.expression, zip(*(m.values for m in chosen.values()), strict=True)
        each = "[*]"
        if any(row.count(None) == len(row) for row in rows):  # an item may be no turn at all
            each = "[?" + " || ".join(f"{m.expression} != `null`" for m in chosen.values()) + "]"
            start += each
        mapped = (f"{field.expression}{each}.{selection(one)}" for one in _expressions(chosen))
        return _history(start, *mapped)

    return History(field, list(map(len, _lists(field))), members, settings)


def _sparse(field: Field) -> Iterator[Field]:
    """Yield the lists of the members that only some items have, as in a log of events."""
    items = _items(field)
    for member in fields_of(items) if keys_of(items) else ():
        is_leaf = not member.expression.startswith("[") and not keys_of(_items(member))
        if len(member.present) < 0.6 * len(items) and is_leaf and not member.holds(dict):
            values = iter(member.values)
            rows = [[v for _ in each if (v := next(values)) is not None] for each in _lists(field)]
            yield Field(f"{field.expression}[*].{member.expression}", member.name, rows)


def constants(field: Field) -> Iterator[Field]:
    """Yield the members that are the same in all of a list's items, as fields of the record."""
    for member in fields_of(_items(field)) if keys_of(_items(field)) else ():
        values = iter(member.values)
        rows = [[v for _ in each if (v := next(values)) is not None] for each in _lists(field)]
        if is_most((row.count(row[0]) == len(row) for row in rows if row), 0.9):
            expression = f"{field.expression}[*].{member.expression} | [0]"
            yield Field(expression, member.name, [row[0] if row else None for row in rows])


def _of_parallel_lists(lists: list[Field]) -> Iterator[History]:
    """Yield each set of lists that are equally long in most records."""
    left = [field for field in lists if any(_lists(field))]
    while left:
        first, sizes = left[0], list(map(len, _lists(left[0])))
        alike = [
            field
            for field in left
            if is_most(len(a) == size for a, size in zip(_lists(field), sizes, strict=True))
        ]
        left = [field for field in left if field not in alike]
        if len(alike) > 1:
            yield _zipped(first, alike, sizes)


def _zipped(first: Field, lists: list[Field], sizes: list[int]) -> History:
    members, places = list[Field](), dict[Field, tuple[Field, str]]()
    is_numbered = all(field.expression.startswith("[") for field in lists)
    for field in lists:
        padded = ((each + [None] * n)[:n] for each, n in zip(_lists(field), sizes, strict=True))
        items = [None if item == "" and is_numbered else item for each in padded for item in each]
        for member in fields_of([{"item": item} for item in items], of_turns=True):
            step = member.expression.removeprefix("item").removeprefix(".")
            places[member] = field, step
            members.append(member if step else replace(member, name=field.name))
            places[members[-1]] = field, step

    def place(member: Field) -> tuple[Field, str]:
        """Return a member's list, and the steps from an item of that list to the member."""
        if member in places:
            return places[member]
        assert member.whole  # it is a function of that
        field, step = place(member.whole)
        return field, member.expression.replace(member.whole.expression, step or "@", 1)

    def in_lists(chosen: Chosen) -> list[Settings]:
        found = {name: place(member) for name, member in chosen.items()}
        (guesses, _), (scores, _), *_ = found.values()
        whole = {"guess": (guesses, ""), "feedback": (scores, "")}
        return _history(
            *(
                selection({name: _each(*place, is_text) for name, place in each.items()})
                for is_text in (False, True)
                for each in (whole, found)
            )
        )

    def in_columns(chosen: Chosen) -> list[Settings]:
        found = [place(member) for member in chosen.values()]
        used = list(dict.fromkeys(field for field, _ in found))
        turns = f"zip({', '.join(field.expression for field in used)})"
        turns += "[?" + " || ".join(f"[{at}]" for at in range(len(used))) + "]"
        steps = (path(f"[{used.index(field)}]", step) for field, step in found)
        return _history(turns, f"{turns}.{selection(dict(zip(chosen, steps, strict=True)))}")

    return History(first, sizes, members, in_columns if is_numbered else in_lists)


def _each(field: Field, step: str, is_text: bool) -> str:
    """Return the expression for a part of each item of a list, which may be JSON in a cell."""
    if "[*]" in field.expression:
        return path(f"({field.expression})[*]", step) if step else field.expression
    return path(f"{field.expression}[*]", step) if step or is_text else field.expression


def _of_map(field: Field) -> Iterator[History]:
    """Yield an object whose keys are the guesses, or whose values are the turns."""
    maps = [value if isinstance(value, dict) else {} for value in field.values]
    values = Field(f"values({field.expression})", "", [list(each.values()) for each in maps])
    keys = Field(f"keys({field.expression})", "guess", [list(each) for each in maps])
    names = keys_of(maps)
    are_names = any(map(words.count_meanings, names[:9])) or (
        len(maps) > 2 and len(names) <= max(map(len, maps))
    )
    if is_most(map(symbols_of, _items(keys))) and not are_names:
        history = _zipped(field, [keys, values], list(map(len, maps)))
        yield History(field, history.sizes, history.members, partial(_as_map, history))
    is_numbered = len(set(map(words.spaced, names))) == 1
    if is_numbered and is_most(isinstance(item, dict | list) for item in _items(values)):
        yield _of_list(values)


def _as_map(history: History, chosen: Chosen) -> list[Settings]:
    return [*_history(history.place.expression), *history.settings(chosen)]
