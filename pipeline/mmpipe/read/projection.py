"""The fields that a config reads, so that readers can skip the others."""

from jmespath.exceptions import JMESPathError

from mmpipe.config.spec import VerifySpec
from mmpipe.game.record import FIELDS
from mmpipe.read.query import Query


def _candidates(name: str) -> list[Query]:
    """Return the queries for a kept name: as a literal field, then as a JMESPath expression."""
    try:
        as_path = [] if name.isidentifier() else [Query(name)]
    except JMESPathError:
        as_path = []
    return [Query.of_name(name), *as_path]


class Projection:
    """The JMESPath expressions of a config, compiled, and the names in them."""

    def __init__(self, spec: VerifySpec) -> None:
        self.input = spec.input
        self.queries = {name: Query(getattr(spec.input.fields, name) or name) for name in FIELDS}
        self.carried = {name: _candidates(name) for name in (*spec.keep, *spec.group_by)}
        queries = [*self.queries.values(), *(q for qs in self.carried.values() for q in qs)]
        #: Every field that any setting names.
        self.names: set[str] = set().union(*(query.names for query in queries))
        self.reads_history = "history" in self.queries["history"].names
