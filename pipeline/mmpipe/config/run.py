"""A run's settings. `loading` reads them from a file and the command line."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mmpipe.config.cluster import ClusterConfig
from mmpipe.config.gates import Gates
from mmpipe.config.input import InputConfig, InputSection
from mmpipe.config.loading import read_settings, settle
from mmpipe.config.output import OutputConfig
from mmpipe.config.spec import VerifySpec
from mmpipe.config.verify import VerifyConfig
from mmpipe.game.rulebook import RulesSpec
from mmpipe.game.rules import Rules
from mmpipe.parsing.sections import WHOLE, Section, checked
from mmpipe.parsing.values import to_int
from mmpipe.version import __version__

CONFIG_VERSION = 1


class Config(Section):
    """A run of mmpipe."""

    version: Annotated[Literal[1], WHOLE] = 1
    """The version of this file's format."""
    input: InputSection
    rules: RulesSpec | None = None
    """A preset's name or a mapping. Needed unless every record has its own."""
    verify: VerifyConfig = VerifyConfig()
    output: OutputConfig
    cluster: ClusterConfig = ClusterConfig()
    fail_on: Gates = Field(default={"invalid": 0.0})
    """What makes the run exit 1: a list, or a mapping to the share that is tolerated."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        # First of all: a later version's keys would only be called unknown.
        version = to_int(given.get("version")) if isinstance(given, Mapping) else None
        if version is not None and version > CONFIG_VERSION:
            raise ValueError(
                f"this config has version {version}, and mmpipe {__version__} reads up to "
                f"{CONFIG_VERSION}: upgrade mmpipe"
            )
        return super()._known_keys(given)  # type: ignore[operator]

    @model_validator(mode="after")
    def _can_generate(self) -> Self:
        if self.input.generate and self.rules is None:
            raise ValueError("input.generate needs rules")
        if self.input.generate and len(self.input.path) > 1:
            raise ValueError("input.generate needs one input.path, not a list")
        return self

    def spec(self, rules: Rules | None) -> VerifySpec:
        """The settings that decide each result. `rules` are this config's, with their word list."""
        return VerifySpec(
            rules=rules,
            input=InputConfig(
                **{key: getattr(self.input, key) for key in InputConfig.model_fields}
            ),
            verify=self.verify,
            keep=tuple(dict.fromkeys(self.output.keep)),
            group_by=tuple(dict.fromkeys(self.output.group_by)),
        )


def load_config(path: str | Path, overrides: Sequence[str] = ()) -> Config:
    """Read a config file, and apply `KEY=VALUE` overrides. Raises ConfigError."""
    return config_from(read_settings(Path(path)), Path(path).parent, overrides)


def config_from(
    settings: Mapping[str, Any], folder: Path = Path(), overrides: Sequence[str] = ()
) -> Config:
    """Validate settings, whose relative paths start at `folder`. Those of overrides start here."""
    return checked(Config, settle(settings, folder, overrides))
