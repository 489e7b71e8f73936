"""Read a file or a caller's table as batches of raw records, after deciding how."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa

from mmpipe.config.input import InputConfig, InputFormat
from mmpipe.config.run import VerifySpec
from mmpipe.errors import ConfigError, Misunderstood
from mmpipe.game.codes import read_secret
from mmpipe.game.record import read_id
from mmpipe.game.rulebook import record_rules
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.expressions import VARIABLES, decode_cell
from mmpipe.parsing.json_text import dump_json, from_pairs
from mmpipe.parsing.text import UTF_8, detect_encoding
from mmpipe.parsing.values import absent, listing, plain, printable, to_int
from mmpipe.read.batch import OBJECT_ROWS, WHOLE_FILE, Batch, ObjectDecoder, Span, Unreadable, sized
from mmpipe.read.formats.arrow import table_batches
from mmpipe.read.formats.csv import has_header
from mmpipe.read.projection import Projection, means_the_secret
from mmpipe.read.query import Query
from mmpipe.read.registry import (
    CODECS,
    FORMATS,
    Compression,
    FileFormat,
    RowKind,
    format_by_name,
    named_as_compressed,
)
from mmpipe.read.streams import decompressed
from mmpipe.read.turn_rows import GameIds, Rows, as_puzzles, game_ids

SAMPLED_ROWS = 500
_ROWS_SEARCHED, _SECRET_DEPTH = 20, 3  # for a secret within a field
#: Within a field, such a name is as likely to be the player's.
_ANSWER = re.compile("answer|solution", re.IGNORECASE)
#: A spreadsheet's error, or a formula with no value.
_LOST_VALUE = re.compile(r"#[A-Z/0]{3,}[!?]?|=.+")
_TURN_NUMBERS = ("turn", "round", "step")
_OTHER_TURN_NUMBER = re.compile(r"attempt|(turn|guess|move|attempt)[ _-]?(no|num|number|index|idx)")

Row = dict[str, Any]


def read_batches(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[Batch]:
    """Yield the records of a file or a span of it, at most `rows` a batch. Raises Unreadable."""
    if file_format.row_kind is None:
        file_format, _ = survey(reader(file, projection), file_format, projection)
    span = span or WHOLE_FILE
    records = span.records_before
    for batch in as_puzzles(reader(file, projection, span), file_format, projection, rows):
        if FORMATS[file_format.name].is_sheet:
            batch.rows = np.arange(len(batch)) + records + 1
        records += len(batch)
        yield batch
    if not records and span.stop == WHOLE_FILE.stop:
        projection.notes.leave_out("the whole file, which holds no records")


def reader(file: IO[bytes], projection: Projection, span: Span | None = None) -> Rows:
    """Return a function that reads the stored rows of a file or a span of it, as often as asked."""
    return lambda file_format, rows: read_rows(file, file_format, projection, span, rows)


def read_rows(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[Batch]:
    """Yield rows as `read_batches` does, but without joining turns into puzzles."""
    read, span = FORMATS[file_format.name].module.read, span or WHOLE_FILE
    with reporting_damage(file_format):
        batches = read(file, file_format, projection, span, rows)
        yield from sized(batches if span == WHOLE_FILE else _within(span, batches), rows)


def _within(span: Span, batches: Iterator[Batch]) -> Iterator[Batch]:
    for batch in filter(len, batches):
        yield batch.part(*np.searchsorted(batch.lines, [span.start, span.stop], "right").tolist())
        if batch.lines[-1] >= span.stop:
            return


def first_rows(file: IO[bytes], name: str, config: InputConfig, count: int) -> list[Any]:
    """Return a file's first stored rows as Python values, with all their fields and no mapping.

    A row that cannot be decoded is an `Invalid`. Raises Unreadable.
    """
    projection = Projection(VerifySpec(input=config), name)
    projection.tree, projection.needs_header = None, False
    batches = read_rows(file, detect_format(file, name, config), projection, None, count)
    return list(islice((row for each in batches for row in each.load(np.arange(len(each)))), count))


def row_groups(file: IO[bytes], file_format: FileFormat) -> list[int]:
    """Return the number of rows in each group, if the file's format has groups."""
    if FORMATS[file_format.name].splits != "rows":
        return []
    with reporting_damage(file_format):
        return list(FORMATS[file_format.name].module.row_groups(file))


