"""Find the turns in a column of texts, by `input.pattern`."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import decoded, is_valid, lists, strings, structs
from mmpipe.columnar.distinct import Memo, chosen, distinct, is_plain, value_type
from mmpipe.engine.batch import Flags, starts_of
from mmpipe.game.rules import MAX_TURNS, Rules
from mmpipe.game.transcript import Transcript, may_hide_a_turn
from mmpipe.read.query import items_of
from mmpipe.validate.puzzles import per_puzzle

#: After this many records in a row go to the model, so do the rest, and are not read twice.
_MOST_IN_VAIN = 50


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
        ok = is_valid(column) & (per_puzzle(~is_valid(texts), starts) == 0)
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
        plain: Flags = per_puzzle(doubtful[choices], starts) == 0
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
