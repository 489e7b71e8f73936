"""Refuse the mistaken arguments that may hold a credential, without quoting them."""

import re
from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path

from mmpipe.errors import ConfigError

_URL = re.compile(r"[A-Za-z][\w+.:-]+:/")  # a Path has already lost the second slash
_SETTING = re.compile(r"(input|output|export|cluster)\.[\w.]+=")


def local_path(given: str | PathLike[str], what: str) -> Path:
    """Return the path of a local file. Raises ConfigError for a URL."""
    text = fspath(given)
    refuse_settings([text])
    if _URL.match(text) and ("://" in text or not Path(text).parent.is_dir()):
        raise ConfigError(f"{what} must be a local file, not a URL")
    return Path(text)


def refuse_settings(arguments: Iterable[str]) -> None:
    """Raise ConfigError for a KEY=VALUE that stands where a file should."""
    for argument in arguments:
        if (key := _SETTING.match(argument)) and not Path(argument).exists():
            raise ConfigError(f"{key[0]}... is a setting, not a file: put --set before it")
