"""The expressions of a config, and the fields that they read, so that readers can skip others."""

from contextlib import suppress

from mmpipe.config.spec import VerifySpec
from mmpipe.game.record import FIELDS
from mmpipe.parsing.expressions import Interpreter
from mmpipe.parsing.json_text import dump_json
from mmpipe.parsing.patterns import pattern_seconds
from mmpipe.parsing.values import shown
from mmpipe.read.notes import Notes
from mmpipe.read.query import TURNS, Query, Tree, merged, wanted

#: Fields that are read only when `input.fields` names them, and are handed on as text.
GRADED_FIELDS = ("split", "answer", "options", "key")


class Projection:
    def __init__(self, spec: VerifySpec) -> None:
        self.input, self.rules = spec.input, spec.rules
        self.notes = Notes()
        self.interpreter = Interpreter(pattern_seconds(spec.verify.budget_seconds))
        named = {name: expression for name, expression in spec.input.fields if expression}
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

    def setting(self, field: str) -> str | None:
        """Name the setting that maps a field, with its expression. None if it is not mapped."""
        expression = getattr(self.input.fields, field)
        return f"input.fields.{field} ({shown(expression)})" if expression else None

    def _query(self, expression: str) -> Query:
        return Query(expression, self.interpreter)

    def _candidates(self, name: str) -> list[Query]:
        """Return the queries for a kept name: as a literal field, then as an expression."""
        queries = [self._query(dump_json(name))]
        if not name.isidentifier():
            with suppress(ValueError):
                queries.append(self._query(name))
        return queries
