"""Apply the `input` settings that map a dataset's records to the fields of `Record`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import (
    chosen,
    decoded,
    is_valid,
    lists,
    per_list,
    repeated,
    strings,
    structs,
    to_arrow,
    value_type,
)
from mmpipe.columnar.distinct import Memo, distinct, is_plain
from mmpipe.config.run import VerifySpec
from mmpipe.engine.batch import Flags, Ints, starts_of
from mmpipe.game.history import Unanswered
from mmpipe.game.record import Context, Record, read_id, read_record
from mmpipe.game.rulebook import record_rules
from mmpipe.game.rules import MAX_TURNS, Rules
from mmpipe.game.transcript import TextTurn, Transcript, may_hide_a_turn
from mmpipe.game.verdicts import ErrorCode, Invalid, TooSlow
from mmpipe.parsing.expressions import too_slow
from mmpipe.parsing.json_text import (
    TooLarge,
    as_text,
    dump_json,
    encodable,
    from_pairs,
    load_cell,
    pairs_of,
)
from mmpipe.parsing.values import absent, listing, shown
from mmpipe.read.batch import Batch, Refused
from mmpipe.read.json_columns import open_cells
from mmpipe.read.projection import Projection
from mmpipe.read.query import Query, find_column, items_of

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_WORTH_OPENING = 0.5  # if fewer cells are JSON, the interpreter decodes each distinct one
_PATTERN_ADVICE = "to find turns in text, set input.pattern"
_NUMPY_PRINT = re.compile(r"\}\s+\{|\b(array|list)\(\[")
_NUMPY_ADVICE = "it looks like a printed NumPy array, so save the table as Parquet or JSON lines"
#: After this many records in a row go to the model, so do the rest, and are not read twice.
_MOST_IN_VAIN = 50

T = TypeVar("T")


@dataclass(frozen=True)
class MappedColumns:
    """What the mapping finds in a table."""

    fields: dict[str, pa.Array]  # those of `Record` but the id; with a pattern, `searched` too
    texts: list[pa.Array]  # each of `Mapper.text_fields`
    ok: Flags  # the rows for which the columns hold what the model would find
    pattern: TurnPattern | None


class Mapper:
    """Maps the records of one file, one at a time or as a table, and notes what it finds."""

    def __init__(self, spec: VerifySpec, source: str | None = None) -> None:
        self.input = settings = spec.input
        self.source = source
        self.context = Context(
            spec.rules,
            settings.pad_zeros,
            settings.drop_winning_turn,
            settings.score_from_secret,
            settings.bad_turns == "skip",
        )
        self.projection = projection = Projection(spec, source)
        self.text_fields = text_fields(projection)
        self._fields = [name for name in projection.queries if name != "id"]
        seconds = projection.interpreter.pattern_seconds
        pattern = settings.pattern
        self._pattern = turn_pattern(pattern, settings.ignore, seconds) if pattern else None
        if settings.ignore is not None:
            projection.notes.leave_out(f"lines that match input.ignore ({shown(settings.ignore)})")
        self._constants = folder_fields(source)
        self._named = {name: text for name in self._fields if (text := projection.setting(name))}
        keys = _keys_built_by(projection.queries["rules"])
        self._rule_keys = {f"input.fields.rules ({shown(key)})": key for key in keys}
        roots = projection.tree if isinstance(projection.tree, dict) else {}
        self._paths = {
            name: tree for name, tree in roots.items() if isinstance(tree, dict) and tree
        }
        #: For each setting that looks for a field or a rule, whether a record has had it.
        self.found: dict[str, bool] = {}

    def begin(self, batch: Batch) -> None:
        """Get ready for the records of this batch."""
        variables = {"_source": self.source, "_document": batch.document}
        self.projection.interpreter.variables = variables

    def understand(self, batch: Batch) -> list[Record | Invalid]:
        """Return each record of a batch as the model reads it, or its fault."""
        self.begin(batch)
        return [self.read(raw)[0] for raw in batch.load(np.arange(len(batch)))]

    def read(self, raw: Any) -> tuple[Record | Invalid, list[str | None]]:
        """Return a decoded record as a `Record` or its fault, and those `text_fields` it has."""
        fault = _fault_of(raw)
        given = self.projection.respelt(raw) if isinstance(raw, dict) else {}
        fields = self._with_folder_fields(given)
        texts: list[str | None] = [None] * len(self.text_fields)
        for at, field in enumerate(self.text_fields):
            try:
                texts[at] = field.find(fields)
            except Invalid as error:
                fault = fault or error
        if fault is None:
            self._note_texts(text is not None for text in texts)
            try:
                return self._record(fields), texts
            except Invalid as error:
                fault = error
        # A traceback would keep each frame's variables alive, the whole record among them.
        fault.__traceback__ = fault.__context__ = fault.__cause__ = None
        return fault, texts

    def _with_folder_fields(self, raw: dict[str, Any]) -> dict[str, Any]:
        if not self._constants:
            return raw
        given = {key for key, value in pairs_of(raw) if value is not None}
        missing = {key: value for key, value in self._constants.items() if key not in given}
        own = [(key, value) for key, value in pairs_of(raw) if key not in missing]
        return from_pairs([*own, *missing.items()])

    def _record(self, raw: dict[str, Any]) -> Record:
        fields = {field: query.find(raw) for field, query in self.projection.queries.items()}
        for name, setting in self._named.items():
            self._note(setting, not absent(fields[name]))
        self._note_rules([fields["rules"]])
        fields["history"] = self._history(fields["history"], fields["rules"], raw)
        record = read_record(fields, context=self.context)
        if record.history.unanswered:
            self.projection.notes.leave_out("last guesses that got no reply, which are no turns")
        return record

    def _history(self, written: Any, rules: Any, raw: Mapping[str, Any]) -> Any:
        """Return a history, decoded or searched for turns if it is text. Raises Invalid."""
        if absent(written):
            present = listing(key for key, value in raw.items() if not absent(value))
            mapped = self.input.fields.history
            cause = f"input.fields.history ({mapped}) finds nothing" if mapped else "no history"
            advice = "; set input.fields.history, or input.records for a document or another sheet"
            hint = "" if mapped else advice
            raise Invalid(ErrorCode.MISSING_FIELD, f"{cause}: the record has {present}{hint}")
        if self._pattern is not None:
            texts = written if isinstance(written, list | tuple) else [written]
            if texts and all(isinstance(text, str) for text in texts):
                return self._find_turns(self._pattern, texts, rules)
        if not isinstance(written, str):
            return written
        if self.input.empty_ok and not written.strip():
            return []
        try:
            return load_cell(written) if written.lstrip()[:1] in ("[", "{", "(") else written
        except TooLarge as error:
            raise Invalid(ErrorCode.TOO_LARGE, f"history: {error}") from None
        except ValueError as error:
            advice = _NUMPY_ADVICE if _NUMPY_PRINT.search(written) else _PATTERN_ADVICE
            raise Invalid(ErrorCode.BAD_HISTORY, f"history: {error}; {advice}") from None

    def _find_turns(self, pattern: TurnPattern, texts: Sequence[str], rules: Any) -> list[TextTurn]:
        game = record_rules(None if absent(rules) else rules, self.context.rules)
        try:
            turns = pattern.turns(texts, game.shared)
        except TimeoutError:
            setting = "input.pattern or input.ignore" if self.input.ignore else "input.pattern"
            raise TooSlow(ErrorCode.BAD_HISTORY, f"{setting} {too_slow(pattern.seconds)}") from None
        if not self.input.empty_ok and all(isinstance(turn, Unanswered) for turn in turns):
            cause = f"input.pattern finds no turn in {shown(texts[0])}"
            raise Invalid(ErrorCode.BAD_HISTORY, f"{cause}; if that is right, set input.empty_ok")
        return turns

    def columns(self, table: pa.Table) -> MappedColumns:
        """Map a whole table. Raises NotColumnar, or TimeoutError if a pattern backtracks."""
        records, ok = self._records(table)
        fields, texts = {}, []
        for name in self._fields:
            fields[name], found = find_column(self.projection.queries[name], records)
            ok &= found
        for field in self.text_fields:
            column, found = field.find_column(records)
            texts.append(column)
            ok &= found
        for name, setting in self._named.items():
            self._note(setting, fields[name].null_count < len(records))
        self._note_texts(column.null_count < len(column) for column in texts)
        if not all(map(self.found.get, self._rule_keys)):
            self._note_rules(distinct(fields["rules"])[0])
        if self._pattern is not None and _may_be_text(fields["history"].type):
            found_turns = self._pattern.find_column(fields["history"], self.input.empty_ok)
            fields["history"], fields["searched"] = found_turns
        return MappedColumns(fields, texts, ok, self._pattern)

    def _records(self, table: pa.Table) -> tuple[pa.StructArray, Flags]:
        """Return a table's rows with the folders' fields, and flag the rows that are complete."""
        given = {}
        for name, chunks in zip(table.column_names, table.columns, strict=True):
            given[name] = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        ok = self.projection.respelt_columns(given, table.num_rows)
        for name, wanted in self._paths.items():
            if name in given and given[name].type == pa.string():
                opened = open_cells(given[name], wanted)
                if opened.ok.mean() > _WORTH_OPENING:
                    given[name], ok = opened.values, ok & opened.ok
        for name, value in self._constants.items():
            if name in given and given[name].null_count < table.num_rows:
                ok &= is_valid(given[name])
            else:
                given[name] = repeated(value, table.num_rows)
        return structs(given), ok

    def _note(self, setting: str, found: bool) -> None:
        self.found[setting] = found or self.found.get(setting, False)

    def _note_texts(self, found: Iterable[bool]) -> None:
        for field, is_found in zip(self.text_fields, found, strict=True):
            if field.setting is not None:
                self._note(field.setting, is_found)

    def _note_rules(self, written: Iterable[Any]) -> None:
        for setting, key in self._rule_keys.items():
            self._note(setting, any(each is not None and not absent(each[key]) for each in written))


def _keys_built_by(query: Query) -> list[str]:
    """Return the keys of the object that an expression such as `config.{length: pegs}` builds."""
    node = query.tree
    while node["type"] in ("subexpression", "pipe"):
        node = node["children"][-1]
    is_object = node["type"] == "multi_select_dict"
    return [pair["value"] for pair in node["children"]] if is_object else []


def _fault_of(raw: Any) -> Invalid | None:
    """Return the fault that a reader found in a record, or that it is no object."""
    if isinstance(raw, Invalid):
        return raw
    if isinstance(raw, dict):
        return raw.fault if isinstance(raw, Refused) else None
    hint = "; if the file is one JSON array, set input.format" if isinstance(raw, list) else ""
    return Invalid(ErrorCode.MALFORMED, f"a record is an object, not {shown(raw)}{hint}")


def _may_be_text(kind: pa.DataType) -> bool:
    """Whether a column of histories may hold texts or lists of texts, rather than turns."""
    return not (kind.value_type if pa.types.is_list(kind) else kind).num_fields


@dataclass(frozen=True)
class TextField:
    """A field that reaches the results as text, such as the id."""

    setting: str | None  # what asked for it, if finding nothing deserves a warning
    queries: list[Query]  # the first that finds a value counts
    convert: Callable[[Any], str | None] = as_text
    forgiving: bool = False  # a value that cannot be read is absent, and no fault of the record

    def find(self, record: Any) -> str | None:
        """Return the field of one record. Raises Invalid."""
        try:
            for query in self.queries:
                if (text := self.convert(query.find(record))) is not None:
                    return text
        except Invalid as fault:
            if isinstance(fault, TooSlow) or not self.forgiving:
                raise
        return None

    def find_column(self, records: pa.StructArray) -> tuple[pa.Array, Flags]:
        """Return the field of each record, and flag the records for which that is right."""
        columns, ok = [], np.ones(len(records), bool)
        for query in self.queries:
            column, found = find_column(query, records)
            column, converted = self._converted(column)
            columns.append(column)
            ok &= found & converted
        return columns[0] if len(columns) == 1 else pc.coalesce(*columns), ok

    def _converted(self, column: pa.Array) -> tuple[pa.Array, Flags | bool]:
        kind = value_type(column)
        if kind == pa.null():
            return pa.nulls(len(column), pa.string()), True
        if kind == pa.string() and self.convert is not json_value:
            (column := decoded(column)).validate(full=True)  # its UTF-8
            return column, True
        if pa.types.is_integer(kind):
            return decoded(column).cast(pa.string()), True
        texts, choices, ok = read_distinct(column, self.convert)
        return strings(texts).take(to_arrow(choices)), ok


def read_distinct(column: pa.Array, read: Callable[[Any], T]) -> tuple[list[T | None], Ints, Flags]:
    """Return what `read` makes of each distinct value, and each row's index into that.

    Also flag the rows for which it does not raise Invalid.
    """
    values, choices = distinct(column)
    found: list[T | None] = [None] * len(values)
    ok = np.zeros(len(values), bool)
    for at, value in enumerate(values):
        with suppress(Invalid):
            found[at], ok[at] = read(value), True
    return found, choices, ok.take(choices)


def json_value(value: Any) -> str | None:
    """Return a value as JSON text. Text that holds a list, as a CSV cell does, is that list."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError):
            value = load_cell(value)
    return None if absent(value) else encodable(dump_json(value))


