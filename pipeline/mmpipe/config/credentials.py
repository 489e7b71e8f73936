"""Keep credentials out of messages, summaries and reports."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from mmpipe.errors import ConfigError, Error, RunError, format_error
from mmpipe.parsing.values import printable

HIDDEN = "***"

#: Every other storage option is treated as a secret.
_HARMLESS_OPTIONS = frozenset({"endpoint_url", "region_name", "host", "profile", "project"})
_SHORTEST_SECRET = 4  # hiding less would garble a message
_LONGEST_MESSAGE = 2000

_LOGIN = re.compile(r"(?<=://)(?:[^/\s]*|[^/\s:]*:(?!\d+/).*)@")
_QUERY = re.compile(r"(://[^\s?]*\?)([^\s=]*=\S*)")


def redact_url(text: str) -> str:
    """Hide the login and query of each URL in a text.

    >>> redact_url("sftp://ann:pa/ss@host:22/ab.csv")
    'sftp://***@host:22/ab.csv'
    >>> redact_url("https://host/a.csv?signature=f00d"), redact_url("s3://bucket/day-?.csv")
    ('https://host/a.csv?***', 's3://bucket/day-?.csv')
    """
    return _QUERY.sub(rf"\1{HIDDEN}", _LOGIN.sub(f"{HIDDEN}@", text))


def redact_config(value: Any, hide: bool = False) -> Any:
    """Return a dumped config with its credentials hidden."""
    if isinstance(value, Mapping):
        return {key: redact_config(each, _is_secret(key, hide)) for key, each in value.items()}
    if isinstance(value, list):
        return [redact_config(each, hide) for each in value]
    if hide and not isinstance(value, bool):
        return HIDDEN
    return redact_url(value) if isinstance(value, str) else value


def find_secrets(value: Any, hide: bool = False) -> Iterator[str]:
    """Yield what `redact_config` hides, in each form in which a library may quote it."""
    if isinstance(value, Mapping) or hasattr(value, "model_dump"):  # --help must not load pydantic
        for key, each in dict(value).items():
            yield from find_secrets(each, _is_secret(key, hide))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from find_secrets(each, hide)
    elif isinstance(value, str):
        found = [value] if hide else []
        for login in _LOGIN.findall(value):
            found.append(login[:-1].split(":", 1)[-1])
        for _, query in _QUERY.findall(value):
            found += [query, *(each for _, each in parse_qsl(query))]
        yield from (form for secret in found for form in (secret, unquote(secret)))


def scrub(text: str, secrets: Iterable[str]) -> str:
    """Hide the given secrets in a text, and those of any URL."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, HIDDEN)
    return redact_url(text)


def _is_secret(key: str, in_options: bool) -> bool:
    return key == "storage_options" or (in_options and key not in _HARMLESS_OPTIONS)


def redact(text: str, settings: object) -> str:
    """Make a message safe to show and to store. `settings` is a config, or a lone URL."""
    return printable(scrub(text, set(find_secrets(settings))))[:_LONGEST_MESSAGE]


@contextmanager
def redacted_errors(settings: object, doing: str = "") -> Iterator[None]:
    """Turn any exception into one of mmpipe's, with no secret in its message or its cause."""
    try:
        yield
    except Error as error:
        error.args = (redact(str(error), settings), *error.args[1:])
        raise error from None
    except Exception as error:
        message = f"{doing}: {format_error(error)}" if doing else format_error(error)
        cause = None if any(find_secrets(settings)) else error
        raise RunError(redact(message, settings)) from cause


_URL = re.compile(r"[A-Za-z][\w+.:-]+:/")  # a Path has already lost the second slash
_SETTING = re.compile(r"((input|output|export|cluster)\.|[\w.]*storage_option)[\w.]+=")


def local_path(given: str | PathLike[str], what: str) -> Path:
    """Return the path of a local file. Raises ConfigError for a URL."""
    text = fspath(given)
    refuse_settings([text])
    if _is_url(text):
        raise ConfigError(f"{what} must be a local file, not a URL")
    return Path(text)


def path_text(given: PathLike[str], key: str) -> str:
    """Return a path object's text. Raises ConfigError for a URL that `pathlib` has damaged."""
    if "://" not in (text := fspath(given)) and _is_url(text):
        raise ConfigError(f"{key}: give a URL as text, since a Path drops one of its slashes")
    return text


def refuse_settings(arguments: Iterable[str]) -> None:
    """Raise ConfigError for a KEY=VALUE that stands where a file should."""
    for argument in arguments:
        if (key := _SETTING.match(argument)) and not Path(argument).exists():
            raise ConfigError(f"{key[0]}... is a setting, not a file: put --set before it")


def _is_url(text: str) -> bool:
    return bool(_URL.match(text)) and ("://" in text or not Path(text).parent.is_dir())
