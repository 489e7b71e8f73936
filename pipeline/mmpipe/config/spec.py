"""The settings that decide each record's result, as they travel to the workers."""

from dataclasses import dataclass, field
from typing import Literal

from mmpipe.config.input import InputConfig
from mmpipe.config.verify import VerifyConfig
from mmpipe.game.rules import Rules


@dataclass(frozen=True)
class VerifySpec:
    """Every setting that affects a record's result or its counts."""

    rules: Rules | None = None
    input: InputConfig = field(default_factory=InputConfig)
    verify: VerifyConfig = field(default_factory=VerifyConfig)
    keep: tuple[str, ...] = ()
    group_by: tuple[str, ...] = ()
    puzzles: Literal["all", "faulty"] = "all"
