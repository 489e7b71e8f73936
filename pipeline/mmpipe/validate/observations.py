"""What validation noticed in a file or a dataset, and whether that shows it was misunderstood."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from string import ascii_lowercase
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from mmpipe.columnar.arrays import is_valid, to_arrow, to_numpy
from mmpipe.config.run import MOST_SPLITS, VerifySpec
from mmpipe.errors import Misunderstood
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.json_text import encodable
from mmpipe.parsing.phrases import clipped
from mmpipe.parsing.values import listing, shown
from mmpipe.read.batch import Batch
from mmpipe.validate.mapping import Mapper
from mmpipe.validate.puzzles import Puzzles

_MOST_NAMES = 21
#: So many different guesses do not all begin with 0 by chance: in a dataset, and in any one of
#: its files, or where `pad_zeros` says that zeros were lost.
_FEW_PADDED, _MANY_PADDED = 5, 20


class Neighbour(NamedTuple):
    """As much of a valid record as shows whether the next may be a piece of the same game."""

    id: str | None
    rules: str  # their `repr`
    guesses: str  # in hexadecimal, as the next two are
    scores: str
    secret: str | None
    won: bool

    def may_go_on_in(self, later: Self) -> bool:
        """Whether the two share an id, and are not plainly copies or separate games."""
        is_copy = later.guesses.startswith(self.guesses) and later.scores.startswith(self.scores)
        are_apart = self.won or len({self.secret, later.secret} - {None}) > 1
        return bool(self.id) and self[:2] == later[:2] and not is_copy and not are_apart


class Observations(BaseModel):
    """Facts about some records. Those of a run's batches can be added up in any order."""

    slow_path: int = 0
    """Records that the pydantic model read, one at a time."""
    slow_reasons: dict[str, int] = {}
    """Those records, by the reason why."""
    found: dict[str, bool] = {}
    """For each setting that looks for a field or a rule, whether any record had it."""
    fields: list[str] = []
    """Where a setting found nothing, the first names of the fields that there are."""
    splits: list[str] = []
    """The first names of splits, to one past the limit."""
    puzzles: int = 0
    unlisted: int = 0
    """Puzzles of a game of words that has no word list."""
    larger_counts: int = 0
    """Puzzles whose `expected_count` is above 1."""
    turns: int = 0
    """Turns that were read, a winning one that was dropped included."""
    lost_turns: str | None = None
    """If no turn was read though some may have been written, what became of them."""
    padded_turns: int = 0
    """Turns of batches in which every guess is a short number that was given a leading zero."""
    padded_guesses: int = 0
    """The different guesses of each such batch."""
    continued_id: str | None = None
    """An id that neighbouring records share, which may be pieces of one game."""

    ends: tuple[Neighbour, Neighbour] | None = None
    """The first and the last valid record, unless they are made of turn rows."""

    def extend(self, later: Self) -> None:
        """Add the facts about the records that come next in the same file."""
        self.add(later)
        if self.ends and later.ends:
            if not self.continued_id and self.ends[1].may_go_on_in(later.ends[0]):
                self.continued_id = clipped(self.ends[1].id or "")
            self.ends = self.ends[0], later.ends[1]
        self.ends = self.ends or later.ends

    def add(self, other: Self) -> None:
        for name, value in other:
            if isinstance(value, int):
                setattr(self, name, getattr(self, name) + value)
            elif isinstance(value, str):
                setattr(self, name, min(value, getattr(self, name) or value))
        for reason, count in other.slow_reasons.items():
            self.slow_reasons[reason] = self.slow_reasons.get(reason, 0) + count
        self.slow_reasons = dict(sorted(self.slow_reasons.items())[:_MOST_NAMES])
        self.found |= {
            key: found or self.found.get(key, False) for key, found in other.found.items()
        }
        self.fields = sorted({*self.fields, *other.fields})[:_MOST_NAMES]
        self.splits = sorted({*self.splits, *other.splits})[: MOST_SPLITS + 1]

    def check_splits(self) -> None:
        """Raise Misunderstood if there are too many splits, which some of the records can show."""
        if len(self.splits) > MOST_SPLITS:
            raise Misunderstood(
                f"input.fields.split has more than the limit of {MOST_SPLITS} values: "
                "it should name a record's split, such as train or test"
            )

    def check_file(self, name: str) -> None:
        """Raise Misunderstood if these, of all the records of one file, show a misreading."""
        if self.lost_turns and not self.turns:
            raise Misunderstood(f"no turn of {clipped(name)} was read: {self.lost_turns}")
        self._check_padding(_MANY_PADDED, clipped(name))

    def check_dataset(self, spec: VerifySpec, compares_ids: bool = False) -> None:
        """Raise Misunderstood if these, of all the records, show that a setting does not fit."""
        settings = spec.input
        deciding = [name for name in self._never_found() if _decides(name, compares_ids)]
        if deciding:
            fields = f"; the records have {listing(self.fields)}" if self.fields else ""
            raise Misunderstood(f"{deciding[0]} finds nothing in any record{fields}")
        if self.larger_counts and spec.verify.count == "unique":
            raise Misunderstood(
                "input.fields.expected_count has counts above 1, which verify.count: unique cannot"
                " check; set verify.count to exact"
            )
        self._check_padding(_MANY_PADDED if settings.pad_zeros else _FEW_PADDED, "the input")
        if self.continued_id and settings.turn_rows is None and not compares_ids:
            turns = f"history[].{settings.fields.history or 'history'}"
            turns += "" if settings.pattern else "[]"
            raise Misunderstood(
                f"neighbouring records share the id {shown(self.continued_id)}; if each is a whole"
                " puzzle, set input.turn_rows to false, and if they are one game, set it to true,"
                f" and input.fields.history to {clipped(turns)}"
            )

    def warnings(self) -> Iterator[str]:
        """Yield a sentence for each oddity that changes no result."""
        yield from (f"{setting} finds nothing in any record" for setting in self._never_found())
        if self.puzzles > 1 and not self.turns:
            yield f"none of the {self.puzzles:,} valid records has a turn, so every code fits them"

    def _never_found(self) -> list[str]:
        return sorted(setting for setting, found in self.found.items() if not found)

    def _check_padding(self, least: int, where: str) -> None:
        if self.padded_turns == self.turns and self.padded_guesses >= least:
            way_out = "set input.pad_zeros" if least == _FEW_PADDED else "write them as text"
            raise Misunderstood(
                f"every guess of {where} is a number with fewer digits than rules.length; set that"
                f" to the game's length or, if all of them lost a leading zero, {way_out}"
            )


