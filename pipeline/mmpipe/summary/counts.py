"""Count the kinds of record. Counts merge in any order, so they do not depend on the shards."""

from __future__ import annotations

from collections.abc import Mapping
from typing import get_args

from pydantic import Field

from mmpipe.columnar.grouping import MOST_GROUPS, OTHER_VALUES, Additive
from mmpipe.config.sections import NO_VALUE
from mmpipe.game.verdicts import AnswerVerdict, Verdict
from mmpipe.grading.counts import PlayCounts

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


class Counts(Additive):
    """The number of records of each kind, as `results.kinds` defines them."""

    rows: int = 0
    verdicts: dict[Verdict, int] = Field(default_factory=lambda: dict.fromkeys(VERDICTS, 0))
    unique: int = 0
    """Puzzles that exactly one code fits."""
    ambiguous: int = 0
    """Puzzles that more than one code fits."""
    secrets: int = 0
    """Records whose secret was checked."""
    wrong_secret: int = 0
    labels: int = 0
    """Records whose `expected` label was checked."""
    wrong_label: int = 0
    faulty: int = 0
    """Records that are invalid, have a wrong secret, label or key, or are infeasible unlabelled."""
    wrong_key: int | None = None
    """With `fields.key`: records whose key is not the only option that fits."""
    duplicate: int | None = None
    """With `verify.duplicates`: records with the key of an original in their split."""
    duplicate_id: int | None = None
    """With `verify.duplicates`, or a gate on it: records that repeat an id of their split."""
    leak: int | None = None
    """With `verify.duplicates`: records whose key a smaller split has too."""
    skipped_turns: int | None = None
    """With `bad_turns: skip`: turns that could not be read, and were left out."""
    answers: dict[AnswerVerdict, int] | None = None
    """With `fields.answer`: the valid records by `answer_verdict`."""
    play: PlayCounts | None = None
    """With `verify.play`: how the games were played."""

    def count_of(self, kind: str) -> int | None:
        """Return the number of records of a kind, or None if the run did not look for it."""
        number: int | None = (dict(self) | dict(self.verdicts.items()))[kind]
        return number


class Tally(Counts):
    """All that a summary says about the records."""

    errors: dict[str, int] = {}
    """Invalid records, by error code."""
    ran_out: int = 0
    """Puzzles that ran out of budget."""
    slow_path: int | None = None
    """Records that the model read one by one, and not a column at a time."""
    key_fallbacks: int | None = None
    """With `duplicates: renamed`: puzzles too symmetric for the budget, keyed as `reordered`."""
    no_word_list: int | None = None
    """Puzzles of a game of words that has no word list, so that every string was counted."""
    lower_bounds: int = 0
    """Puzzles whose count is only a lower bound."""
    solution_counts: dict[int, int] = {}
    """Puzzles by exact count: 0, 1, 2 to 3, 4 to 7 and so on, each range under its least count."""
    turn_counts: dict[int, int] = {}
    """Puzzles by number of turns."""
    groups: dict[str, dict[str, Counts]] = {}
    """For each field of `output.group_by`, the counts for each of its values."""

    def add(self, other: Additive) -> None:
        super().add(other)
        self.groups = {field: capped(groups) for field, groups in self.groups.items()}


def capped(groups: Mapping[str, Counts]) -> dict[str, Counts]:
    """Keep the first groups in sort order, and merge the rest.

    A value that is among the first overall is so in every shard, so its counts stay complete.
    """
    named = sorted(groups.keys() - {NO_VALUE, OTHER_VALUES})
    kept = {value: groups[value] for value in [*named[:MOST_GROUPS], NO_VALUE] if value in groups}
    if rest := [counts for value, counts in groups.items() if value not in kept]:
        kept[OTHER_VALUES] = sum(rest, Counts())
    return kept
