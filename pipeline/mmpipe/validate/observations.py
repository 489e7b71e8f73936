"""What validation noticed about a dataset as a whole, and the warnings that follow from it."""

from collections.abc import Iterator
from typing import Self

from pydantic import BaseModel

from mmpipe.config.spec import VerifySpec
from mmpipe.game.record import FIELDS
from mmpipe.parsing.phrases import agreeing, clipped
from mmpipe.parsing.values import counted, shown

_MOST_NAMES = 20
_ZEROS_BY_CHANCE = 20  # fewer guesses than this may all begin with 0 in a sound dataset

#: A record's row in its file, and its id.
RowId = tuple[int, str]


class Observations(BaseModel):
    """Facts about some records. Those of a run's batches can be added up in any order."""

    slow_path: int = 0
    """Records that the pydantic model read, one at a time."""
    slow_reasons: dict[str, int] = {}
    """Those records, by the reason why."""
    found: dict[str, bool] = {}
    """For each setting that looks for a field, whether any record had it."""
    found_rules: dict[str, bool] = {}
    """The same for each rule that `input.fields.rules` names."""
    miscased: dict[str, str] = {}
    """Fields that differ only in case from one that is read, each with that one."""
    repeated_id: tuple[str, int, str] | None = None
    """The source, row and id of the first record that has the id of the one before it."""
    respelt_id: tuple[str, int, str] | None = None
    """The same for the first puzzle of turn rows whose id differs from that only in spelling."""
    ends: dict[str, tuple[RowId, RowId]] = {}
    """The first and last id of each file of turn rows."""
    puzzles: int = 0
    turns: int = 0
    dropped_turns: int = 0
    """Winning turns that `drop_winning_turn` left out of `turns`."""
    zero_led_turns: int = 0
    """Turns whose guess begins with the digit 0."""
    turn_row_puzzles: int = 0
    one_row_puzzles: int = 0
    dropped_word_list: int = 0
    """Records whose own preset replaced the run's word list."""
    lost_word_list: int = 0
    """Results that were made with a word list that this run does not have."""

    def add(self, other: Self) -> None:
        for name, value in other:
            if isinstance(value, int):
                setattr(self, name, getattr(self, name) + value)
        for reason, count in other.slow_reasons.items():
            self.slow_reasons[reason] = self.slow_reasons.get(reason, 0) + count
        self.slow_reasons = dict(sorted(self.slow_reasons.items())[:_MOST_NAMES])
        self.miscased = dict(sorted((self.miscased | other.miscased).items())[:_MOST_NAMES])
        self.found = _either(self.found, other.found)
        self.found_rules = _either(self.found_rules, other.found_rules)
        self.repeated_id = min(filter(None, (self.repeated_id, other.repeated_id)), default=None)
        self.respelt_id = min(filter(None, (self.respelt_id, other.respelt_id)), default=None)
        for source, ends in other.ends.items():
            both = [*ends, *self.ends.get(source, ())]
            self.ends[source] = min(both), max(both)

    def warnings(self, spec: VerifySpec) -> Iterator[str]:
        """Yield a sentence for each sign that the records were misunderstood."""
        yield from self._about_fields()
        yield from self._about_ids(spec)
        yield from self._about_turns()
        yield from self._about_word_lists()

    def _about_fields(self) -> Iterator[str]:
        for setting in _never(self.found):
            yield f"{setting} finds nothing in any record"
        for rule in _never(self.found_rules):
            yield f"input.fields.rules: {shown(rule)} is null in every record, so it is ignored"
        for name, known in sorted(self.miscased.items()):
            cause = (
                f"the field {shown(name)} is not read, as it differs from {shown(known)} in case"
            )
            setting = f"input.fields.{known}" if known in FIELDS else "the config"
            yield f"{cause}; to read it, write {clipped(name)} in {setting}"

    def _about_ids(self, spec: VerifySpec) -> Iterator[str]:
        if self.repeated_id:
            source, row, repeated = self.repeated_id
            turns = f"history[].{spec.input.fields.history or 'history'}"
            turns += "" if spec.input.pattern else "[]"
            yield (
                f"the id {shown(repeated)} repeats in neighbouring records ({clipped(source)}, row"
                f" {row}), and each was verified alone; if each adds turns to one game, set"
                f" input.turn_rows to true, and input.fields.history to {clipped(turns)}"
            )
        if self.respelt_id:
            source, row, respelt = self.respelt_id
            yield (
                f"the id {shown(respelt)} ({clipped(source)}, row {row}) differs from the one"
                " before it only in case, spacing or the like, and begins a new puzzle; if they are"
                " one game, spell them alike"
            )
        sources: dict[str, str] = {}
        for source, (first, last) in sorted(self.ends.items()):
            for _, shared in (first, last):
                if (earlier := sources.setdefault(shared, source)) != source:
                    yield (
                        f"the id {shown(shared)} is in both {clipped(earlier)} and"
                        f" {clipped(source)}, and each file's rows were verified as a puzzle of"
                        " their own; if they are one game, put them in one file"
                    )
                    return

    def _about_turns(self) -> Iterator[str]:
        if self.one_row_puzzles == self.turn_row_puzzles > 1:
            yield (
                "each row was read as a turn, yet every puzzle has only one; set input.fields.id to"
                " the field that names a game or, if a row is a puzzle, input.turn_rows to false"
            )
        if self.puzzles > 1 and not self.turns + self.dropped_turns:
            yield f"none of the {self.puzzles:,} valid records has a turn, so every code fits them"
        if self.zero_led_turns == self.turns >= _ZEROS_BY_CHANCE:
            yield (
                "every guess begins with 0, so the codes may be shorter than the rules say, and"
                " padded to fit; check rules.length"
            )

    def _about_word_lists(self) -> Iterator[str]:
        if self.dropped_word_list:
            yield (
                f"{agreeing(self.dropped_word_list, 'record names', 'records name')} a preset,"
                " which replaces the run's rules and their word list (rules.codes); to ignore the"
                ' records\' rules, set input.fields.rules to "`{}`"'
            )
        if self.lost_word_list:
            yield (
                f"{counted(self.lost_word_list, 'result')} made with a word list had to be verified"
                " without it, so counts may differ; set rules.codes to that list"
            )


def _either(one: dict[str, bool], other: dict[str, bool]) -> dict[str, bool]:
    return {key: one.get(key, False) or other.get(key, False) for key in one | other}


def _never(found: dict[str, bool]) -> list[str]:
    return sorted(key for key, is_found in found.items() if not is_found)
