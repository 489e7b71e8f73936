"""An invalid record, and the columns of its result."""

from dataclasses import dataclass
from typing import Any

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.game.faults import Invalid
from mmpipe.game.record import OutOfRange
from mmpipe.game.turns import plain_turn
from mmpipe.parsing.json_text import encodable


@dataclass(frozen=True)
class Rejected:
    position: int
    fault: Invalid
    text: str

    def columns(self) -> dict[str, Any]:
        cut = encodable(self.text[:MAX_RECORD_BYTES]).encode()[:MAX_RECORD_BYTES]
        return {
            "verdict": "invalid",
            "error_code": self.fault.code.value,
            "error": encodable(self.fault.message),
            "record": cut.decode(errors="ignore"),
            **self._evidence(),
        }

    def _evidence(self) -> dict[str, Any]:
        """A score out of range tells of the scorer, so that puzzle is kept, if int16 holds it."""
        if not isinstance(self.fault, OutOfRange):
            return {}
        record, rules = self.fault.record, self.fault.record.rules
        if any(abs(number) >= 2**15 for _, score in record.history for number in score):
            return {}
        return {
            "history": [plain_turn(rules, guess, score) for guess, score in record.history],
            "secret": record.secret and rules.format_code(record.secret),
            "rules": rules.json,
        }