def _decides(setting: str, compares_ids: bool) -> bool:
    """Whether a result or a gate depends on what a setting finds."""
    if setting.startswith("input.fields.id "):
        return compares_ids
    return setting.startswith("input.")


_MOST_FIELDS, _MOST_REREAD = 100, 20


def observe(
    batch: Batch, mapper: Mapper, games: Sequence[Puzzles], ids: pa.Array, slow: Counter[str]
) -> Observations:
    """Return a batch's observations. `slow` counts the records that the model read, by reason."""
    seen = Observations(slow_path=slow.total(), slow_reasons=slow, found=mapper.found)
    if not all(seen.found.values()):
        seen.fields = [encodable(clipped(n)) for n in islice(batch.field_names, _MOST_FIELDS)]
    for puzzles in games:
        _observe_puzzles(seen, puzzles, batch)
    if games and not batch.turn_rows:
        _observe_neighbours(seen, games, ids)
    if games and not seen.turns:
        seen.lost_turns = _lost_turns(batch, mapper, games[0])
    return seen


def _observe_puzzles(seen: Observations, puzzles: Puzzles, batch: Batch) -> None:
    rules, guesses = puzzles.rules, puzzles.histories.guesses
    lengths = np.diff(puzzles.histories.starts)
    turns = np.maximum(lengths, puzzles.won)  # a game that is won at once may keep no turn
    seen.puzzles += len(puzzles)
    seen.turns += int(turns.sum())
    seen.larger_counts += int(np.count_nonzero(puzzles.expected_counts > 1))
    is_of_letters = "".join(sorted(rules.alphabet)).lower() == ascii_lowercase
    if is_of_letters and rules.feedback == "positional" and not (rules.words or rules.own_codes):
        seen.unlisted += len(puzzles)
    if _are_padded(puzzles, batch):
        seen.padded_turns += int(turns.sum())
        seen.padded_guesses += len(np.unique(guesses, axis=0))


