"""Read a bounded sample of the input, and list the ways in which it may hold records."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations, groupby, islice
from typing import IO, Any, NamedTuple

from pydantic_core import from_json

from mmpipe.config.input import Fields, InputConfig
from mmpipe.draft import words
from mmpipe.draft.fields import (
    Field,
    escaped,
    fields_of,
    is_most,
    keys_of,
    listed,
    literal,
    path,
    quoted,
    spread,
)
from mmpipe.errors import ConfigError
from mmpipe.parsing.expressions import Interpreter, compile_pattern, parse_expression
from mmpipe.parsing.values import counted, shown
from mmpipe.read.batch import Unreadable
from mmpipe.read.files import detect_format, first_rows, reporting_damage
from mmpipe.read.registry import FileFormat, known_extension
from mmpipe.read.streams import utf8_chunks
from mmpipe.storage.inputs import InputFile
from mmpipe.validate.mapping import folder_fields

_FILES, _SMALL_FILES = 8, 64  # more are opened if each holds few records
_ROWS, _HEAD_BYTES = 1000, 2 << 20  # that are read
_FEWEST, _MOST, _SEARCHED_BYTES = 80, 200, 200_000  # records that are searched
_MOST_TURNS = 60  # in an average game
_SECONDS = 2.0  # for a user's expression or pattern

Row = dict[str, Any]


class Setting(NamedTuple):
    value: Any
    why: str = ""  # the evidence for it


#: By dotted key.
Settings = dict[str, Setting]


class Refusal(ConfigError):
    """The sample does not settle a config. The message says what is missing."""

    @property
    def lines(self) -> tuple[str, ...]:
        return self.args


@dataclass(frozen=True)
class Sample:
    """Some records, and the settings under which the reader finds them."""

    games: list[list[Row]]  # the rows of each record: one, unless they are turn rows
    settings: Settings
    is_certain: bool = True  # the format or a name shows where each record ends

    @cached_property
    def records(self) -> list[Row]:
        """Each record as expressions see it."""
        if "input.turn_rows" not in self.settings:
            return [row for (row,) in self.games]
        values = [{key: _distinct(rows, key) for key in keys_of(rows)} for rows in self.games]
        varies = Counter(key for each in values for key in each if len(each[key]) > 1)
        shared = [key for key in keys_of(values) if varies[key] <= len(values) / 5]
        return [
            {key: each[key][0] for key in shared if each.get(key)} | {"history": rows}
            for each, rows in zip(values, self.games, strict=True)
        ]

    @cached_property
    def fields(self) -> list[Field]:
        return fields_of(self.records)

    def find(self, expression: str) -> Field:
        """Return what one of the user's expressions finds."""
        return Field(expression, expression, [_find(expression, row) for row in self.records])


def _distinct(rows: list[Row], key: str) -> list[Any]:
    values = (dict.get(row, key) for row in rows)
    return list({repr(value): value for value in values if value not in (None, "")}.values())


def _find(expression: str, value: Any) -> Any:
    with suppress(ValueError, TimeoutError):
        return Interpreter(_SECONDS).evaluate(parse_expression(expression), value)
    return None


class Head(NamedTuple):
    """The start of a file."""

    name: str
    rows: list[Any]
    text: str | None = None  # if it is in no format that has fields
    is_cut: bool = False  # its text, or its one row, is the start of something longer
    is_csv: bool = False  # though its name does not say so


