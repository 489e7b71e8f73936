"""Reading a config file, and applying overrides, environment variables and absolute paths."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmpipe.config.credentials import path_text
from mmpipe.config.sections import DEFAULT_GATES
from mmpipe.errors import ConfigError
from mmpipe.parsing.settings import load_yaml
from mmpipe.parsing.text import decode_text
from mmpipe.parsing.values import printable

Settings = dict[str, Any]

_LARGEST_CONFIG = 16 << 20
_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
PATHS = (
    *("input.path", "output.path", "export.path", "export.rejects"),
    *("rules.codes", "rules.codes.path", "rules.guesses", "rules.guesses.path"),
    "cluster.scheduler_file",
)
#: Regular expressions and JMESPath, which neither YAML nor `${NAME}` may touch.
_EXPRESSIONS = re.compile(r"input\.(pattern|records|fields\..+)")
_STORAGE_OPTIONS = re.compile(r"(input|output|export)\.storage_options")
_STORAGE_OPTION = re.compile(rf"{_STORAGE_OPTIONS.pattern}\..+")
#: Storage options that stay text even when they look like a number.
_TEXT_OPTION = re.compile(r"(key|secret|pass\w*|token|user|name|account|project|profile|_id)$")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def read_settings(path: Path) -> Settings:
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
    if _EXPRESSIONS.fullmatch(key) or text.startswith("${"):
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
        gates = DEFAULT_GATES if inner is None else inner if isinstance(inner, list) else [inner]
        inner = dict.fromkeys(map(str, gates), 0)
    return {
        **settings,
        key: _with_value(dict(inner) if isinstance(inner, Mapping) else {}, rest, value),
    }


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
