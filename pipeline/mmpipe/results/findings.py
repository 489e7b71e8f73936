"""What the columns of `Result` are computed from: a record's origin, its fault, or its solution."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mmpipe.columnar.arrays import repeated, structs, to_arrow
from mmpipe.columnar.values import Ascii, Categories, Codes, Lists, Scalars, Turns, turn_numbers
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.config.run import VerifySpec
from mmpipe.engine.batch import Answers, Flags, Ints, Reasons
from mmpipe.engine.canonical.keys import Keys, puzzle_keys
from mmpipe.game.history import plain_turn
from mmpipe.game.record import OutOfRange, Record
from mmpipe.game.verdicts import Invalid
from mmpipe.grading.answers import Answering
from mmpipe.grading.play import Playing
from mmpipe.parsing.json_text import encodable
from mmpipe.results.solving import Explanations, Solved, solve_puzzles
from mmpipe.validate.puzzles import Puzzles


@dataclass(frozen=True)
class Origin:
    """A batch's file and rows, and the fields that are carried from input to results."""

    source: str | None
    rows: Ints
    ids: pa.Array
    kept: dict[str, pa.Array]  # each field of `output.keep`, as text
    mapped: dict[str, pa.Array]  # the mapped fields that are no part of a puzzle, such as `split`

    def sources(self) -> pa.Array:
        return repeated(self.source, len(self.rows))

    def row_numbers(self) -> pa.Array:
        return to_arrow(self.rows)

    def kept_fields(self) -> pa.Array:
        return structs(self.kept)


class Rejection:
    """The values of an invalid record's columns."""

    def __init__(self, fault: Invalid, text: str) -> None:
        self.code = fault.code.value
        self.message = encodable(fault.message)
        cut = encodable(text[:MAX_RECORD_BYTES]).encode()[:MAX_RECORD_BYTES]
        self.text = cut.decode(errors="ignore")
        self.history: list[dict[str, object]] | None = None
        self.secret: str | None = None
        self.rules_json: str | None = None
        if isinstance(fault, OutOfRange) and _fits_int16(fault.record):
            # A score out of range is evidence about the scorer, so the puzzle is kept.
            record, rules = fault.record, fault.record.rules
            self.history = [plain_turn(rules, guess, score) for guess, score in record.history]
            self.secret = None if record.secret is None else rules.format_code(record.secret)
            self.rules_json = rules.json

    @property
    def turns(self) -> int | None:
        return None if self.history is None else len(self.history)


def _fits_int16(record: Record) -> bool:
    return all(abs(number) < 2**15 for _, score in record.history for number in score)


_VERDICTS = ("unknown", "infeasible", "feasible")


