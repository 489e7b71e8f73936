"""The expressions of a config, and the fields that they read, so that readers can skip others."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from mmpipe.columnar.arrays import is_valid
from mmpipe.config.run import VerifySpec
from mmpipe.engine.batch import Flags
from mmpipe.game.record import FIELDS
from mmpipe.parsing.expressions import Interpreter, pattern_seconds
from mmpipe.parsing.json_text import dump_json, from_pairs, pairs_of
from mmpipe.parsing.values import absent, shown
from mmpipe.read.query import TURNS, Query, Tree, merged, wanted
from mmpipe.read.registry import FileFormat

_MOST_NOTES = 100  # of each kind


class Notes(BaseModel):
    """Phrases about one file, each once and without the file's name.

    >>> notes = Notes()
    >>> for _ in range(2):
    ...     notes.leave_out("the hidden sheet 'Old'")
    >>> notes.left_out
    ["the hidden sheet 'Old'"]
    """

    left_out: list[str] = []
    inferred: list[str] = []

    def leave_out(self, what: str) -> None:
        """Note a part of the file that is not read."""
        _add(self.left_out, what)

    def infer(self, what: str) -> None:
        """Note a choice that no setting made."""
        _add(self.inferred, what)


def _add(phrases: list[str], phrase: str) -> None:
    if phrase not in phrases and len(phrases) <= _MOST_NOTES:
        phrases.append(phrase if len(phrases) < _MOST_NOTES else "more, which is not listed")


#: Fields that are read only when `input.fields` names them, and are handed on as text.
GRADED_FIELDS = ("split", "answer", "options", "key")

_NONE = "none"  # as a setting, for a field that would otherwise be inferred
_SECRETS = "secret|hidden|target|solution|answer|goal|gold|golden|mystery|groundtruth|truth"
_CODES = "code|codeword|passcode|password|word|number|num|digits|combination|combo|sequence|pattern"
_RIGHT = "correct|right|true|actual|real|winning|expected|reference|master"
_KINDS = "colou?rs?|pegs|string|str|text|value|key|label"
#: Matches a name in lower case, less all but its letters.
_MEANS_THE_SECRET = re.compile(
    f"(the|game|puzzle)?(({_SECRETS}){{1,2}}({_CODES}|{_KINDS}){{0,2}}"
    f"|({_RIGHT})({_SECRETS}|{_CODES}){{1,2}})"
)
_MAY_MEAN_IT = ("code", "codeword", "passcode", "word", "combination")


def means_the_secret(name: str) -> bool:
    """Return whether a field's name plainly says that it holds the secret."""
    return bool(_MEANS_THE_SECRET.fullmatch(_letters(name)))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


