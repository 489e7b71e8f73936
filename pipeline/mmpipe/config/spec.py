"""The settings that decide each record's result, as they travel to the workers."""

from dataclasses import dataclass, field, replace
from typing import Literal

from mmpipe.config.input import InputConfig
from mmpipe.config.output import NO_VALUE
from mmpipe.config.splits import FROM_PATH, split_of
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
    shared_words: tuple[str, ...] = ()  # those of every file's path, which name no split

    def for_file(self, name: str) -> "VerifySpec":
        """Return the settings for one file, with the split that its path names as a literal."""
        if self.input.fields.split != FROM_PATH:
            return self
        literal = f"'{split_of(name, self.shared_words) or NO_VALUE}'"
        fields = self.input.fields.model_copy(update={"split": literal})
        return replace(self, input=self.input.model_copy(update={"fields": fields}))
