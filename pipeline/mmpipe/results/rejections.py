"""An invalid record, as its result shows it."""

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.game.faults import Invalid
from mmpipe.game.record import OutOfRange, Record
from mmpipe.game.turns import plain_turn
from mmpipe.parsing.json_text import encodable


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