def _observe_neighbours(seen: Observations, games: Sequence[Puzzles], ids: pa.Array) -> None:
    """Compare each valid record with the next, and keep the two at the ends."""
    if not (games := list(filter(len, games))):
        return
    rules = cache(lambda game: repr(games[game].rules))
    starts = np.cumsum([0, *map(len, games)]).tolist()
    positions = np.concatenate([puzzles.positions for puzzles in games])
    order = np.argsort(positions, kind="stable")
    own = ids if len(ids) == len(order) else ids.take(to_arrow(positions[order]))

    def neighbour(rank: int) -> Neighbour:
        game = bisect(starts, order[rank]) - 1
        puzzles, at = games[game], order[rank] - starts[game]
        turns = slice(*puzzles.histories.starts[at : at + 2])
        return Neighbour(
            own[rank].as_py(),
            rules(game),
            puzzles.histories.guesses[turns].tobytes().hex(),
            puzzles.histories.scores[turns].tobytes().hex(),
            puzzles.secrets[at].tobytes().hex() if puzzles.has_secret[at] else None,
            bool(puzzles.won[at]),
        )

    seen.ends = neighbour(0), neighbour(len(order) - 1)
    same, won = pc.equal(own[1:], own[:-1]), np.concatenate([puzzles.won for puzzles in games])
    for rank in np.flatnonzero(is_valid(same) & to_numpy(same) & ~won[order[:-1]]).tolist():
        if neighbour(rank).may_go_on_in(neighbour(rank + 1)):
            seen.continued_id = clipped(own[rank].as_py())
            return


def _are_padded(puzzles: Puzzles, batch: Batch) -> bool:
    """Whether every guess begins with 0, though the first was written without it."""
    rules, histories = puzzles.rules, puzzles.histories
    if not len(histories.guesses) or rules.length == 1 or "0" not in rules.alphabet:
        return False
    if (histories.guesses[:, 0] != rules.alphabet.index("0")).any():
        return False
    first = puzzles.positions[np.flatnonzero(np.diff(histories.starts))[:1]]
    written = batch.text(int(first[0]), batch.load(first)[0])
    rest = [re.escape(rules.alphabet[symbol]) for symbol in histories.guesses[0, 1:]]
    return not re.search(r"0(\W{0,8})" + r"(?:\1)".join(rest), written)


def _lost_turns(batch: Batch, mapper: Mapper, puzzles: Puzzles) -> str | None:
    """Say why these puzzles have no turn, unless their histories were written empty."""
    settings = mapper.input
    lenient = "input.empty_ok" if settings.bad_turns == "invalid" else "input.bad_turns: skip"
    strict = settings.model_copy(update={"bad_turns": "invalid", "empty_ok": False})
    if settings.pattern or settings.bad_turns == "skip":
        reader = Mapper(VerifySpec(mapper.context.rules, strict), mapper.source)
        for at in puzzles.positions[:_MOST_REREAD].tolist():
            if isinstance(fault := reader.understand(batch.part(at, at + 1))[0], Invalid):
                cause = clipped(fault.message.partition("; if that is right")[0], 500)
                return f"{lenient} passed over all of it. In row {batch.rows[at]}, {cause}"
    if "[" in (settings.fields.history or ""):
        return f"input.fields.history ({shown(settings.fields.history)}) selects none"
    return None
