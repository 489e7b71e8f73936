"""Findings as the Arrow columns of their results."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import lists, nulls, strings, strings_from, structs, to_arrow
from mmpipe.engine.batch import Bytes, Flags, Histories, Reasons, starts_of_kept
from mmpipe.game.rules import MARK_LETTERS, SCORE_FIELDS, Rules
from mmpipe.results.findings import Findings
from mmpipe.results.schema import TURN

_MARKS = Rules(1, tuple(MARK_LETTERS))  # marks are spelt like codes of this alphabet


def code_column(codes: Bytes, rules: Rules, valid: Flags | None = None) -> pa.Array:
    """(code, position) as strings."""
    starts = np.arange(0, codes.size + 1, codes.shape[1], dtype=np.int32)
    if rules.ascii_start is not None:  # adding is ten times as quick as translating
        return strings_from(codes.reshape(-1) + np.uint8(rules.ascii_start), starts, valid)
    if rules.to_ascii:
        return strings_from(codes.tobytes().translate(rules.to_ascii), starts, valid)
    symbols = strings(rules.alphabet).take(to_arrow(codes.reshape(-1)))
    return pc.binary_join(lists(symbols, starts, valid), strings([rules.separator])[0])


def history_column(rules: Rules, histories: Histories) -> pa.Array:
    given = {"guess": code_column(histories.guesses, rules)}
    if rules.feedback == "positional":
        given["marks"] = code_column(histories.scores, _MARKS)
    else:
        for at, name in enumerate(SCORE_FIELDS[rules.feedback]):
            given[name] = to_arrow(histories.scores[:, at].astype(np.int16))
    turns = len(histories.guesses)
    fields = {f.name: given[f.name] if f.name in given else nulls(turns, f.type) for f in TURN}
    return lists(structs(fields), histories.starts)


def answer_columns(findings: Findings) -> dict[str, pa.Array]:
    """All but `verdict` and `rules`, which are few words and are joined as numbers."""
    puzzles, answers, rules = findings.puzzles, findings.answers, findings.puzzles.rules
    examples = code_column(answers.examples, rules)
    columns = {
        "count": to_arrow(answers.counts, findings.decided),
        "count_exact": to_arrow(answers.exact, findings.decided),
        "unique": to_arrow(*findings.unique),
        "examples": lists(examples, answers.example_starts),
        "secret_ok": to_arrow(*findings.secret_ok),
        "expected_ok": to_arrow(*findings.expected_ok),
        "history": history_column(rules, puzzles.histories),
    }
    if puzzles.has_secret.any():
        columns["secret"] = code_column(puzzles.secrets, rules, puzzles.has_secret)
    return columns


def explain_columns(
    findings: Findings, reasons: Reasons, sentences: dict[int, str]
) -> dict[str, pa.Array]:
    starts, rows = findings.puzzles.histories.starts, len(findings.puzzles)
    lengths = np.diff(starts)
    numbers = (np.arange(1, starts[-1] + 1) - np.repeat(starts[:-1], lengths)).astype(np.int16)

    def turn_numbers(flags: Flags, known: Flags) -> pa.Array:
        if not known.any():
            return nulls(rows, pa.list_(pa.int16()))
        flags = flags & np.repeat(known, lengths)
        return lists(to_arrow(numbers.compress(flags)), starts_of_kept(flags, starts), known)

    choices = np.full(rows, -1)
    choices[list(sentences)] = np.arange(len(sentences))
    return {
        "remaining": lists(to_arrow(reasons.remaining, reasons.remaining >= 0), starts),
        "conflict": turn_numbers(reasons.conflict, reasons.conflict_known),
        "suspects": turn_numbers(reasons.suspects, reasons.suspects_known),
        "redundant": turn_numbers(reasons.redundant, reasons.redundant_known),
        "wrong_turns": turn_numbers(findings.wrong_turns, findings.puzzles.has_secret),
        "explanation": strings(list(sentences.values())).take(to_arrow(choices, choices >= 0)),
    }
