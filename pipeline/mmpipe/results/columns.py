"""The values of the result columns: one function for each, over the solved puzzles of one game.

A function has the name of its field of `Result`, which says what the column means. It returns an
Arrow array with a value for each puzzle, or None if all of them are null.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mmpipe.columnar.arrays import (
    chosen,
    lists,
    nulls,
    repeated,
    strings,
    strings_from,
    structs,
    to_arrow,
)
from mmpipe.engine.batch import Bytes, Flags, Histories, starts_of_kept
from mmpipe.game.rules import MARK_LETTERS, SCORE_FIELDS, Rules
from mmpipe.results.result import TURN
from mmpipe.results.solving import Solved

Column: TypeAlias = Callable[[Solved], pa.Array | None]
COLUMNS: dict[str, Column] = {}

_VERDICTS = ("unknown", "infeasible", "feasible")
_MARKS = Rules(1, tuple(MARK_LETTERS))  # marks are written like codes of this alphabet


def column(function: Column) -> Column:
    """Make a function the column of its name."""
    COLUMNS[function.__name__] = function
    return function


@column
def verdict(solved: Solved) -> pa.Array:
    return chosen(strings(_VERDICTS), solved.decided.view(np.int8) + solved.feasible.view(np.int8))


@column
def count(solved: Solved) -> pa.Array:
    return to_arrow(solved.answers.counts, solved.decided)


@column
def count_exact(solved: Solved) -> pa.Array:
    return to_arrow(solved.answers.exact, solved.decided)


@column
def unique(solved: Solved) -> pa.Array:
    counts, exact = solved.answers.counts, solved.answers.exact
    return to_arrow(exact & (counts == 1), exact | (counts > 1))


@column
def examples(solved: Solved) -> pa.Array:
    answers = solved.answers
    return lists(code_column(answers.examples, solved.puzzles.rules), answers.example_starts)


@column
def secret_ok(solved: Solved) -> pa.Array | None:
    checked = solved.puzzles.secret_checked
    return to_arrow(solved.secret_fits, checked) if checked.any() else None


@column
def expected_ok(solved: Solved) -> pa.Array | None:
    """False if the label or the claimed count is shown wrong, and true if all is shown right."""
    puzzles, has_count = solved.puzzles, solved.puzzles.expected_counts >= 0
    if not puzzles.has_label.any() and not has_count.any():
        return None
    labelled = puzzles.has_label & solved.decided
    wrong = (labelled & (puzzles.labels != solved.feasible)) | solved.wrong_count
    return to_arrow(~wrong, wrong | np.where(has_count, solved.answers.exact, labelled))


@column
def history(solved: Solved) -> pa.Array:
    return history_column(solved.puzzles.rules, solved.puzzles.histories)


@column
def secret(solved: Solved) -> pa.Array | None:
    puzzles, has_secret = solved.puzzles, solved.puzzles.has_secret
    return code_column(puzzles.secrets, puzzles.rules, has_secret) if has_secret.any() else None


@column
def rules(solved: Solved) -> pa.Array:
    puzzles = solved.puzzles
    if puzzles.own_codes is None:
        return repeated(puzzles.rules.json, len(puzzles))
    return strings([own.json for own, _, _ in puzzles.games()]).dictionary_encode()


@column
def remaining(solved: Solved) -> pa.Array:
    counts = solved.reasons.remaining
    return lists(to_arrow(counts, counts >= 0), solved.puzzles.histories.starts)


@column
def conflict(solved: Solved) -> pa.Array | None:
    return _turn_numbers(solved, solved.reasons.conflict, solved.reasons.conflict_known)


@column
def suspects(solved: Solved) -> pa.Array | None:
    return _turn_numbers(solved, solved.reasons.suspects, solved.reasons.suspects_known)


@column
def redundant(solved: Solved) -> pa.Array | None:
    return _turn_numbers(solved, solved.reasons.redundant, solved.reasons.redundant_known)


@column
def wrong_turns(solved: Solved) -> pa.Array | None:
    return _turn_numbers(solved, solved.wrong_turns, solved.puzzles.has_secret)


@column
def explanation(solved: Solved) -> pa.Array | None:
    if not (sentences := solved.explanations.sentences):
        return None
    indices = np.full(len(solved.puzzles), -1, np.int32)
    indices[list(sentences)] = np.arange(len(sentences))
    return strings(list(sentences.values())).take(to_arrow(indices, indices >= 0))


@column
def skipped_turns(solved: Solved) -> pa.Array:
    puzzles = solved.puzzles
    return lists(to_arrow(puzzles.skipped_turns.astype(np.int16)), puzzles.skipped_starts)


@column
def puzzle_key(solved: Solved) -> pa.Array:
    text = solved.keys.text()
    return strings_from(text.reshape(-1), _row_starts(text), solved.keys.known)


@column
def turns(solved: Solved) -> pa.Array:
    return to_arrow(np.diff(solved.puzzles.histories.starts))


@column
def ran_out(solved: Solved) -> pa.Array:
    """A larger budget might have answered more fully."""
    flags, config = solved.answers.ran_out, solved.config
    if config.explain:
        flags = flags | solved.reasons.ran_out | solved.explanations.ran_out
    if config.duplicates == "renamed":
        flags = flags | solved.keys.fell_back
    return to_arrow(flags)


@column
def unconfirmed(solved: Solved) -> pa.Array:
    """The puzzle is feasible, and a lower bound neither confirms nor refutes its claimed count."""
    is_bound = solved.feasible & ~solved.answers.exact
    return to_arrow(is_bound & (solved.puzzles.expected_counts >= solved.answers.counts))


@column
def key_fell_back(solved: Solved) -> pa.Array:
    return to_arrow(solved.keys.fell_back)


def _turn_numbers(solved: Solved, flags: Flags, known: Flags) -> pa.Array | None:
    """Return the numbers, from 1, of each known puzzle's flagged turns."""
    if not known.any():
        return None
    histories = solved.puzzles.histories
    owners, places = histories.owners_and_places()
    flags = flags & known[owners]
    numbers = to_arrow((places[flags] + 1).astype(np.int16))
    return lists(numbers, starts_of_kept(flags, histories.starts), known)


def code_column(codes: Bytes, rules: Rules, valid: Flags | None = None) -> pa.Array:
    """Return codes, shaped (code, position), as strings."""
    starts = _row_starts(codes)
    if rules.to_ascii:
        return strings_from(codes.tobytes().translate(rules.to_ascii), starts, valid)
    symbols = strings(rules.alphabet).take(to_arrow(codes.reshape(-1)))
    return pc.binary_join(lists(symbols, starts, valid), strings([rules.separator])[0])


def _row_starts(table: Bytes) -> NDArray[np.int32]:
    return np.arange(0, table.size + 1, table.shape[1], dtype=np.int32)


def history_column(rules: Rules, histories: Histories) -> pa.Array:
    """Return each history as a list of turns."""
    given = {"guess": code_column(histories.guesses, rules)}
    if rules.feedback == "positional":
        given["marks"] = code_column(histories.scores, _MARKS)
    else:
        for at, name in enumerate(SCORE_FIELDS[rules.feedback]):
            given[name] = to_arrow(histories.scores[:, at].astype(np.int16))
    turns = len(histories.guesses)
    fields = {f.name: given[f.name] if f.name in given else nulls(turns, f.type) for f in TURN}
    return lists(structs(fields), histories.starts)