def read_frame(frame: Any, projection: Projection, most_rows: int) -> Iterator[Batch]:
    """Yield a table's records, joining any turn rows. Raises ConfigError."""
    stored = _rows_of(frame)

    def read(file_format: FileFormat, rows: int) -> Iterator[Batch]:
        if isinstance(stored, pa.Table):
            yield from sized(table_batches([stored], 1), rows)
        elif stored:
            whole = Batch.numbered(ObjectDecoder(stored), 1, len(stored))
            yield from sized([whole], min(rows, OBJECT_ROWS))

    try:
        file_format, ids = survey(read, FileFormat("arrow"), projection)
        if ids:
            check_games(len(ids.hashes), ids.rows, projection.input)
        yield from as_puzzles(read, file_format, projection, most_rows)
    except Unreadable as error:
        raise ConfigError(str(error)) from None


def _rows_of(frame: Any) -> pa.Table | list[Any]:
    if "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame):
        frame = _from_pandas(frame)
    if isinstance(frame, list | pa.Table):
        return frame
    if not hasattr(frame, "__arrow_c_stream__"):
        kind = type(frame).__name__
        raise ConfigError(f"verify_table takes an Arrow, pandas or polars table, not a {kind}")
    try:
        return pa.table(frame)
    except pa.ArrowException as error:
        raise ConfigError(f"verify_table cannot read this as a table: {error}") from None


def _from_pandas(frame: Any) -> pa.Table | list[Any]:
    """Columns of Python objects stay objects: Arrow would reorder, coerce or refuse odd cells."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    if frame.columns.is_unique and not any(dtype == np.dtype(object) for dtype in frame.dtypes):
        return pa.Table.from_pandas(frame, preserve_index=False)
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return [from_pairs(list(zip(frame.columns, map(plain, row), strict=True))) for row in cells]


# Errors


_DECODERS = (
    *("pyarrow", "_lzma"),
    *("gzip", "isal", "igzip_lib", "zlib"),
    *("_zstd", "backports.zstd", "compression.zstd"),
)


@contextmanager
def reporting_damage(file_format: FileFormat) -> Iterator[None]:
    """Raise Unreadable in place of a decoder's own error."""
    try:
        yield
    except UnicodeError as error:
        raise Unreadable(_wrong_encoding(error, file_format.encoding)) from None
    except Exception as error:
        if not _is_damage(error):
            raise
        codec = file_format.compression
        what = CODECS[codec].title if codec else file_format.name
        raise Unreadable(f"damaged or truncated {what} data: {printable(str(error))}") from None


def _wrong_encoding(error: UnicodeError, encoding: str) -> str:
    cause = f"it is not {encoding.upper()} text"
    if isinstance(error, UnicodeDecodeError):
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        cause += f", near '{printable(near.decode(encoding, errors='backslashreplace'))}'"
    advice = "set input.encoding to the one it was saved in, such as cp1252, cp1250 or shift_jis"
    return f"{cause}; {advice}, or to utf-8 if only some records are damaged"


def _is_damage(error: Exception) -> bool:
    if type(error) is OSError:  # Arrow's has no errno, and a disk's or a network's has one
        return not error.errno
    from_decoder = type(error).__module__.startswith(_DECODERS) or isinstance(error, EOFError)
    return from_decoder and not isinstance(error, MemoryError)


# The format, from a file's name and first bytes


_HEAD_BYTES = 1 << 16
_UNSUPPORTED = {
    rb"PK\x03\x04(?!.*(xl/|\[Content_Types\]))": "a zip archive; unpack it",
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook; save it as xlsx, with no password",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the data with git lfs pull",
    rb".{257}ustar[\0 ]": "a tar archive; unpack it",
}
_ARRAY_START = re.compile(r'\[\s*([\[\]{"]|$)')


