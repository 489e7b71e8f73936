"""A run's settings: the whole config, the part that travels to the workers, and their loading."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mmpipe.config.credentials import local_path, path_text, redact_config
from mmpipe.config.input import InputConfig, InputSection
from mmpipe.config.sections import (
    DEFAULT_GATES,
    NO_VALUE,
    ClusterConfig,
    ExportConfig,
    FailOn,
    GatesConfig,
    OutputConfig,
    RecordKind,
    VerifyConfig,
)
from mmpipe.errors import ConfigError
from mmpipe.game.rulebook import RulesSpec
from mmpipe.game.rules import Rules
from mmpipe.parsing.settings import WHOLE, Section, checked, load_yaml
from mmpipe.parsing.text import decode_text
from mmpipe.parsing.values import printable, shown, to_int
from mmpipe.version import __version__

#: The value of `input.fields.split` that stands for the split in each file's path.
FROM_PATH = "_path"
#: Every pair of splits is compared, and has an entry in the summary.
MOST_SPLITS = 256

_SPLIT_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_SPLITS = {
    word + ending: split
    for split, words in _SPLIT_WORDS.items()
    for word in words
    for ending in ("", "set")
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def shared_words(paths: Sequence[str]) -> tuple[str, ...]:
    """Return the split words that all the paths have, and which so tell none of them apart.

    >>> shared_words(["train/test_cases.csv", "val/test_cases.csv"])
    ('test',)
    """
    each = list(map(_words, paths))
    counts = {word: min((words.count(word) for words in each), default=0) for word in _SPLITS}
    return tuple(word for word, count in counts.items() for _ in range(count))


def split_of(path: str, shared: Collection[str] = ()) -> str | None:
    """Return the split that a path names last, apart from the `shared` words.

    >>> [split_of(path) for path in ("games_val2.csv", "eval/TrainSet.csv", "latest.csv")]
    ['validation', 'train', None]
    >>> [split_of(path) for path in ("training_set.csv", "testset.csv", "Evaluation/a.csv")]
    ['train', 'test', 'test']
    """
    words = _words(path)
    for word in shared:
        if word in words:
            words.remove(word)
    return _SPLITS[words[-1]] if words else None


def _words(path: str) -> list[str]:
    return [word for word in map(str.lower, _WORD.findall(path)) if word in _SPLITS]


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
        return replace(self, input=_with_split(self.input, literal))


def _with_split(settings: InputConfig, split: str) -> InputConfig:
    fields = settings.fields.model_copy(update={"split": split})
    return settings.model_copy(update={"fields": fields})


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
    fail_on: FailOn = Field(default=dict.fromkeys(DEFAULT_GATES, 0.0))
    """What makes the run exit 1: a list, or a mapping to the share that is tolerated.

    The default also has `leak`, wherever leaks are sought.
    """
    gates: GatesConfig = GatesConfig()
    export: ExportConfig | None = None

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
    def _sections_agree(self) -> Self:
        if self.input.generate and self.rules is None:
            raise ValueError("input.generate needs rules")
        if self.input.generate and len(self.input.path) > 1:
            raise ValueError("input.generate needs one input.path, not a list")
        # The files are not listed yet, and their paths may name splits.
        self._with_splits(paths_name_splits=True)._check_kinds(ValueError)
        for name in self.gates.per:
            if name not in ("source", *self.output.group_by):
                raise ValueError(f"gates.per: {shown(name)} must be source, or in output.group_by")
        if self.input.fields.key and not self.input.fields.options:
            raise ValueError("input.fields.key needs input.fields.options")
        if self.verify.explain and self.output.puzzles == "faulty":
            reason = "whose diagnosis reads sound records"
            raise ValueError(f"output.puzzles: faulty cannot go with verify.explain, {reason}")
        return self

    def _check_kinds(self, error: type[Exception]) -> None:
        """Refuse to select records that the run does not seek: such a gate passes any dataset."""
        needs = {}
        if self.verify.duplicates == "none":
            levels = "verify.duplicates: exact, reordered, renamed or secret"
            needs = {"duplicate": levels, "leak": levels}
        if self.input.fields.split is None:
            needs["leak"] = "input.fields.split, or files whose paths name two splits"
        if self.input.fields.key is None:
            needs["wrong_key"] = "input.fields.options and input.fields.key"
        for key, kinds in ("fail_on", self.fail_on), ("export.drop", self._dropped_kinds):
            for kind in kinds:
                if kind in needs:
                    raise error(f"{key}: {kind} needs {needs[kind]}")

    @property
    def _dropped_kinds(self) -> tuple[RecordKind, ...]:
        return self.export.drop if self.export else ()

    def settled(self, paths_name_splits: bool) -> Self:
        """Return the config with the defaults that depend on splits. Raises ConfigError."""
        settled = self._with_splits(paths_name_splits)
        settled._check_kinds(ConfigError)
        return settled

    def _with_splits(self, paths_name_splits: bool) -> Self:
        if not (split := self.input.fields.split or (FROM_PATH if paths_name_splits else None)):
            return self
        verify, fail_on = self.verify, self.fail_on
        if "duplicates" not in verify.model_fields_set:
            values = dict(verify) | {"duplicates": "exact"}  # and it still counts as not set
            verify = VerifyConfig.model_construct(verify.model_fields_set, **values)
        if "fail_on" not in self.model_fields_set and verify.duplicates != "none":
            fail_on = {**fail_on, "leak": 0.0}
        section = _with_split(self.input, split)
        return self.model_copy(update={"input": section, "verify": verify, "fail_on": fail_on})

    @property
    def seeks_duplicate_ids(self) -> bool:
        """Whether the run needs its pass over the whole dataset, with or without puzzle keys."""
        return self.verify.duplicates != "none" or self.asks_about_ids

    @property
    def asks_about_ids(self) -> bool:
        """Whether a setting, and not only a default, has the run look for repeated ids."""
        is_set = "duplicates" in self.verify.model_fields_set and self.verify.duplicates != "none"
        return is_set or "duplicate_id" in (*self.fail_on, *self._dropped_kinds)

    @property
    def keeps_groups(self) -> bool:
        """Whether a later stage needs each record's groups."""
        return bool(self.output.group_by) and (self.verify.explain or self.seeks_duplicate_ids)

    def redacted(self) -> dict[str, Any]:
        """Return the settings as plain values, without credentials."""
        return dict(redact_config(self.model_dump(mode="json", exclude_none=True)))

    def spec(self, rules: Rules | None) -> VerifySpec:
        """The settings that decide each result. `rules` are this config's, with their word list."""
        reading = {key: getattr(self.input, key) for key in InputConfig.model_fields}
        return VerifySpec(
            rules=rules,
            input=InputConfig(**reading),
            verify=self.verify,
            keep=tuple(dict.fromkeys(self.output.keep)),
            group_by=tuple(dict.fromkeys(self.output.group_by)),
            puzzles=self.output.puzzles,
        )


