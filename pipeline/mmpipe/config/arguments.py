"""Refuse the mistaken arguments that may hold a credential, without quoting them."""

import re
from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path

from mmpipe.errors import ConfigError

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