def text_fields(projection: Projection) -> list[TextField]:
    """Return the id, then each of `projection.kept`, then each of `projection.graded`."""
    fields = [TextField(projection.setting("id"), [projection.queries["id"]], read_id)]
    for name, queries in projection.kept.items():
        # The summary has its own warning for a group that is never found.
        setting = None if name in projection.group_by else f"output.keep ({shown(name)})"
        fields.append(TextField(setting, queries))
    for name, query in projection.graded.items():
        convert = as_text if name == "split" else json_value
        fields.append(TextField(projection.setting(name), [query], convert, name == "answer"))
    return fields


def folder_fields(source: str | None) -> dict[str, str]:
    """Return the fields that Hive-style `key=value` folders in a path stand for.

    >>> folder_fields("level=very%20hard/part-0.parquet")
    {'level': 'very hard'}
    """
    folders = (folder.partition("=") for folder in (source or "").split("/")[:-1])
    return {key: unquote(value) for key, is_, value in folders if is_ and value != _HIVE_NULL}


class TurnPattern(Transcript):
    """Finds the matches as `Transcript` does, a column at a time."""

    def __init__(self, pattern: str, ignore: str | None, seconds: float) -> None:
        super().__init__(pattern, ignore, seconds)
        self._in_texts = Memo(self._search)

    def find_column(self, column: pa.Array, empty_ok: bool) -> tuple[pa.Array, pa.Array]:
        """Return the matched turns in each text or list of texts, and what `hides_no_turn` needs.

        The turns are null where the model must judge. Each distinct text is searched once.
        Raises TimeoutError.
        """
        is_list = pa.types.is_list(column.type)
        texts, starts = items_of(column) if is_list else (column, np.arange(len(column) + 1))
        if value_type(texts) != pa.string():
            values, choices = distinct(texts)
            plain = [value if type(value) is str and is_plain(value) else None for value in values]
            texts = chosen(strings(plain), choices)
        texts = decoded(texts)
        found, passed_over = self._in_texts(texts).flatten()
        turns, turn_starts = items_of(found)
        ok = is_valid(column) & (per_list(~is_valid(texts), starts) == 0)
        turn_starts = turn_starts[starts]
        ok &= (np.diff(turn_starts) > 0) | empty_ok
        searched = structs({"text": texts, "passed_over": passed_over})
        return lists(turns, turn_starts, ok), lists(searched, starts)

    def _search(self, texts: pa.Array) -> pa.Array:
        """Return the list of turns in each text, and the text with NUL for each match."""
        found: list[Sequence[Sequence[str | None]]] = []
        step, passed_over = self.pattern.groups + 1, []
        numbers = [self.pattern.groupindex[name] for name in self.names]
        for text in texts.to_pylist():
            heeded = self.heeded(text or "")
            pieces = self.pattern.split(heeded, MAX_TURNS + 1, timeout=self.seconds)
            turns = list(zip(*[pieces[number::step] for number in numbers], strict=True))
            found.append(list(map(self.completed, turns)) if None in pieces else turns)
            passed_over.append("\0".join(pieces[::step]))
        cells, width = list(chain.from_iterable(chain.from_iterable(found))), len(self.names)
        fields = {name: strings(cells[at::width]) for at, name in enumerate(self.names)}
        starts = starts_of(np.fromiter(map(len, found), np.int64))
        return structs({"turns": lists(structs(fields), starts), "rest": strings(passed_over)})

    def hides_no_turn(self, searched: pa.Array, rules: Rules) -> Flags:
        """Flag the records whose matches are all their turns. The model judges the others.

        Most texts pass over nothing like a code. Each of the rest is checked.
        """
        items, starts = items_of(searched)
        texts, passed_over = items.flatten()
        values, choices = distinct(passed_over)
        doubtful = np.array([may_hide_a_turn(text, rules) for text in values], bool)
        plain: Flags = per_list(doubtful[choices], starts) == 0
        if plain.all():
            return plain
        written, bounds = texts.to_pylist(), starts.tolist()
        in_vain = 0
        for row in np.flatnonzero(~plain).tolist():
            record = [text or "" for text in written[bounds[row] : bounds[row + 1]]]
            plain[row] = self.is_plain(record, rules)
            in_vain = 0 if plain[row] else in_vain + 1
            if in_vain == _MOST_IN_VAIN:
                break
        return plain


#: One instance serves every file, as it remembers what it found.
turn_pattern = lru_cache(maxsize=2)(TurnPattern)
