"""One record's result, without Arrow: for `mmpipe.verify` and `mmpipe check`."""

from typing import Any

import numpy as np

from mmpipe.config.verify import VerifyConfig
from mmpipe.engine.batch import Flags
from mmpipe.game.record import Record
from mmpipe.game.turns import plain_turn
from mmpipe.results.explanations import Explanations
from mmpipe.results.findings import VERDICTS, Maybe, investigate
from mmpipe.results.result import Result
from mmpipe.validate.puzzles import Collector


def verify_record(record: Record, verify_config: VerifyConfig) -> Result:
    rules = record.rules
    collector = Collector(rules)
    collector.add(0, record)
    findings = investigate(collector.puzzles(), verify_config)
    answers, decided = findings.answers, findings.decided[0]
    columns: dict[str, Any] = {
        "id": record.id,
        "verdict": VERDICTS[findings.verdicts[0]],
        "count": int(answers.counts[0]) if decided else None,
        "count_exact": bool(answers.exact[0]) if decided else None,
        "unique": _maybe(findings.unique),
        "examples": [rules.format_code(code) for code in answers.codes(0)],
        "secret_ok": _maybe(findings.secret_ok),
        "expected_ok": _maybe(findings.expected_ok),
        "history": [plain_turn(rules, guess, score) for guess, score in record.history],
        "secret": record.secret and rules.format_code(record.secret),
        "rules": rules.json,
    }
    if (reasons := findings.reasons) is not None:
        sentences = Explanations(findings, reasons, verify_config.budget_seconds).sentences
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
