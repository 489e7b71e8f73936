"""List the places in which records may keep their turns: lists, parallel lists and maps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from mmpipe.draft import words
from mmpipe.draft.fields import (
    HALF,
    NEARLY_ALL,
    SOME,
    Field,
    fields_of,
    is_most,
    keys_of,
    literal,
    path,
    selection,
    split_by,
    symbols_of,
)
from mmpipe.draft.sample import Refusal, Setting, Settings

#: The members that were chosen, by the field of a turn that each becomes. `guess` is first.
Chosen = dict[str, Field]

_MOST_OF_A_KIND = 0.6  # in a log of events, guesses and scores are each about half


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

    def codes_by_record(self, member: Field) -> list[list[tuple[str, ...]]]:
        return [list(filter(None, codes)) for codes in split_by(member.codes, self.sizes)]


def histories(fields: list[Field]) -> Iterator[History]:
    """Yield each place among these fields that may hold turns as data, rather than as text."""
    lists = [field for field in fields if field.holds(list | tuple)]
    yield from (_of_list(field) for field in lists if field.lists_hold(dict | list | tuple))
    events = [kind for field in lists for kind in _kinds_of_event(field)]
    yield from _of_parallel_lists(lists + events)
    for field in fields:
        if field.holds(dict):
            yield from _of_map(field)


def constants(field: Field) -> Iterator[Field]:
    """Yield the members that are the same in all of a list's items, as fields of the record."""
    for member, lists in _gathered(field):
        if is_most((each.count(each[0]) == len(each) for each in lists if each), NEARLY_ALL):
            expression = f"{field.expression}[*].{member.expression} | [0]"
            yield Field(expression, member.name, [each[0] if each else None for each in lists])


def _gathered(field: Field) -> Iterator[tuple[Field, list[list[Any]]]]:
    """Yield each member of a list's objects, with the values that each record has for it."""
    for member in fields_of(field.items) if keys_of(field.items) else ():
        lists = split_by(member.values, field.sizes)
        yield member, [[value for value in each if value is not None] for each in lists]


def _kinds_of_event(field: Field) -> Iterator[Field]:
    """Yield the lists of the members that only some items have, as in a log of events."""
    for member, lists in _gathered(field):
        has_parts = member.series or member.holds(dict) or keys_of(member.items)
        if len(member.present) < _MOST_OF_A_KIND * len(field.items) and not has_parts:
            yield Field(f"{field.expression}[*].{member.expression}", member.name, lists)


def _settings(*expressions: str) -> list[Settings]:
    return [{"input.fields.history": Setting(each)} for each in expressions]


def _of_list(field: Field) -> History:
    """Return a list that has an item for each turn."""
    members = fields_of(field.items, of_turns=True)
    members = [each for each in members if not each.expression.startswith(("_source", "_document"))]

    def settings(chosen: Chosen) -> list[Settings]:
        whole, each = field.expression, f"{field.expression}[*]"
        rows = zip(*(member.values for member in chosen.values()), strict=True)
        are_blank = split_by((row.count(None) == len(row) for row in rows), field.sizes)
        if is_most(map(any, are_blank), SOME):  # they are padding or other events, and no faults
            tests = " || ".join(f"{member.expression} != `null`" for member in chosen.values())
            whole = each = f"{field.expression}[?{tests}]"
        return _settings(whole, *(f"{each}.{turn}" for turn in _turn_objects(chosen)))

    return History(field, field.sizes, members, settings)


def _turn_objects(chosen: Chosen) -> Iterator[str]:
    """Yield expressions for a turn: first with its score whole, if the score has parts."""
    guess, score, *_ = chosen.values()
    if score.whole and score.whole.expression:
        yield selection({"guess": guess.expression, "feedback": score.whole.expression})
    yield selection({name: member.expression for name, member in chosen.items()})


def _of_parallel_lists(lists: list[Field]) -> Iterator[History]:
    """Yield each set of lists that are equally long in most records."""
    left = [field for field in lists if field.items]
    while left:
        alike = [field for field in left if _are_as_long(field, left[0])]
        left = [field for field in left if field not in alike]
        if len(alike) > 1:
            yield _ParallelLists(alike).history(alike[0])


