"""Apply the `input` settings that map a dataset's records to the fields of `Record`."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import decoded, lists, repeated, strings, structs
from mmpipe.config.spec import VerifySpec
from mmpipe.engine.batch import starts_of
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.game.record import Context, Record, read_record
from mmpipe.game.rules import MAX_TURNS
from mmpipe.parsing.json_text import TooLarge, as_text, from_pairs, load_cell, pairs_of
from mmpipe.parsing.values import absent, listing, shown
from mmpipe.read.batch import Refused
from mmpipe.read.projection import Projection
from mmpipe.read.query import NotColumnar

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def folder_fields(source: str | None) -> dict[str, str]:
    """Return the fields that Hive-style `key=value` folders in a path stand for.

    >>> folder_fields("level=very%20hard/part-0.parquet")
    {'level': 'very hard'}
    """
    folders = (folder.partition("=") for folder in (source or "").split("/")[:-1])
    return {key: unquote(value) for key, is_, value in folders if is_ and value != _HIVE_NULL}


def _turns_in(texts: pa.Array, pattern: re.Pattern[str]) -> pa.Array:
    """Return each text's matches as turns, or null for the model to judge if it has none."""
    if texts.type != pa.string():
        raise NotColumnar
    turns: list[tuple[str | None, ...]] = []
    lengths = np.zeros(len(texts), np.int64)
    for row, text in enumerate(texts.to_pylist()):
        if not absent(text):
            found = [match.groups() for match in islice(pattern.finditer(text), MAX_TURNS + 1)]
            lengths[row] = len(found)
            turns += found
    groups = pattern.groupindex.items()
    fields = {name: strings([turn[number - 1] for turn in turns]) for name, number in groups}
    return lists(structs(fields), starts_of(lengths), lengths > 0)


class Mapper:
    """Maps the records of one file, one at a time or as a table."""

    def __init__(self, spec: VerifySpec, source: str | None = None) -> None:
        self.input = settings = spec.input
        self.context = Context(spec.rules, settings.pad_zeros, settings.drop_winning_turn)
        self.projection = Projection(spec)
        self.queries, self._carried = self.projection.queries, self.projection.carried
        self.carried_names = list(self._carried)
        self._pattern = re.compile(settings.pattern) if settings.pattern else None
        self._constants = folder_fields(source)

    def complete(self, raw: Any) -> dict[str, Any]:
        """Add the folders' fields to a decoded record. Raises Invalid if it is not an object."""
        if isinstance(raw, Invalid):
            raise raw
        if not isinstance(raw, dict):
            hint = (
                "; if the file is one JSON array, set input.format" if isinstance(raw, list) else ""
            )
            raise Invalid(ErrorCode.MALFORMED, f"a record is an object, not {shown(raw)}{hint}")
        missing = [pair for pair in self._constants.items() if pair[0] not in raw]
        if missing and not isinstance(raw, Refused):
            return from_pairs([*pairs_of(raw), *missing])
        return raw

    def record(self, raw: dict[str, Any]) -> Record:
        """Map and validate one record. Raises Invalid."""
        if isinstance(raw, Refused):
            raise raw.fault
        fields = {field: query.find(raw) for field, query in self.queries.items()}
        fields["history"] = self._history(fields["history"], raw)
        return read_record(fields, context=self.context)

    def carried(self, raw: dict[str, Any]) -> list[str | None]:
        """Return the fields of `keep` and `group_by`, as text. Raises Invalid."""
        fields = self._carried.items()
        return [as_text(queries[0 if name in raw else -1].find(raw)) for name, queries in fields]

    def _history(self, written: Any, raw: Mapping[str, Any]) -> Any:
        if absent(written):
            present = listing(key for key, value in raw.items() if not absent(value))
            mapped = self.input.fields.history
            cause = f"input.fields.history ({mapped}) finds nothing" if mapped else "no history"
            hint = "" if mapped else "; set input.fields.history, or input.records for a document"
            raise Invalid(ErrorCode.MISSING_FIELD, f"{cause}: the record has {present}{hint}")
        if self._pattern is not None:
            texts = written if isinstance(written, list | tuple) else [written]
            if texts and all(isinstance(text, str) for text in texts):
                return self._find_turns(self._pattern, texts)
        if not isinstance(written, str):
            return written
        if self.input.empty_ok and not written.strip():
            return []
        try:
            return load_cell(written) if written.lstrip()[:1] in ("[", "{", "(") else written
        except TooLarge as error:
            raise Invalid(ErrorCode.TOO_LARGE, f"history: {error}") from None
        except ValueError as error:
            cause = f"history: {error}; to find turns in text, set input.pattern"
            raise Invalid(ErrorCode.BAD_HISTORY, cause) from None

    def _find_turns(self, pattern: re.Pattern[str], texts: Any) -> list[dict[str, Any]]:
        matches = (match for text in texts for match in pattern.finditer(text))
        turns = [match.groupdict() for match in islice(matches, MAX_TURNS + 1)]
        if not turns and not self.input.empty_ok:
            cause = f"input.pattern finds no turn in {shown(texts[0])}"
            raise Invalid(ErrorCode.BAD_HISTORY, f"{cause}; if that is right, set input.empty_ok")
        return turns

    def columns(self, table: pa.Table) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
        """Return a table's record fields and its kept fields. Raises NotColumnar."""
        given = {key: repeated(value, table.num_rows) for key, value in self._constants.items()}
        for name, chunks in zip(table.column_names, table.columns, strict=True):
            given[name] = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        records = structs(given)
        fields = {field: query.column(records) for field, query in self.queries.items()}
        if self._pattern is not None:
            fields["history"] = _turns_in(decoded(fields["history"]), self._pattern)
        return fields, {
            name: queries[0 if name in given else -1].column(records)
            for name, queries in self._carried.items()
        }
