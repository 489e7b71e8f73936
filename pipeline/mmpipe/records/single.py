"""One record's result, without Arrow: for `mmpipe.verify` and `mmpipe check`."""

from typing import Any

import numpy as np

from mmpipe.engine.batch import Flags
from mmpipe.game.record import Record
from mmpipe.records.explanations import Explanations
from mmpipe.records.findings import VERDICTS, Maybe, investigate
from mmpipe.records.puzzles import Collector
from mmpipe.records.result import Result, plain_turn
from mmpipe.records.settings import Verifying


def verify_record(record: Record, verifying: Verifying) -> Result:
    rules = record.rules
    collector = Collector(rules)
    collector.add(0, record)
    findings = investigate(collector.puzzles(), verifying)
    answers, decided = findings.answers, findings.decided[0]
    columns: dict[str, Any] = {
        "id": record.id,
        "verdict": VERDICTS[findings.verdicts[0]],
        "count": int(answers.counts[0]) if decided else None,
        "count_exact": bool(answers.exact[0]) if decided else None,
        "unique": _maybe(findings.unique),
        "examples": [rules.spell(code) for code in answers.codes(0)],
        "secret_ok": _maybe(findings.secret_ok),
        "expected_ok": _maybe(findings.expected_ok),
        "history": [plain_turn(rules, guess, score) for guess, score in record.history],
        "secret": record.secret and rules.spell(record.secret),
        "rules": rules.json,
    }
    if (reasons := findings.reasons) is not None:
        sentences = Explanations(findings, reasons, verifying.budget_seconds).sentences
        columns |= {
            "remaining": [count if count >= 0 else None for count in reasons.remaining.tolist()],
            "conflict": _turns(reasons.conflict, reasons.conflict_known),
            "suspects": _turns(reasons.suspects, reasons.suspects_known),
            "redundant": _turns(reasons.redundant, reasons.redundant_known),
            "wrong_turns": _turns(findings.wrong_turns, findings.puzzles.has_secret),
            "explanation": sentences.get(0),
        }
    return Result(**columns)


def _maybe(maybe: Maybe) -> bool | None:
    value, known = maybe
    return bool(value[0]) if known[0] else None


def _turns(flags: Flags, known: Flags) -> list[int] | None:
    return [int(turn) + 1 for turn in np.flatnonzero(flags)] if known[0] else None
