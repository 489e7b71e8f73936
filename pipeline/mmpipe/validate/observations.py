"""What validation noticed in a file or a dataset, and whether that shows it was misunderstood."""

from collections.abc import Iterator
from typing import Self

from pydantic import BaseModel

from mmpipe.config.spec import VerifySpec
from mmpipe.config.splits import MOST_SPLITS
from mmpipe.errors import Misunderstood
from mmpipe.parsing.phrases import clipped
from mmpipe.parsing.values import listing, shown

_MOST_NAMES = 21
#: So many different guesses do not all begin with 0 by chance: in a dataset, and in any one of
#: its files, or where `pad_zeros` says that zeros were lost.
_FEW_PADDED, _MANY_PADDED = 5, 20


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