class Projection:
    """How the records of one file are read."""

    def __init__(self, spec: VerifySpec, source: str | None = None) -> None:
        self.source = source
        self.input, self.rules = spec.input, spec.rules
        self.notes = Notes()
        self.needs_header = True  # a sheet is read only if it has a history or guess column
        self.interpreter = Interpreter(pattern_seconds(spec.verify.budget_seconds))
        self.interpreter.variables = {"_source": source}
        named = {name: expression for name, expression in spec.input.fields if expression}
        if named.get("secret") == _NONE:
            named["secret"] = "`null`"
        if named.get("turn") == _NONE:
            del named["turn"]
        record_fields = [*FIELDS, *named.keys() & {"expected_count"}]
        #: The query for each field of `Record`.
        self.queries = {name: self._query(named.get(name, name)) for name in record_fields}
        self.graded = {name: self._query(named[name]) for name in GRADED_FIELDS if name in named}
        #: For each name in `keep` and `group_by`, the queries to try until one finds a value.
        self.kept = {name: self._candidates(name) for name in (*spec.keep, *spec.group_by)}
        self.group_by = spec.group_by
        if "source" in spec.group_by:
            self.kept["source"].append(self._query("_source"))
        history = self.queries["history"]
        queries = [*self.queries.values(), *self.graded.values()]
        queries += [query for candidates in self.kept.values() for query in candidates]
        #: The wanted fields of a record.
        self.tree: Tree = merged(
            *(wanted(query.tree, TURNS if query is history else None) for query in queries)
        )
        #: The query for the number that orders turn rows.
        self.turn = self._query(named["turn"]) if "turn" in named else None
        queries += [self.turn] if self.turn else []
        #: Every field that any setting names, at any depth.
        self.names: set[str] = set().union(*(query.names for query in queries))
        self.reads_history = "history" in history.names
        self.uses_document = "_document" in self.names
        self.has_turn_rows = self._has_own_secret = False
        mapped = [self._query(expression) for expression in named.values()]
        self._mapped = set(_outermost(mapped))
        self._mapped_anywhere = {name for query in mapped for name in query.names}
        self._unmapped = [name for name in FIELDS if name not in named]
        self._spellings = {name.lower(): name for name in (*_outermost(queries), *self._unmapped)}

    def use(self, file_format: FileFormat) -> None:
        """Read the fields that a survey of the file chose."""
        self.has_turn_rows = file_format.row_kind != "puzzle"
        self._has_own_secret = "secret" in file_format.secrets
        if others := [each for each in file_format.secrets if each != "secret"]:
            for query in map(self._query, others):
                self.notes.infer(
                    f"the secret is the field {shown(str(query))} (input.fields.secret)"
                )
            self.queries["secret"] = secret = self._query(f"not_null(secret, {', '.join(others)})")
            self.tree = merged(self.tree, wanted(secret.tree))
            self._spellings = {
                name.lower(): name for name in _outermost([secret])
            } | self._spellings
        if turn := file_format.turn:
            self.notes.infer(f"turns are in the order of {shown(turn)} (input.fields.turn)")
            self.turn = self._query(dump_json(turn))
            self._spellings.setdefault(turn.lower(), turn)

    def setting(self, field: str) -> str | None:
        """Name the setting that maps a field, with its expression. None if it is not mapped."""
        expression = getattr(self.input.fields, field)
        is_mapped = expression and (field, expression) != ("secret", _NONE)
        return f"input.fields.{field} ({shown(expression)})" if is_mapped else None

    def possible_secrets(self, names: Iterable[str]) -> list[str]:
        """Return the fields whose names mean the secret and that no setting reads, best first."""
        if self.input.fields.secret:
            return []
        mapped = self._mapped_anywhere if self.has_turn_rows else self._mapped
        read = {name.lower() for name in (*mapped, *self.queries["secret"].names)}
        unread = [name for name in names if name.lower() not in read]
        misspelt = get_close_matches("secret", map(_letters, unread), cutoff=0.82)
        plain = list(filter(means_the_secret, unread))
        vague = [name for name in unread if _letters(name) in (*_MAY_MEAN_IT, *misspelt)]
        return list(dict.fromkeys([*plain, *vague]))

    def note_unread(self, names: Collection[str]) -> None:
        """Note the fields that may hold a secret which is not checked, or a split."""
        for name in () if self._has_own_secret else self.possible_secrets(names):
            advice = "if it holds the secret, set input.fields.secret"
            self.notes.leave_out(f"the field {shown(name)}; {advice}")
        if "split" in map(str.lower, names) and "split" not in {*self.graded, *self.kept}:
            self.notes.leave_out("the field 'split'; to seek leaks by it, set input.fields.split")

    def _other_spellings(self, names: Iterable[Any]) -> list[tuple[str, str]]:
        """Pair each field that is read under another spelling with that spelling."""
        unmapped = (name for name in names if isinstance(name, str) and name not in self._mapped)
        pairs = ((name, self._spellings.get(name.lower(), name)) for name in unmapped)
        return [(name, own) for name, own in pairs if name != own]

    def respelt(self, record: dict[str, Any]) -> dict[str, Any]:
        """Return a record that also has each field under the name by which it is read.

        The spelling that a setting gives comes first. Those of any other field must agree.
        """
        for name, own in self._other_spellings(record):
            values = [value for key, value in pairs_of(record) if key == name and not absent(value)]
            is_missing = absent(dict.get(record, own))
            if values and (is_missing or own in self._unmapped):
                kept = [pair for pair in pairs_of(record) if pair[0] != own or not is_missing]
                record = from_pairs([*kept, *((own, value) for value in values)])
        return record

    def respelt_columns(self, columns: dict[str, pa.Array], rows: int) -> Flags:
        """Add columns as `respelt` adds fields, and flag the rows for which they are the same."""
        ok = np.ones(rows, bool)
        for name, own in self._other_spellings(columns):
            if own not in columns or columns[own].null_count == rows:
                columns[own] = columns[name]
            elif not columns[own].equals(columns[name]):
                ok &= ~is_valid(columns[name])
        return ok

    def _query(self, expression: str) -> Query:
        return Query(expression, self.interpreter)

    def _candidates(self, name: str) -> list[Query]:
        """Return the queries for a kept name: as a literal field, then as an expression."""
        queries = [self._query(dump_json(name))]
        if not name.isidentifier():
            with suppress(ValueError):
                queries.append(self._query(name))
        return queries


def _outermost(queries: Iterable[Query]) -> list[str]:
    """Return the fields of a record itself that these queries read."""
    trees = (wanted(query.tree) for query in queries)
    return [name for tree in trees if isinstance(tree, dict) for name in tree]
