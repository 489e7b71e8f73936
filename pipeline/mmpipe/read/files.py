"""Read a file or a caller's table as batches of raw records, after deciding how."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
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
from mmpipe.parsing.expressions import VARIABLES
from mmpipe.parsing.json_text import from_pairs
from mmpipe.parsing.text import UTF_8, detect_encoding
from mmpipe.parsing.values import absent, listing, plain, printable, to_int
from mmpipe.read.batch import OBJECT_ROWS, WHOLE_FILE, Batch, ObjectDecoder, Span, Unreadable, sized
from mmpipe.read.formats.arrow import table_batches
from mmpipe.read.formats.csv import has_header
from mmpipe.read.projection import Projection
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


def read_batches(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[Batch]:
    """Yield the records of a file or a span of it, at most `rows` a batch. Raises Unreadable."""
    if file_format.row_kind is None:
        file_format, _ = survey(reader(file, projection), file_format, projection)
    before = span.records_before if span else 0
    for batch in as_puzzles(reader(file, projection, span), file_format, projection, rows):
        if FORMATS[file_format.name].is_sheet:
            batch.rows = np.arange(before, before := before + len(batch)) + 1
        yield batch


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
            return _text_storage(file, head, named, compression, projection)
    if compression:
        raise Unreadable(f"{named} cannot be read inside {CODECS[compression].title}; unpack it")
    return FileFormat(named)


def _text_storage(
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


SAMPLED_ROWS = 500

_TURN_NUMBERS = ("turn", "round", "step")

Row = dict[str, Any]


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
    sample = _sample(read, file_format)
    names = list(dict.fromkeys(name for batch in sample for name in batch.field_names))
    kind = _row_kind(sample, names, projection)
    file_format = replace(file_format, row_kind=kind)
    projection.use(file_format)
    secrets = projection.possible_secrets(names)
    turns = _possible_turns(names, projection) if kind == "turn" else []
    if secrets or turns:
        projection.use(file_format, also=[*secrets, *turns])
        if file_format.name == "parquet":  # which gave only the columns that were wanted then
            sample = _sample(read, file_format)
        rows = _loaded(sample, projection)
        has_own = not all(absent(dict.get(row, "secret")) for row in rows)
        found = (name for name in secrets if _holds_codes(name, rows, projection))
        secret = "secret" if secrets and has_own else next(found, None)
        turn = next((name for name in turns if _numbers_turns(name, rows, projection)), None)
        file_format = replace(file_format, secret=secret, turn=turn)
    if kind == "turn":
        _check_for_ids(names, projection)
    return file_format


def check_games(games: int, rows: int, config: InputConfig) -> None:
    """Raise Misunderstood if the ids of turn rows do no more than number the rows."""
    if games == rows > 1 and config.fields.history is None:
        raise Misunderstood(
            "each row was read as a turn, yet no two have the same id; set input.fields.id to the"
            " field that names a game or, if each row is a whole puzzle, input.turn_rows to false"
        )


def _sample(read: Rows, file_format: FileFormat) -> list[Batch]:
    sample, left = [], SAMPLED_ROWS
    for batch in read(file_format, SAMPLED_ROWS):
        sample.append(batch.part(0, left) if len(batch) > left else batch)
        if (left := left - len(batch)) <= 0 or len(sample) > 1:
            break
    return sample


def _loaded(sample: Iterable[Batch], projection: Projection) -> list[Row]:
    rows = (row for batch in sample for row in batch.load(np.arange(len(batch))))
    return [projection.respelt(row) for row in rows if isinstance(row, dict)]


def _find(query: Query, row: Row) -> Any:
    with suppress(Invalid):
        return query.find(row)
    return None


def _row_kind(sample: list[Batch], names: Collection[str], projection: Projection) -> RowKind:
    """Say what each row is, from the setting or else from the first rows."""
    if sample and projection.input.turn_rows:
        return "turn"
    folded = set(map(str.lower, names))
    if not projection.reads_history or "history" in folded or "guess" not in folded:
        return "puzzle"
    history = projection.queries["history"]
    if any(_find(history, row) is not None for row in _loaded(sample, projection)):
        return "puzzle"
    return "turn" if projection.input.turn_rows is None else "one-turn puzzle"


def _check_for_ids(names: Collection[str], projection: Projection) -> None:
    wanted = set(map(str.lower, projection.queries["id"].names))
    if wanted.isdisjoint([*map(str.lower, names), *VARIABLES]):
        cause = "a turn a row needs an id column to tell puzzles apart"
        advice = f"set input.fields.id to one of {listing(names)}"
        alone = "if each row is a whole puzzle, set input.turn_rows to false"
        raise Unreadable(f"{cause}; {advice}; or {alone}")


def _is_most(flags: list[bool]) -> bool:
    return any(flags) and 2 * sum(flags) >= len(flags)


def _holds_codes(name: str, rows: list[Row], projection: Projection) -> bool:
    """Return whether a field's values are mostly legal secrets under their records' rules."""
    legal, written = [], None
    for row in rows:
        given = _find(projection.queries["rules"], row)
        if not absent(given) or not projection.has_turn_rows:  # which may give their rules once
            written = None if absent(given) else given
        if absent(value := dict.get(row, name)) or (isinstance(value, str) and not value.strip()):
            continue
        try:
            rules = record_rules(written, projection.rules)
            read_secret(value, rules, projection.input.pad_zeros)
        except Invalid:
            legal.append(False)
        else:  # with enough zeros before it, any count or index would be a code
            legal.append(to_int(value) is None or len(str(value)) >= rules.length - 1)
    return _is_most(legal)


def _possible_turns(names: Collection[str], projection: Projection) -> list[str]:
    if projection.input.fields.turn:
        return []
    unread = [name for name in names if name not in projection.queries["id"].names]
    return [name for word in _TURN_NUMBERS for name in unread if name.lower() == word]


def _numbers_turns(name: str, rows: list[Row], projection: Projection) -> bool:
    """Return whether a field holds whole numbers that order a game's rows.

    A round or a step that never changes within a game is the game's, as in a tournament.
    """
    games, game = defaultdict(list), None
    for row in rows:
        with suppress(Invalid):
            game = read_id(_find(projection.queries["id"], row)) or game
        games[game].append(dict.get(row, name))
    values = [value for each in games.values() for value in each if not absent(value)]
    longer = [set(map(to_int, each)) - {None} for each in games.values() if len(each) > 1]
    is_label = name.lower() != "turn" and longer and max(map(len, longer)) < 2
    return not is_label and _is_most([to_int(value) is not None for value in values])
