"""Find the turns of a history in text, by `input.pattern`."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import regex

from mmpipe.columnar.arrays import decoded, is_valid, lists, strings, structs
from mmpipe.columnar.distinct import chosen, distinct, is_plain, value_type
from mmpipe.columnar.memo import Memo
from mmpipe.engine.batch import starts_of
from mmpipe.game.rules import MAX_TURNS
from mmpipe.game.turns import SCORE_NAMES
from mmpipe.parsing.patterns import Deadline, compile_pattern, find_all
from mmpipe.read.query_columns import items_of
from mmpipe.validate.puzzles import per_puzzle

#: The text of each named group of one match.
Groups = tuple[str | None, ...]


class TurnPattern:
    def __init__(self, pattern: str, seconds: float) -> None:
        self._pattern = compile_pattern(pattern)
        self.seconds = seconds
        self.names = tuple(self._pattern.groupindex)
        self._fields = [SCORE_NAMES.get(name) for name in self.names]
        self._has_both_counts = {"exact", "misplaced"}.issubset(self._fields)
        named, every = [*self._pattern.groupindex.values()], [*range(1, self._pattern.groups + 1)]
        self._findall_gives_groups = named == every and len(named) > 1
        self._in_texts = Memo(self._search)

    def find(self, texts: Sequence[str]) -> tuple[Groups, ...]:
        """Return the turns in one record's texts, up to one too many. Raises TimeoutError."""
        matches = find_all(self._pattern, texts, Deadline(self.seconds))
        return tuple(map(self._groups, islice(matches, MAX_TURNS + 1)))

    def _groups(self, match: regex.Match[str]) -> Groups:
        """Return a match's groups. If only one of exact and misplaced took part, the other is 0."""
        groups = list(map(match.group, self.names))
        if self._has_both_counts and None in groups:
            given = {
                f for f, text in zip(self._fields, groups, strict=True) if f and text is not None
            }
            if given in ({"exact"}, {"misplaced"}):
                groups[self._fields.index("misplaced" if "exact" in given else "exact")] = "0"
        return tuple(groups)

    def find_column(self, column: pa.Array, empty_ok: bool) -> pa.Array:
        """Return the turns in each text or list of texts, or null where the model must judge.

        Each distinct text is searched once. Raises TimeoutError.
        """
        is_list = pa.types.is_list(column.type)
        texts, starts = items_of(column) if is_list else (column, np.arange(len(column) + 1))
        if value_type(texts) != pa.string():
            values, choices = distinct(texts)
            plain = [value if type(value) is str and is_plain(value) else None for value in values]
            texts = chosen(strings(plain), choices)
        texts = decoded(texts)
        turns, turn_starts = items_of(self._in_texts(texts))
        ok = is_valid(column) & (per_puzzle(~is_valid(texts), starts) == 0)
        starts = turn_starts[starts]
        return lists(turns, starts, ok & ((np.diff(starts) > 0) | empty_ok))

    def _search(self, texts: pa.Array) -> pa.Array:
        """Return the list of turns in each text."""
        found = [() if text is None else self._find_quickly(text) for text in texts.to_pylist()]
        cells, width = list(chain.from_iterable(chain.from_iterable(found))), len(self.names)
        fields = {name: strings(cells[at::width]) for at, name in enumerate(self.names)}
        return lists(structs(fields), starts_of(np.fromiter(map(len, found), np.int64)))

    def _find_quickly(self, text: str) -> Sequence[Groups]:
        """Return what `find` does. `findall` is quicker, but blanks a group that took no part."""
        if self._findall_gives_groups:
            found = self._pattern.findall(text, timeout=self.seconds)
            if all(map(all, found)):
                return found[: MAX_TURNS + 1]
        return self.find([text])


#: One instance serves every file, as it remembers what it found.
turn_pattern = lru_cache(maxsize=2)(TurnPattern)