def _are_as_long(one: Field, other: Field) -> bool:
    return is_most(a == b for a, b in zip(one.sizes, other.sizes, strict=True))


class _ParallelLists:
    """Lists that each hold one part of every turn, or numbered fields that do."""

    def __init__(self, lists: list[Field]) -> None:
        self._sizes = lists[0].sizes
        self._are_numbered = all(field.series for field in lists)
        self._members: list[Field] = []
        #: Each member's list, and the steps from an item of that list to the member.
        self._places: dict[Field, tuple[Field, str]] = {}
        for field in lists:
            for member in fields_of([{"item": item} for item in self._items(field)], of_turns=True):
                step = member.expression.removeprefix("item").removeprefix(".")
                self._members.append(member if step else replace(member, name=field.name))
                self._places[member] = self._places[self._members[-1]] = field, step

    def _items(self, field: Field) -> Iterator[Any]:
        """Yield an item for each turn, though a list is too long or too short."""
        for items, size in zip(field.lists, self._sizes, strict=True):
            for item in (items + [None] * size)[:size]:
                yield None if item == "" and self._are_numbered else item

    def history(self, place: Field) -> History:
        settings = self._in_columns if self._are_numbered else self._in_lists
        return History(place, self._sizes, self._members, settings)

    def _place(self, member: Field) -> tuple[Field, str]:
        if member in self._places:
            return self._places[member]
        if member.whole is None:  # it is made of several members
            raise Refusal("one expression for scores in several lists. Set input.fields.history")
        field, step = self._place(member.whole)  # it is a function of that
        return field, member.expression.replace(member.whole.expression, step or "@", 1)

    def _in_lists(self, chosen: Chosen) -> list[Settings]:
        in_parts = {name: self._place(member) for name, member in chosen.items()}
        (guesses, _), (scores, _), *_ = in_parts.values()
        whole = {"guess": (guesses, ""), "feedback": (scores, "")}
        expressions = []
        for decodes in (False, True):
            for places in (whole, in_parts):
                lists = {name: _each(*place, decodes) for name, place in places.items()}
                expressions.append(selection(lists))
        return _settings(*expressions)

    def _in_columns(self, chosen: Chosen) -> list[Settings]:
        places = [self._place(member) for member in chosen.values()]
        used = list(dict.fromkeys(field for field, _ in places))
        holders, names = zip(*(field.series for field in used if field.series), strict=True)
        if len(set(holders)) > 1:
            raise Refusal("one object with all the numbered fields. Set input.fields.history")
        turns = f"numbered({holders[0]}, {', '.join(map(literal, names))})"
        steps = (path(f"[{used.index(field)}]", step) for field, step in places)
        return _settings(turns, f"{turns}[*].{selection(dict(zip(chosen, steps, strict=True)))}")


def _each(field: Field, step: str, decodes: bool) -> str:
    """Return the expression for a part of each item of a list. `[*]` decodes JSON in a cell."""
    if "[*]" in field.expression:
        return path(f"({field.expression})[*]", step) if step else field.expression
    return path(f"{field.expression}[*]", step) if step or decodes else field.expression


def _of_map(field: Field) -> Iterator[History]:
    """Yield an object whose keys are the guesses, or whose values are the turns."""
    maps = [value if isinstance(value, dict) else {} for value in field.values]
    keys = Field(f"keys({field.expression})", "guess", [list(each) for each in maps])
    values = Field(f"values({field.expression})", "", [list(each.values()) for each in maps])
    names = keys_of(maps)
    never_vary = len(maps) > 2 and len(names) <= max(keys.sizes)
    name_counts = is_most(map(words.count_meanings, names), HALF)
    if is_most(map(symbols_of, keys.items)) and not never_vary and not name_counts:
        pairs = _ParallelLists([keys, values]).history(field)
        as_it_is = _settings(field.expression)
        yield replace(pairs, settings=lambda chosen: as_it_is + pairs.settings(chosen))
    are_numbered = len(set(map(words.spaced, names))) == 1
    if are_numbered and values.lists_hold(dict | list):
        yield _of_list(values)