def detect_format(file: IO[bytes], name: str, config: InputConfig) -> FileFormat:
    """Decide how to read a file. A declared format is taken at its word. Raises Unreadable."""
    projection = Projection(VerifySpec(input=config))
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    named = projection.input.format or format_by_name(name)
    if not head and (named_as_compressed(name) or (named and FORMATS[named].magic)):
        raise Unreadable("it has no bytes, so writing it must have failed; remove or remake it")
    compression = next((key for key, row in CODECS.items() if re.match(row.magic, head)), None)
    with reporting_damage(FileFormat("json", compression)):
        head = decompressed(file, compression).read(_HEAD_BYTES) if compression else head
        for magic, what in _UNSUPPORTED.items():
            if re.match(magic, head, re.DOTALL):
                raise Unreadable(f"it is {what}")
        by_magic = next((key for key, row in FORMATS.items() if head.startswith(row.magic)), None)
        named = projection.input.format or by_magic or named
        if not (named and FORMATS[named].magic):
            return _describe_text(file, head, named, compression, projection)
    if compression:
        raise Unreadable(f"{named} cannot be read inside {CODECS[compression].title}; unpack it")
    return FileFormat(named)


def _describe_text(
    file: IO[bytes],
    head: bytes,
    named: InputFormat | None,
    compression: Compression | None,
    projection: Projection,
) -> FileFormat:
    config = projection.input
    encoding = detect_encoding(head, config.encoding)
    text = head.decode(encoding, errors="replace").strip("\ufeff \t\r\n")
    name = config.format or _text_format(text, len(head) < _HEAD_BYTES, named, projection)
    lone_returns = "\r" in text and "\n" not in text
    assumed_utf8 = encoding == UTF_8 and not config.encoding
    return FileFormat(name, compression, encoding, lone_returns, assumed_utf8)


def _text_format(
    text: str, is_whole: bool, named: InputFormat | None, projection: Projection
) -> InputFormat:
    """Tell the text formats apart. JSON lines and documents often carry each other's extension."""
    if named and named not in ("json", "jsonl"):
        return named
    first, *rest = [line for line in re.split(r"[\r\n]+", text) if line.strip()] or [""]
    more_records = any(line.lstrip("\ufeff").startswith("{") for line in rest)
    is_array = _ARRAY_START.match(first)
    if named is None and text and not is_array and not text.startswith("{"):
        if has_header([first, *rest], projection):
            return "csv"
        if not more_records:
            cause = "it is not JSON, nor CSV with a history or guess column"
            advice = "set input.format, for example to text, or narrow input.path to leave it out"
            raise Unreadable(f"{cause}; {advice}")
    if projection.input.records or _spans_lines(text, is_whole):
        return "json"
    if is_array:
        return "jsonl" if more_records and first.rstrip().endswith("]") else "json"
    if first.strip() == "{" and rest and rest[0].lstrip().startswith('"'):
        return "json"
    return "jsonl" if named == "jsonl" or more_records else "json"


def _spans_lines(text: str, is_whole: bool) -> bool:
    """Whether the text begins with a JSON value of several lines, valid as far as it goes."""
    text = text if is_whole else text[: text.rfind("\n") + 1]
    try:
        end = json.JSONDecoder(parse_int=len).raw_decode(text)[1]
    except json.JSONDecodeError as error:
        end = error.pos if error.pos == len(text) and not is_whole else 0
    except RecursionError:
        return False
    return text[:end].count("\n") > (0 if is_whole else 2)


# The survey: what each row is, and which fields to read. All of a file's shards must agree.


def survey(
    read: Rows, file_format: FileFormat, projection: Projection
) -> tuple[FileFormat, GameIds | None]:
    """Complete a file's format, and hash its ids if it has turn rows. Raises Unreadable."""
    file_format = choose_fields(read, file_format, projection)
    if file_format.row_kind != "turn":
        return file_format, None
    ids = game_ids(read, file_format, projection)
    return replace(file_format, interleaved=ids.interleaved), ids