class Findings:
    """Solves some puzzles of one game, and presents what was found."""

    def __init__(
        self,
        puzzles: Puzzles,
        spec: VerifySpec,
        fields: Mapping[str, Sequence[str | None]] | None = None,
    ) -> None:
        """`fields` has the JSON text of each puzzle's `answer`, `options` and `key`, if mapped."""
        self.spec, self._fields = spec, fields or {}
        self.puzzles: Puzzles = puzzles
        self.solved: Solved = solve_puzzles(puzzles, spec.verify)
        self.answers: Answers = self.solved.answers

    @property
    def ran_out(self) -> Flags:
        """Which puzzles a larger budget might have answered more fully."""
        ran_out, config = self.answers.ran_out, self.spec.verify
        if config.explain:
            ran_out = ran_out | self.reasons.ran_out | self._explanations.ran_out
        if config.play:
            ran_out = ran_out | self.playing.ran_out
        if config.duplicates == "renamed":
            ran_out = ran_out | self._keys.fell_back
        return ran_out

    @cached_property
    def answering(self) -> Answering:
        return Answering(self.puzzles, self._fields, self.spec.input.pad_zeros)

    @cached_property
    def playing(self) -> Playing:
        return Playing(self.puzzles, self.spec)

    def if_decided(self, values: NDArray[Any]) -> Scalars:
        """Return the values, null where the verdict is unknown."""
        return Scalars(values, self.solved.decided)

    def turns(self, flags: Flags, known: Flags) -> Lists | None:
        """Return the numbers of the flagged turns, null for a puzzle that is not `known`."""
        return turn_numbers(flags, self.puzzles.histories.starts, known)

    @property
    def verdicts(self) -> Categories:
        decided, feasible = self.solved.decided, self.solved.feasible
        return Categories(_VERDICTS, decided.view(np.int8) + feasible.view(np.int8))

    @property
    def unique(self) -> Scalars:
        counts, exact = self.answers.counts, self.answers.exact
        return Scalars(exact & (counts == 1), exact | (counts > 1))

    @property
    def examples(self) -> Lists:
        return Lists(Codes(self.puzzles.rules, self.answers.examples), self.answers.example_starts)

    @property
    def secret_ok(self) -> Scalars:
        return Scalars(self.solved.secret_fits, self.puzzles.secret_checked)

    @property
    def expected_ok(self) -> Scalars | None:
        """False if the label or the claimed count is shown wrong, true if all is shown right."""
        puzzles, solved = self.puzzles, self.solved
        if not puzzles.has_label.any() and puzzles.expected_counts.max(initial=-1) < 0:
            return None
        labelled = puzzles.has_label & solved.decided
        wrong = (labelled & (puzzles.labels != solved.feasible)) | solved.wrong_count
        confirmed = np.where(puzzles.expected_counts >= 0, self.answers.exact, labelled)
        return Scalars(~wrong, wrong | confirmed)

    @property
    def turn_counts(self) -> Scalars:
        return Scalars(np.diff(self.puzzles.histories.starts))

    @property
    def skipped_turns(self) -> Lists | None:
        numbers, starts = self.puzzles.skipped_turns, self.puzzles.skipped_starts
        if numbers is None or starts is None:
            return None
        return Lists(Scalars(numbers.astype(np.int16)), starts)

    @property
    def puzzle_key(self) -> Ascii:
        return Ascii(self._keys.text(), self._keys.known)

    @property
    def key_fell_back(self) -> Scalars:
        return Scalars(self._keys.fell_back)

    @property
    def history(self) -> Turns:
        return Turns(self.puzzles.rules, self.puzzles.histories)

    @property
    def secret(self) -> Codes | None:
        puzzles, has_secret = self.puzzles, self.puzzles.has_secret
        return Codes(puzzles.rules, puzzles.secrets, has_secret) if has_secret.any() else None

    @property
    def rules_json(self) -> Categories:
        return Categories([self.puzzles.rules.json], np.zeros(len(self.puzzles), np.int32))

    @property
    def reasons(self) -> Reasons:
        assert self.solved.reasons is not None, "only a run with `explain` has reasons"
        return self.solved.reasons

    @property
    def remaining(self) -> Lists:
        counts = self.reasons.remaining
        return Lists(Scalars(counts, counts >= 0), self.puzzles.histories.starts)

    @property
    def explanation(self) -> Categories:
        sentences = self._explanations.sentences
        indices = np.full(len(self.puzzles), -1, np.int32)
        indices[list(sentences)] = np.arange(len(sentences))
        return Categories(list(sentences.values()), indices)

    @cached_property
    def _explanations(self) -> Explanations:
        return Explanations(self.solved, self.reasons, self.spec.verify.budget_seconds)

    @cached_property
    def _keys(self) -> Keys:
        puzzles, config = self.puzzles, self.spec.verify
        assert config.duplicates != "none", "only a run with `duplicates` has keys"
        secrets = puzzles.secrets, puzzles.has_secret
        level, budget = config.duplicates, config.budget_seconds
        return puzzle_keys(puzzles.rules, puzzles.histories, *secrets, level, budget)