def read_heads(files: Sequence[InputFile], config: InputConfig) -> list[Head]:
    """Read the starts of some files, taken evenly. Raises Unreadable if none can be read."""
    heads, faults = list[Head](), []
    chosen = {file.name: file for file in (*spread(files, _FILES), *spread(files, _SMALL_FILES))}
    for at, file in enumerate(chosen.values()):
        if at >= _FILES and sum(_size(head) for head in heads) > _HEAD_BYTES // 8:
            break
        try:
            with file.open() as content:
                heads.append(_head(content, file.name, config, _ROWS // min(len(files), _FILES)))
        except Unreadable as fault:
            faults.append(Unreadable(f"{file.name}: {fault}"))
    if faults and not heads:
        raise faults[0]
    return heads


def _size(head: Head) -> int:
    return len(head.text or "") + len(head.rows) * len(repr(head.rows[:1]))


def _head(file: IO[bytes], name: str, config: InputConfig, count: int) -> Head:
    try:
        file_format = detect_format(file, name, config)
    except Unreadable:
        if known_extension(name):
            raise
        file_format = detect_format(file, name, config.model_copy(update={"format": "text"}))
    if file_format.name in ("text", "csv"):
        text, is_cut = _start(file, file_format, _HEAD_BYTES * count // _ROWS // 8)
        column = _last_heading(text)
        is_csv = config.format == "csv" or known_extension(name) or column or config.csv.columns
        if config.format == "text" or not is_csv:
            return Head(name, [], text.replace("\r\n", "\n"), is_cut)
        config = config.model_copy(update={"format": "csv"})
        if column:  # the reader finds a header by the history's column
            config = config.model_copy(update={"fields": Fields(history=quoted(column))})
    if file_format.name == "json":
        text, is_cut = _start(file, file_format, _HEAD_BYTES)
        with suppress(ValueError):  # the reader would go through a long document to its end
            if is_cut and text.lstrip().startswith("{") and not re.search(r"\n\}?\s?\{", text):
                return Head(name, [from_json(text, allow_partial=True)], is_cut=True)
        config = config.model_copy(update={"records": None})
    rows = first_rows(file, name, config, count)
    if file_format.name in ("text", "csv", "xlsx") and not config.csv.columns:
        _check_header(rows)
    return Head(name, rows, is_csv=config.format == "csv" and not known_extension(name))


def _last_heading(text: str) -> str | None:
    """Return the last name, if a text begins with a row of names and goes on in as many cells."""
    for delimiter in ",\t;|":
        with suppress(csv.Error):
            header, *rows = islice(csv.reader(io.StringIO(text + "\n"), delimiter=delimiter), 20)
            are_names = all(re.fullmatch(r"([^\W\d][\w .]{0,30})?", c.strip()) for c in header)
            if (
                len(set(header) - {""}) > 1
                and header[-1]
                and are_names
                and is_most(len(r) == len(header) for r in rows if r)
            ):
                return header[-1].strip()
    return None


def _start(file: IO[bytes], file_format: FileFormat, size: int) -> tuple[str, bool]:
    """Return the first bytes of a file as text, and whether there are more."""
    data = b""
    with reporting_damage(file_format):
        for chunk in utf8_chunks(file, file_format):
            if len(data := data + chunk) > size:
                break
    return data[:size].decode(errors="ignore").removeprefix("\ufeff"), len(data) > size


def _check_header(rows: list[Any]) -> None:
    """Refuse a sheet whose first record was taken for its header."""
    rows = [row for row in rows if keys_of([row]) and any(row[key] != key for key in row)]
    for name in keys_of(rows):
        cells = [str(row.get(name)) for row in rows]
        is_alike = is_most(escaped(cell) == escaped(name) for cell in cells)
        if name.startswith(("[", "{")) or is_alike or name in cells:
            advice = "name the columns, as in --set input.csv.columns=[id,guess,feedback]"
            raise Refusal(f"the first row, which has {shown(name)}, is no header; {advice}")


def samples(heads: list[Head], config: InputConfig) -> Iterator[Sample]:
    """Yield the ways in which the files may hold records, the likeliest first."""
    if is_most((head.text is not None for head in heads), 0.6):
        found = _in_text(heads, config)
    elif config.records and any(len(head.rows) == 1 for head in heads):
        found = chain([_selected(heads, config.records, {})], [_selected(heads, None, {})])
    else:
        found = chain([_selected(heads, None, {})], _in_documents(heads))
    for rows, settings in found:
        is_text = "input.format" in settings
        if all(head.is_csv for head in heads):
            settings = settings | {
                "input.format": Setting("csv", "a header divides it into columns")
            }
        if rows and not config.turn_rows:
            is_certain = not is_text or bool(config.records)
            yield Sample([[row] for row in spread(rows, _enough(rows))], settings, is_certain)
        if rows and config.turn_rows is not False and (not is_text or "id" in rows[0]):
            yield from _turn_rows(rows, settings, config)


def _enough(records: list[Any]) -> int:
    """Return how many of these records to search: fewer if they are long."""
    return min(max(_SEARCHED_BYTES * 5 // len(repr(spread(records, 5))), _FEWEST), _MOST)


Found = tuple[list[Row], Settings]


def _selected(heads: list[Head], records: str | None, settings: Settings) -> Found:
    """Return the rows of the files, or those that `records` finds in them."""
    rows = []
    for head in heads:
        for top in head.rows:
            found = [top] if records is None else _find(records, top)
            found = found[: -1 if head.is_cut else _ROWS] if isinstance(found, list) else []
            added = folder_fields(head.name) | {"_source": head.name}
            if records is not None and isinstance(top, dict):
                added |= {"_document": _header(top)}
            rows += [added | row for row in found if isinstance(row, dict)]
    return rows, settings


def _header(value: Any) -> Any:
    """Return a document without its lists of objects and its large objects."""
    if isinstance(value, dict):
        return {key: _header(each) for key, each in value.items()} if len(value) < 50 else None
    return None if isinstance(value, list) and keys_of(value) else value


def _in_documents(heads: list[Head]) -> Iterator[Found]:
    """Yield the records of each list of objects in a JSON document, the longest first."""
    if not all(re.search(r"\.json|^stdin$", head.name.lower()) for head in heads):
        return
    documents = [row for head in heads for row in head.rows[:20]]
    for expression, _ in Counter(dict(_lists("", documents, 3))).most_common(4):
        rows, settings = _selected(heads, expression, {})
        if expression in words.SPLIT and any(head.is_cut for head in heads):
            raise Refusal("the document is too long to find all its splits; set input.records")
        why = f"the document's list of {counted(len(rows), 'object')} or more"
        yield rows, settings | {"input.records": Setting(expression, why)}


def _lists(start: str, values: list[Any], depth: int) -> Iterator[tuple[str, int]]:
    """Yield the expression of each list of objects in these values, and its size."""
    members = {key: [v[key] for v in values if key in keys_of([v])] for key in keys_of(values)[:50]}
    lists = {k: [*chain(*v)] for k, v in members.items() if all(type(x) is list for x in v)}
    lists = {key: items for key, items in lists.items() if keys_of(items)}
    objects = [each for value in values if isinstance(value, dict) for each in value.values()]
    if len(objects) > 1 and is_most(
        keys_of([each]) == keys_of(objects[:1]) != [] for each in objects
    ):
        yield path(start, "*"), len(objects)  # each under its id
        return
    alike = defaultdict(list)
    for key, items in lists.items():
        alike[frozenset(keys_of(items))].append(key)
    for keys in alike.values():
        items = [item for key in keys for item in lists[key]]
        expression = path(start, quoted(keys[0])) + "[]" * ("[]" in start)
        if len(keys) > 1:  # lists of the same kind, which are told apart by a new field
            name = "split" if all(key in words.SPLIT for key in keys) else "category"
            parts = (f"{path(start, quoted(k))}[].merge({{{name}: {literal(k)}}}, @)" for k in keys)
            expression = f"{listed(parts)}[]"
        yield expression, len(items)
        if depth and len(keys) == 1:
            yield from _lists(expression.removesuffix("[]") + "[]", items[:20], depth - 1)
    for key, inner in members.items():
        if depth and keys_of(inner):
            yield from _lists(path(start, quoted(key)), inner, depth - 1)


_LABEL = re.compile(r"\b[^\W\d]+(?:[ #=:]{1,3}|-)(?=\w)")
_OPENING = re.compile(r"[^\w\n]*[^\W\d]*(?:[^\w\n]{0,3}\d+)?")


def _in_text(heads: list[Head], config: InputConfig) -> Iterator[Found]:
    """Yield the lines of a text, then its pieces under each kind of heading, or between blanks."""
    lines = [line for head in heads for line in (head.text or "").splitlines() if line.strip()]
    openings = [escaped(match[0]) for line in lines if (match := _OPENING.match(line))]
    counts = Counter(openings)
    headings = [
        opening
        for opening in dict.fromkeys(openings[:10])
        if 1 < counts[opening] < len(lines) / 2
        and (opening in words.GAME or (opening.isascii() and not opening.isalpha()))
    ]
    divisions: dict[str | None, str] = {
        None: "each line is a record",
        **dict.fromkeys(_lines_with_ids(lines), "each line names its game"),
        **{
            rf"(?m)^{each}(?s:.*?)(?=^{each}|\Z)": f"{counts[each]:,} headings begin alike"
            for each in headings
            if each != r"\d+"
        },
        r"(?m)(?:^.*\S.*\n?)+": "blank lines part the games",
        r"(?s).+": "each file is one game",
    }
    for records, why in ({config.records: ""} if config.records else divisions).items():
        rows = []
        for head in heads:
            pattern = compile_pattern(records or r".*\S.*")
            found = list(pattern.finditer(head.text or "", timeout=_SECONDS))
            rows += [
                match.groupdict() | {"text": match[0], "_source": head.name}
                for match in found[: -1 if head.is_cut else None][:_ROWS]
            ]
        settings = {"input.format": Setting("text", "" if records else why)}
        yield rows, settings | ({"input.records": Setting(records, why)} if records else {})


def _lines_with_ids(lines: list[str]) -> Iterator[str]:
    """Yield a pattern for the lines of a log, if most name their game, as by `game=17`."""
    labels = Counter(match[0] for line in lines[:100] for match in _LABEL.finditer(line))
    secrets = [escaped(label) for label in labels if words.secret_rank(label) > 1]
    secret = rf"(?=(?:.*\b{secrets[0]}(?P<secret>\w+))?)" if secrets else ""
    for label, count in labels.most_common():
        if label in words.GAME and count > 0.75 * len(lines[:100]):
            yield rf"(?m)^{secret}.*?\b{escaped(label)}(?P<id>[\w-]+).*"


def _turn_rows(rows: list[Row], settings: Settings, config: InputConfig) -> Iterator[Sample]:
    """Yield the rows as games, if a field or two say which game each belongs to."""
    whole = Sample([[row] for row in rows], settings)
    fields = [field for field in whole.fields if field.holds(str | int)]
    keys = [[whole.find(config.fields.id)]] if config.fields.id else _keys(fields)
    found = (_Games(key, fields, [row["_source"] for row in rows]) for key in keys)
    if best := max(filter(_Games.are_plausible, found), key=_Games.merit, default=None):
        games = [[rows[at] for at in game] for game in best.in_order()]
        is_certain = best.is_named or best.turn is not None
        yield Sample(spread(games, _enough(games)), settings | best.settings(), is_certain)


def _keys(fields: list[Field]) -> list[list[Field]]:
    """Return each field that may name a game, and each pair that may do so together."""
    able = [field for field in fields if words.may_name_a_game(field.name)][:30]
    named = sorted(able, key=lambda field: field.name not in words.GAME)
    return [[field] for field in able] + [list(pair) for pair in combinations(named[:6], 2)]


@dataclass(frozen=True)
class _Games:
    """Rows that are grouped by a key, and whether the groups look like games."""

    key: list[Field]
    fields: list[Field]
    sources: list[str]

    @cached_property
    def _ids(self) -> list[tuple[str, str]]:
        """Each row's file and key. A blank key continues the game above it."""
        ids: list[tuple[str, str]] = []
        for source, *values in zip(self.sources, *(each.values for each in self.key), strict=True):
            is_blank = all(value in (None, "") for value in values)
            ids.append(ids[-1] if ids and is_blank else (source, repr(values)))
        return ids

    @cached_property
    def _games(self) -> list[list[int]]:
        games = defaultdict(list)
        for at, each in enumerate(self._ids):
            games[each].append(at)
        return list(games.values())

    def _each(self, values: Sequence[Any]) -> Iterator[list[Any]]:
        """Yield the values that each game has, if it has several."""
        games = (
            [values[at] for at in game if values[at] not in (None, "")] for game in self._games
        )
        return (game for game in games if len(game) > 1)

    @cached_property
    def turn(self) -> Field | None:
        """The field that numbers each game's rows, from 0 or 1."""
        for field in self.fields:
            numbers = map(sorted, self._each(field.numbers))
            counts_up = (n[0] < 2 and n == list(range(n[0], n[0] + len(n))) for n in numbers)
            if not words.count_meanings(field.name) and is_most(counts_up, 0.9):
                return field
        return None

    @property
    def is_named(self) -> bool:
        return any(field.name in words.GAME for field in self.key)

    def are_plausible(self) -> bool:
        if not 1.2 < len(self._ids) / len(self._games) <= _MOST_TURNS:
            return False
        for field in self.fields:
            varies = (game.count(game[0]) < len(game) for game in self._each(field.values))
            if words.secret_rank(field.name) > 1 and is_most(varies, 0.25):
                return False
            restarts = (game.count(1) > 1 for game in self._each(field.numbers))
            if field.name in words.TURN and self.turn is None and is_most(restarts, 0.1):
                return False
        if len(self.key) > 1 and self.turn is None:
            return False
        are_together = len(list(groupby(self._ids))) <= 1.05 * len(self._games)
        return self.is_named or are_together or len(self._games) > 9

    def merit(self) -> tuple[object, ...]:
        is_path = self.key[0].expression == "_source"
        return self.turn is not None, self.is_named, -len(self.key), len(self._games), not is_path

    def in_order(self) -> list[list[int]]:
        numbers = self.turn.numbers if self.turn else [0] * len(self._ids)
        return [sorted(game, key=lambda at: numbers[at] or 0) for game in self._games]

    def settings(self) -> Settings:
        texts = [f"to_string({field.expression})" for field in self.key]
        key = self.key[0].expression if len(texts) == 1 else f"join('/', {listed(texts)})"
        why = f"{counted(len(self._ids), 'row')} make {counted(len(self._games), 'game')}"
        settings = {"input.turn_rows": Setting(True, why), "input.fields.id": Setting(key)}
        if self.turn:
            why = f"{shown(self.turn.name)} numbers each game's rows"
            settings["input.fields.turn"] = Setting(self.turn.expression, why)
        firsts = dict(reversed(self._ids))
        if len(set(firsts.values())) < len(firsts):
            settings["input.id_scope"] = Setting("file", "several files begin with the same id")
        return settings