def load_config(path: str | Path, overrides: Sequence[str] = ()) -> Config:
    """Read a config file, and apply `KEY=VALUE` overrides. Raises ConfigError."""
    path = local_path(path, "the config")
    return config_from(_read_settings(path), path.parent, overrides)


def config_from(
    settings: Mapping[str, Any], folder: Path = Path(), overrides: Sequence[str] = ()
) -> Config:
    """Validate settings, whose relative paths start at `folder`. Those of overrides start here."""
    return checked(Config, settle(settings, folder, overrides))


# Loading

Settings = dict[str, Any]

_LARGEST_CONFIG = 16 << 20
_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
PATHS = (
    *("input.path", "output.path", "export.path", "export.rejects"),
    *("rules.codes", "rules.codes.path", "rules.guesses", "rules.guesses.path"),
    "cluster.scheduler_file",
)
#: Regular expressions and JMESPath, which neither YAML nor `${NAME}` may touch.
_EXPRESSIONS = re.compile(r"input\.(pattern|ignore|records|fields\..+)")
_STORAGE_OPTIONS = re.compile(r"(input|output|export)\.storage_options")
_STORAGE_OPTION = re.compile(rf"{_STORAGE_OPTIONS.pattern}\..+")
#: Storage options that stay text even when they look like a number.
_TEXT_OPTION = re.compile(r"(key|secret|pass\w*|token|user|name|account|project|profile|_id)$")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _read_settings(path: Path) -> Settings:
    """Read a YAML config into plain mappings, lists and text. Raises ConfigError."""
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_CONFIG + 1)
        if len(data) > _LARGEST_CONFIG:
            raise ConfigError(f"{path} is too large to be a config")
        text = decode_text(data)
    except OSError as error:
        raise ConfigError(f"cannot read the config {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not a config: it is not UTF-8 text") from None
    settings = load_yaml(text, str(path))
    if not isinstance(settings, dict):
        raise ConfigError(f"{path} is not a config: that is a mapping, with input and output")
    return settings