def choose_fields(read: Rows, file_format: FileFormat, projection: Projection) -> FileFormat:
    """Add to a file's format what its first rows show. Raises Unreadable."""
    sample = _Sample(read, file_format, projection)
    file_format = replace(file_format, row_kind=sample.row_kind())
    projection.use(file_format)
    if file_format.row_kind == "turn":
        _check_id_and_turn(sample.names, projection)
        file_format = replace(file_format, turn=sample.turn_number())
    return replace(file_format, secrets=sample.secrets())


def check_games(games: int, rows: int, config: InputConfig) -> None:
    """Raise Misunderstood if the ids of turn rows do no more than number the rows."""
    if games == rows > 1 and config.fields.history is None:
        raise Misunderstood(
            "each row was read as a turn, yet no two have the same id; set input.fields.id to the"
            " field that names a game or, if each row is a whole puzzle, input.turn_rows to false"
        )


def _check_id_and_turn(names: Collection[str], projection: Projection) -> None:
    """Raise Misunderstood if turn rows lack a mapped id or number, or Unreadable if any id."""
    present = {*map(str.lower, names), *VARIABLES}
    for field, query in (("id", projection.queries["id"]), ("turn", projection.turn)):
        if query is None or not present.isdisjoint(map(str.lower, query.names)):
            continue
        advice = f"set input.fields.{field} to one of {listing(names)}"
        if setting := projection.setting(field):
            rows = projection.source or "the table"
            raise Misunderstood(f"{setting} finds nothing in the turn rows of {rows}; {advice}")
        cause = "a turn a row needs an id column to tell puzzles apart"
        alone = "if each row is a whole puzzle, set input.turn_rows to false"
        raise Unreadable(f"{cause}; {advice}; or {alone}")


