"""An invalid record of a batch."""

from dataclasses import dataclass

from mmpipe.game.faults import Invalid


@dataclass(frozen=True)
class Rejected:
    position: int
    fault: Invalid
    text: str  # the record as it was stored
