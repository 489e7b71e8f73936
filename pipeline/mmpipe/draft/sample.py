"""Read a bounded sample of the input, and list the ways in which it may hold records."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations, groupby, islice
from typing import IO, Any, NamedTuple

from pydantic_core import from_json

from mmpipe.config.input import Fields, InputConfig
from mmpipe.config.run import split_of
from mmpipe.draft import words
from mmpipe.draft.fields import (
    HALF,
    MOST,
    NEARLY_ALL,
    SOME,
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

# What is read, of all the files together.
FILES, _TINY_FILES = 8, 64  # more are opened until they hold `_TEXT_BYTES`
ROWS, _TEXT_BYTES = 1000, 256 << 10
_DOCUMENT_BYTES = 16 << 20  # of each JSON document, whose last list matters as much as its first
# What is searched: records that take so many characters, but no fewer or more than these.
_SEARCHED_SIZE, _FEWEST_RECORDS, _MOST_RECORDS = 200_000, 80, 200

GLANCE = 20  # rows or lines that show a file's form
MOST_TURNS = 60  # in an average game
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
    doubt: str = ""  # why the input may have records that these settings miss

    @cached_property
    def records(self) -> list[Row]:
        """Each record as expressions see it. Turn rows give it the fields that they share."""
        if "input.turn_rows" not in self.settings:
            return [row for (row,) in self.games]
        records: list[Row] = [{} for _ in self.games]
        for key in keys_of(chain(*self.games)):
            in_each_game = [_distinct_values(rows, key) for rows in self.games]
            if not is_most((len(values) > 1 for values in in_each_game), SOME):
                for record, values in zip(records, in_each_game, strict=True):
                    record |= {key: values[0]} if values else {}
        return [each | {"history": rows} for each, rows in zip(records, self.games, strict=True)]

    @cached_property
    def fields(self) -> list[Field]:
        return fields_of(self.records)

    def find(self, expression: str, name: str = "") -> Field:
        """Return what an expression finds in each record."""
        values = [_find(expression, record) for record in self.records]
        return Field(expression, name or expression, values)


def _distinct_values(rows: list[Row], key: str) -> list[Any]:
    values = (dict.get(row, key) for row in rows)
    return list({repr(value): value for value in values if value not in (None, "")}.values())


def _find(expression: str, value: Any) -> Any:
    with suppress(ValueError, TimeoutError):
        return Interpreter(_SECONDS).evaluate(parse_expression(expression), value)
    return None


# The starts of the files


class Head(NamedTuple):
    """The start of a file."""

    name: str
    rows: list[Any]
    text: str | None = None  # if it is in no format that has fields
    is_cut: bool = False  # its text, or its one row, is the start of something longer
    is_csv: bool = False  # though its name does not say so

    @property
    def size(self) -> int:
        """About how many characters it has."""
        return len(self.text or "") + len(self.rows) * len(repr(self.rows[:1]))


def read_heads(files: Sequence[InputFile], config: InputConfig) -> list[Head]:
    """Read the starts of some files, taken evenly. Raises Unreadable if none can be read."""
    heads, faults = list[Head](), []
    chosen = {file.name: file for file in (*spread(files, FILES), *spread(files, _TINY_FILES))}
    for at, file in enumerate(chosen.values()):
        if at >= FILES and sum(head.size for head in heads) > _TEXT_BYTES:
            break
        try:
            with file.open() as content:
                heads.append(_head(content, file.name, config, min(len(files), FILES)))
        except Unreadable as fault:
            faults.append(Unreadable(f"{file.name}: {fault}"))
    if faults and not heads:
        raise faults[0]
    return heads


def _head(file: IO[bytes], name: str, config: InputConfig, files: int) -> Head:
    """Read a file's share of the sample. An unknown format is taken for text."""
    try:
        file_format = detect_format(file, name, config)
    except Unreadable:
        if known_extension(name):
            raise
        file_format = detect_format(file, name, config.model_copy(update={"format": "text"}))
    if file_format.name in ("text", "csv"):
        text, is_cut = _start(file, file_format, _TEXT_BYTES // files)
        column = _last_heading(text)
        is_csv = config.format == "csv" or known_extension(name) or column or config.csv.columns
        if config.format == "text" or not is_csv:
            return Head(name, [], text.replace("\r\n", "\n"), is_cut)
        config = config.model_copy(update={"format": "csv"})
        if column:  # the reader finds a header by the history's column
            config = config.model_copy(update={"fields": Fields(history=quoted(column))})
    if file_format.name == "json":
        if head := _long_document(file, name, file_format):
            return head
        config = config.model_copy(update={"records": None})
    rows = first_rows(file, name, config, ROWS // files)
    if file_format.name in ("text", "csv", "xlsx") and not config.csv.columns:
        _check_header(rows)
    return Head(name, rows, is_csv=config.format == "csv" and not known_extension(name))


def _start(file: IO[bytes], file_format: FileFormat, size: int) -> tuple[str, bool]:
    """Return the first bytes of a file as text, and whether there are more."""
    data = bytearray()
    with reporting_damage(file_format):
        for chunk in utf8_chunks(file, file_format):
            data += chunk
            if len(data) > size:
                break
    return data[:size].decode(errors="ignore").removeprefix("\ufeff"), len(data) > size


def _long_document(file: IO[bytes], name: str, file_format: FileFormat) -> Head | None:
    """Return the start of a file that is one long object, which the reader would read whole."""
    text, is_long = _start(file, file_format, _TEXT_BYTES)
    has_several = re.search(r"\n\}?\s?\{", text)
    if is_long and text.lstrip().startswith("{") and not has_several:
        text, is_cut = _start(file, file_format, _DOCUMENT_BYTES)
        with suppress(ValueError):
            document = from_json(text, allow_partial=is_cut)
            return Head(name, [_shortened(document)], is_cut=is_cut)
    return None


def _shortened(value: Any) -> Any:
    """Return a document with only the first items of its long lists and objects."""
    if isinstance(value, dict):
        return {key: _shortened(inner) for key, inner in islice(value.items(), ROWS)}
    return value[:ROWS] if isinstance(value, list) else value


def _last_heading(text: str) -> str | None:
    """Return the last name, if a text begins with a row of names and goes on in as many cells."""
    for delimiter in ",\t;|":
        with suppress(csv.Error):
            lines = csv.reader(io.StringIO(text + "\n"), delimiter=delimiter)
            header, *rows = islice(lines, GLANCE)
            if _are_names(header) and is_most(len(row) == len(header) for row in rows if row):
                return header[-1].strip()
    return None


def _are_names(cells: list[str]) -> bool:
    names = {cell.strip() for cell in cells} - {""}
    are_short_words = all(re.fullmatch(r"[^\W\d][\w .]{0,30}", name) for name in names)
    return len(names) > 1 and are_short_words and bool(cells[-1])


def _check_header(rows: list[Any]) -> None:
    """Refuse a sheet whose first record was taken for its header."""
    rows = [row for row in rows if keys_of([row]) and any(row[key] != key for key in row)]
    for name in keys_of(rows):
        cells = [str(row.get(name)) for row in rows]
        is_like_its_cells = is_most(escaped(cell) == escaped(name) for cell in cells)
        if name.startswith(("[", "{")) or is_like_its_cells or name in cells:
            advice = "name the columns, as in --set input.csv.columns=[id,guess,feedback]"
            raise Refusal(f"the first row, which has {shown(name)}, is no header; {advice}")


# The records


class _Rows(NamedTuple):
    """The rows that some settings find. Each may be a record or a turn."""

    rows: list[Row]
    settings: Settings
    doubt: str = ""


def samples(heads: list[Head], config: InputConfig) -> Iterator[Sample]:
    """Yield the ways in which the files may hold records, the likeliest first."""
    for rows, settings, doubt in _ways_to_find_rows(heads, config):
        if not rows:
            continue
        is_text = "input.format" in settings
        if all(head.is_csv for head in heads):
            settings["input.format"] = Setting("csv", "a header divides it into columns")
        if not config.turn_rows:
            is_certain = not is_text or bool(config.records)
            yield Sample(_enough([[row] for row in rows]), settings, is_certain, doubt)
        if config.turn_rows is not False and (not is_text or "id" in rows[0]):
            yield from (replace(each, doubt=doubt) for each in _turn_rows(rows, settings, config))


def _ways_to_find_rows(heads: list[Head], config: InputConfig) -> Iterator[_Rows]:
    if is_most((head.text is not None for head in heads), HALF):
        yield from _in_text(heads, config)
    elif config.records and any(len(head.rows) == 1 for head in heads):
        yield _Rows(_selected(heads, config.records), {})
        yield _Rows(_selected(heads, None), {})
    else:
        yield _Rows(_selected(heads, None), {})
        yield from _in_documents(heads)


def _enough(games: list[list[Row]]) -> list[list[Row]]:
    """Return the games that are searched: fewer if they are long."""
    few = spread(games, 5)
    count = _SEARCHED_SIZE * len(few) // len(repr(few))
    return spread(games, min(max(count, _FEWEST_RECORDS), _MOST_RECORDS))


def _selected(heads: list[Head], records: str | None) -> list[Row]:
    """Return the rows of the files, or those that `records` finds in them."""
    rows = []
    for head in heads:
        for top in head.rows:
            found = [top] if records is None else _find(records, top)
            if not isinstance(found, list):
                continue
            added = folder_fields(head.name) | {"_source": head.name}
            if records is not None and isinstance(top, dict):
                added |= {"_document": _header(top)}
            whole = found[:-1] if head.is_cut else found
            rows += [added | row for row in whole[:ROWS] if isinstance(row, dict)]
    return rows


# Records in a JSON document

_DOCUMENT_DEPTH, _DOCUMENT_KEYS, _MOST_LISTS = 3, 50, 4


class _List(NamedTuple):
    """A list of objects in a document."""

    expression: str
    items: list[Any]

    def is_like(self, other: "_List") -> bool:
        """Whether their objects share half of their keys, and so may be records of one kind."""
        fewer, more = sorted((keys_of(self.items), keys_of(other.items)), key=len)
        return is_most((key in more for key in fewer), HALF) and 2 * len(fewer) >= len(more)

    def is_apart_from(self, other: "_List") -> bool:
        shorter, longer = sorted((self.expression, other.expression), key=len)
        return not longer.startswith((f"{shorter}[", f"{shorter}.")) and shorter != longer


def _header(value: Any) -> Any:
    """Return a document without its lists of objects and its large objects."""
    if isinstance(value, dict) and len(value) < _DOCUMENT_KEYS:
        return {key: _header(inner) for key, inner in value.items()}
    holds_records = isinstance(value, dict) or (isinstance(value, list) and keys_of(value))
    return None if holds_records else value


def _in_documents(heads: list[Head]) -> Iterator[_Rows]:
    """Yield the records of each list of objects in a JSON document, the longest first."""
    if not all(re.search(r"\.json|^stdin$", head.name.lower()) for head in heads):
        return
    documents = [row for head in heads for row in head.rows[:GLANCE]]
    lists = sorted(_lists("", documents, _DOCUMENT_DEPTH), key=lambda each: -len(each.items))
    for found in lists[:_MOST_LISTS]:
        rows, name = _selected(heads, found.expression), shown(found.expression)
        others = [each for each in lists if each.is_like(found) and each.is_apart_from(found)]
        doubt = ""
        # A split promises others. Any other list that follows is named by the run, as left out.
        if split_of(found.expression) and any(head.is_cut for head in heads):
            limit = f"past the document's first {_DOCUMENT_BYTES >> 20} MiB"
            doubt = f"whether more lists follow {name}, {limit}. If not, set input.records to it"
        elif others:
            both = f"{name} or {shown(others[0].expression)}"
            doubt = f"which list has the records, {both}. Set input.records"
        why = f"the document lists at least {counted(len(rows), 'record')} there"
        yield _Rows(rows, {"input.records": Setting(found.expression, why)}, doubt)


def _lists(start: str, values: list[Any], depth: int) -> Iterator[_List]:
    """Yield each list of objects in these values, which the expression `start` finds."""
    objects = [value for value in values if isinstance(value, dict)]
    inner = [each for value in objects for each in value.values()]
    usual_keys = keys_of(inner[:1])
    if len(inner) > 1 and usual_keys and is_most(keys_of([each]) == usual_keys for each in inner):
        yield _List(path(start, "*"), inner)  # each under its id
        return
    lists = {}
    for key in keys_of(objects)[:_DOCUMENT_KEYS]:
        found = [value[key] for value in objects if key in value]
        expression = path(start, quoted(key))
        if all(isinstance(each, list) for each in found) and keys_of(chain(*found)):
            lists[key] = _List(expression, list(chain(*found)))
        elif depth and keys_of(found):
            yield from _lists(expression, found, depth - 1)
    while lists:
        first = next(iter(lists.values()))
        alike = {key: lists.pop(key) for key, each in list(lists.items()) if each.is_like(first)}
        if len(alike) > 1:
            yield _joined(alike)
            continue
        flattened = f"{first.expression}[]"
        yield _List(flattened, first.items) if "[]" in start else first
        if depth:
            yield from _lists(flattened, first.items[:GLANCE], depth - 1)


def _joined(lists: dict[str, _List]) -> _List:
    """Return lists of one kind as one, in which a new field holds each list's key."""
    name = "split" if all(key in words.SPLIT for key in lists) else "category"
    parts = (
        f"{each.expression}[].merge({{{name}: {literal(key)}}}, @)" for key, each in lists.items()
    )
    return _List(f"{listed(parts)}[]", [item for each in lists.values() for item in each.items])


# Records in a text

_LABEL = re.compile(r"\b[^\W\d]+(?:[ #=:]{1,3}|-)(?=\w)")  # as in `game=`
_OPENING = re.compile(r"[^\w\n]*[^\W\d]*(?:[^\w\n]{0,3}\d+)?")  # as in `## Game 12`
_LOG_LINES = 100  # in which labels are counted


def _in_text(heads: list[Head], config: InputConfig) -> Iterator[_Rows]:
    """Yield the pieces of the texts, for each way to divide them."""
    lines = [line for head in heads for line in (head.text or "").splitlines() if line.strip()]
    for records, why in [(config.records, "")] if config.records else _divisions(lines):
        pattern, rows = compile_pattern(records or r".*\S.*"), []
        for head in heads:
            found = list(pattern.finditer(head.text or "", timeout=_SECONDS))
            for match in (found[:-1] if head.is_cut else found)[:ROWS]:
                rows.append(match.groupdict() | {"text": match[0], "_source": head.name})
        settings = {"input.format": Setting("text", "" if records else why)}
        if records:
            settings["input.records"] = Setting(records, why)
        yield _Rows(rows, settings)


def _divisions(lines: list[str]) -> Iterator[tuple[str | None, str]]:
    """Yield each pattern that may match a record, with what it takes for granted."""
    yield None, "each line is a record"
    for pattern in _lines_with_ids(lines[:_LOG_LINES]):
        yield pattern, "each line names its game"
    openings = [escaped(match[0]) for line in lines if (match := _OPENING.match(line))]
    counts = Counter(openings)
    for opening in dict.fromkeys(openings[: GLANCE // 2]):
        is_marked = opening.isascii() and not opening.isalpha() and opening != r"\d+"
        if 1 < counts[opening] < HALF * len(lines) and (is_marked or opening in words.GAME):
            why = f"{counts[opening]:,} headings begin alike"
            yield rf"(?m)^{opening}(?s:.*?)(?=^{opening}|\Z)", why
    yield r"(?m)(?:^.*\S.*\n?)+", "blank lines part the games"
    yield r"(?s).+", "each file is one game"


def _lines_with_ids(lines: list[str]) -> Iterator[str]:
    """Yield a pattern for the lines of a log, if most name their game, as by `game=17`."""
    labels = Counter(match[0] for line in lines for match in _LABEL.finditer(line))
    secrets = [escaped(label) for label in labels if words.names_the_secret(label)]
    secret = rf"(?=(?:.*\b{secrets[0]}(?P<secret>\w+))?)" if secrets else ""
    for label, count in labels.most_common():
        if label in words.GAME and count > MOST * len(lines):
            yield rf"(?m)^{secret}.*?\b{escaped(label)}(?P<id>[\w-]+).*"


# Rows that are turns

_MOST_KEYS, _MOST_PAIRED = 30, 6  # fields that are tried as the id alone, and in pairs
_FEWEST_TURNS = 1.2  # in an average game; a key with fewer rows is a record's id
_FEWEST_MIXED_GAMES = 10  # a key with fewer values, in no order, is a category


def _turn_rows(rows: list[Row], settings: Settings, config: InputConfig) -> Iterator[Sample]:
    """Yield the rows as games, if a field or two say which game each belongs to."""
    whole = Sample([[row] for row in rows], settings)
    fields = [field for field in whole.fields if field.holds(str | int)]
    keys = [[whole.find(config.fields.id)]] if config.fields.id else _keys(fields)
    sources = [row["_source"] for row in rows]
    groupings = (_Grouping(key, fields, sources) for key in keys)
    if best := max(filter(_Grouping.is_plausible, groupings), key=_Grouping.merit, default=None):
        games = [[rows[at] for at in game] for game in best.in_order()]
        is_certain = best.is_named or best.turn is not None
        yield Sample(_enough(games), settings | best.settings(), is_certain)


def _keys(fields: list[Field]) -> list[list[Field]]:
    """Return each field that may name a game, and each pair that may do so together."""
    able = [field for field in fields if words.may_name_a_game(field.name)][:_MOST_KEYS]
    likeliest = sorted(able, key=lambda field: field.name not in words.GAME)[:_MOST_PAIRED]
    return [[field] for field in able] + [list(pair) for pair in combinations(likeliest, 2)]


@dataclass(frozen=True)
class _Grouping:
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

    def _by_game(self, values: Sequence[Any]) -> Iterator[list[Any]]:
        """Yield the values that each game has, if it has several."""
        for game in self._games:
            present = [values[at] for at in game if values[at] not in (None, "")]
            if len(present) > 1:
                yield present

    @cached_property
    def turn(self) -> Field | None:
        """The field that numbers each game's rows."""
        for field in self.fields:
            counts_up = is_most(map(_count_from_0_or_1, self._by_game(field.numbers)), NEARLY_ALL)
            if counts_up and not words.count_meanings(field.name):
                return field
        return None

    @property
    def is_named(self) -> bool:
        return any(field.name in words.GAME for field in self.key)

    def is_plausible(self) -> bool:
        if not _FEWEST_TURNS < len(self._ids) / len(self._games) <= MOST_TURNS:
            return False
        if any(map(self._shows_several_games, self.fields)):
            return False
        if len(self.key) > 1 and self.turn is None:
            return False
        are_together = len(self._games) >= NEARLY_ALL * len(list(groupby(self._ids)))
        return self.is_named or are_together or len(self._games) >= _FEWEST_MIXED_GAMES

    def _shows_several_games(self, field: Field) -> bool:
        """Whether a field is a secret that changes within groups, or a count that restarts."""
        if words.names_the_secret(field.name):
            games = self._by_game(field.values)
            return is_most((game.count(game[0]) < len(game) for game in games), SOME)
        if field.name in words.TURN and self.turn is None:
            restarts = (game.count(1) > 1 for game in self._by_game(field.numbers))
            return is_most(restarts, 1 - NEARLY_ALL)
        return False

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
        first_ids = dict(reversed(self._ids))  # by file
        if len(set(first_ids.values())) < len(first_ids):
            settings["input.id_scope"] = Setting("file", "several files begin with the same id")
        return settings


def _count_from_0_or_1(numbers: list[int]) -> bool:
    first = min(numbers)
    return first <= 1 and sorted(numbers) == list(range(first, first + len(numbers)))