def settle(settings: Mapping[str, Any], folder: Path, overrides: Sequence[str]) -> Settings:
    """Apply overrides, expand `${NAME}`, and make paths absolute, starting at `folder`.

    Overrides come first, so that a variable in a value that they replace need not be set.
    """
    merged, overridden = dict(settings), []
    for override in overrides:
        key, value = _parse_override(override)
        merged = _with_value(merged, key.split("."), value)
        overridden.append(key)

    def resolve(key: str, value: Any) -> Any:
        if _STORAGE_OPTIONS.fullmatch(key):
            _check_options(key, value)
        if isinstance(value, Mapping):
            return {name: resolve(f"{key}.{name}", each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            if key in ("rules.codes", "rules.guesses"):  # the codes themselves
                return list(value)
            return [resolve(key, each) for each in value]
        if isinstance(value, os.PathLike):
            value = path_text(value, key)
        if not isinstance(value, str) or _EXPRESSIONS.fullmatch(key):
            return value
        value = _expand_variables(key, value)
        if key in PATHS:
            given_here = any(f"{key}.".startswith(f"{each}.") for each in overridden)
            return _absolute_path(value, Path() if given_here else folder)
        return _typed_option(key, value) if _STORAGE_OPTION.fullmatch(key) else value

    return {key: resolve(str(key), value) for key, value in merged.items()}


def _parse_override(override: str) -> tuple[str, Any]:
    """Split `KEY=VALUE`, reading the value as YAML unless it is a path, secret or expression."""
    key, equals, text = override.partition("=")
    key = key.strip()
    if not equals or not all(key.split(".")) or re.search(r"storage_options.*[:\s]", key):
        raise ConfigError("--set takes KEY=VALUE, as in --set cluster.workers=4")
    origin = printable(f"--set {key}")
    if text in ("", "null"):
        return key, None
    is_mark = key.startswith("input.csv.") and len(text) == 1  # YAML has its own use for | and #
    if _EXPRESSIONS.fullmatch(key) or is_mark or text.startswith("${"):
        return key, text
    if key in PATHS or _STORAGE_OPTION.fullmatch(key):
        # A glob or a password is rarely valid YAML, so only a list or a mapping is read as such.
        if text[0] + text[-1] in ("[]", "{}"):
            with suppress(ConfigError):
                return key, load_yaml(text, origin)
        return key, text
    return key, load_yaml(text, origin)


def _with_value(settings: Settings, keys: list[str], value: Any) -> Settings:
    """Return a copy with one nested key set, expanding any shorthand on the way to it."""
    key, *rest = keys
    if not rest:
        return {**settings, key: value}
    inner = settings.get(key)
    if key == "rules" and isinstance(inner, str):
        inner = {"preset": inner}
    elif key == "fail_on" and not isinstance(inner, Mapping):
        gates = DEFAULT_GATES if inner is None else inner
        inner = dict.fromkeys(map(str, gates if isinstance(gates, list | tuple) else [gates]), 0)
    section = dict(inner) if isinstance(inner, Mapping) else {}
    return {**settings, key: _with_value(section, rest, value)}


def _expand_variables(key: str, text: str) -> str:
    def value(variable: re.Match[str]) -> str:
        name = variable[1]
        if name not in os.environ:
            raise ConfigError(printable(f"{key}: the environment variable {name} is not set"))
        if key in PATHS and not os.environ[name]:  # "${DATA}/" would be the whole disk
            raise ConfigError(f"{key}: the environment variable {name} is empty")
        return os.environ[name]

    return _VARIABLE.sub(value, text)


def _absolute_path(path: str, folder: Path) -> str:
    if "://" in path or path in ("", "-"):
        return path
    if "\0" in path:
        raise ConfigError("a path cannot hold a null character")
    parts = (folder.absolute() / os.path.expanduser(path)).parts
    # After a link, `..` means the parent of the link's target, so it cannot simply be cancelled.
    last_up = max((at for at, part in enumerate(parts) if part == ".."), default=0)
    return os.path.join(os.path.realpath(Path(*parts[: last_up + 1])), *parts[last_up + 1 :])


def _check_options(key: str, options: object) -> None:
    """Refuse what is no mapping of names, before an error elsewhere can quote a secret in it."""
    if options is None:
        return
    if not isinstance(options, Mapping) or any(re.search(r"[:=\s]", str(name)) for name in options):
        raise ConfigError(f"{key}: must be a mapping, as in {{anon: true, profile: nightly}}")


def _typed_option(key: str, text: str) -> object:
    """Convert a storage option to a flag or number. fsspec would take "false" for true."""
    if _TEXT_OPTION.search(key):
        return text
    if (flag := _FLAGS.get(text.lower())) is not None:
        return flag
    if re.fullmatch(r"0|[1-9][0-9]{0,17}", text):
        return int(text)
    return float(text) if re.fullmatch(r"[0-9]+\.[0-9]+", text) else text