class _Sample:
    """A file's first rows, with all their fields."""

    def __init__(self, read: Rows, file_format: FileFormat, projection: Projection) -> None:
        self._projection, self._batches = projection, list[Batch]()
        tree, projection.tree, left = projection.tree, None, SAMPLED_ROWS
        for batch in islice(read(file_format, SAMPLED_ROWS), 2):
            self._batches.append(batch.part(0, min(left, len(batch))))
            left -= len(batch)
            if left <= 0:
                break
        projection.tree = tree
        self.names = list(dict.fromkeys(name for b in self._batches for name in b.field_names))

    @cached_property
    def rows(self) -> list[Row]:
        return self._loaded(SAMPLED_ROWS)

    def _loaded(self, most: int) -> list[Row]:
        loaded = (batch.load(np.arange(min(len(batch), most))) for batch in self._batches)
        objects = (row for rows in loaded for row in rows if isinstance(row, dict))
        return list(map(self._projection.respelt, objects))

    def _values(self, query: Query) -> list[Any]:
        """Return what a query finds in each row, or None where that is blank or a fault."""
        values: list[Any] = [None] * len(self.rows)
        for at, row in enumerate(self.rows):
            with suppress(Invalid):
                value = query.find(row)
                is_blank = absent(value) or (isinstance(value, str) and not value.strip())
                values[at] = None if is_blank else value
        return values

    def row_kind(self) -> RowKind:
        """Say what each row is, from the setting or else from the rows."""
        projection, folded = self._projection, set(map(str.lower, self.names))
        if self._batches and projection.input.turn_rows:
            return "turn"
        if not projection.reads_history or "history" in folded or "guess" not in folded:
            return "puzzle"
        if any(value is not None for value in self._values(projection.queries["history"])):
            return "puzzle"
        return "turn" if projection.input.turn_rows is None else "one-turn puzzle"

    def secrets(self) -> tuple[str, ...]:
        """Return expressions for the fields that hold the secret, in order of precedence.

        A later one counts only if it fills a gap in those before it, and never contradicts them.
        Failing all, a field that is named as the secret counts while it is still blank.
        """
        names = self._projection.possible_secrets(self.names)
        candidates = [*map(_quoted, names), *self._nested_secrets()]
        if not candidates:
            return ()
        known = self._values(self._projection.queries["secret"])
        chosen = ["secret"] if any(value is not None for value in known) else []
        blank = []
        for expression in candidates:
            values = self._values(Query(expression))
            olds_and_news = [
                pair for pair in zip(known, values, strict=True) if pair[1] is not None
            ]
            fills = any(old is None for old, _ in olds_and_news)
            agrees = all(old in (None, new) for old, new in olds_and_news)
            if not (legal := self._legal_secrets(values)):
                blank.append(expression)
            elif _is_most(legal) and fills and agrees:
                chosen.append(expression)
                known = [
                    new if old is None else old for old, new in zip(known, values, strict=True)
                ]
        return tuple(chosen or list(filter(means_the_secret, blank))[:1])

    def _nested_secrets(self) -> list[str]:
        """Return expressions for the secrets within the fields of whole puzzles."""
        projection = self._projection
        if projection.input.fields.secret or projection.has_turn_rows:
            return []
        members: dict[str, str] = {}
        for row in self._loaded(_ROWS_SEARCHED):
            for field, value in row.items():
                members.update(_members(_quoted(field), value, _SECRET_DEPTH))
        found = []
        for path, name in members.items():
            is_unread = name == "secret" or name not in projection.names
            if is_unread and means_the_secret(name) and not _ANSWER.search(name):
                found.append(f"{path} | [0]" if "[]" in path else path)
        return found

    def _legal_secrets(self, values: list[Any]) -> list[bool]:
        """Say of each value that is given whether it is a legal secret under its record's rules."""
        projection, legal, written = self._projection, [], None
        for value, given in zip(values, self._values(projection.queries["rules"]), strict=True):
            if given is not None or not projection.has_turn_rows:  # which may give their rules once
                written = given
            if value is None:
                continue
            try:
                rules = record_rules(written, projection.rules)
                read_secret(value, rules, projection.input.pad_zeros)
            except Invalid:
                if not _LOST_VALUE.fullmatch(str(value)):
                    legal.append(False)
            else:  # with enough zeros before it, any count or index would be a code
                legal.append(to_int(value) is None or len(str(value)) >= rules.length - 1)
        return legal

    def turn_number(self) -> str | None:
        """Return the field that numbers a game's rows, unless a setting says which does."""
        if self._projection.input.fields.turn:
            return None
        unread = [name for name in self.names if name not in self._projection.queries["id"].names]
        names = [name for word in _TURN_NUMBERS for name in unread if name.lower() == word]
        unread = [name for name in unread if name not in self._projection.names]
        names += [name for name in unread if _OTHER_TURN_NUMBER.fullmatch(name.lower())]
        return next(filter(self._numbers_turns, names), None)

    def _numbers_turns(self, name: str) -> bool:
        """Return whether a field holds whole numbers that order a game's rows."""
        games, game = defaultdict(list), None
        for id, row in zip(self._values(self._projection.queries["id"]), self.rows, strict=True):
            with suppress(Invalid):
                game = read_id(id) or game
            games[game].append(dict.get(row, name))
        longer = [list(map(to_int, values)) for values in games.values() if len(values) > 1]
        if name.lower() not in _TURN_NUMBERS:  # it may count retries, or be left blank
            if any(None in numbers or len(set(numbers)) < len(numbers) for numbers in longer):
                return False
        elif name.lower() != "turn" and longer and all(len({*n} - {None}) < 2 for n in longer):
            return False  # a round that never changes within a game is that of a tournament
        given = (value for values in games.values() for value in values if not absent(value))
        return _is_most([to_int(value) is not None for value in given])


def _members(path: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    """Yield the expression and the name of each member of an object, or of a list's first.

    >>> list(_members("a", {"b": [{"c": 1}]}, 3))
    [('a.b', 'b'), ('a.b[].c', 'c')]
    """
    with suppress(ValueError):
        value = decode_cell(value)
    if isinstance(value, list) and value:
        path, value = f"{path}[]", value[0]
    if isinstance(value, dict) and depth:
        for name, member in value.items():
            inner = f"{path}.{_quoted(name)}"
            yield inner, str(name)
            yield from _members(inner, member, depth - 1)


def _quoted(name: Any) -> str:
    """Return a field's name as an expression."""
    text = str(name)
    return text if text.isascii() and text.isidentifier() else dump_json(text)


def _is_most(flags: list[bool]) -> bool:
    return any(flags) and 2 * sum(flags) >= len(flags)
