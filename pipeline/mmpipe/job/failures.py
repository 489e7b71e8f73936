"""Exceptions as one clear sentence, with no credential in it."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mmpipe.errors import Error, RunError
from mmpipe.job.secrets import find_secrets, scrub
from mmpipe.parsing.values import printable

_LONGEST = 2000
_STORAGE_LIBRARIES = ("aiohttp", "aiobotocore", "azure", "botocore", "gcsfs", "paramiko", "s3fs")


class Failed(NamedTuple):
    """What a piece of work gives in place of its result."""

    error: str


class Fatal(RunError):
    """Raised by a piece of work when the rest could fare no better."""


def sentence(error: BaseException) -> str:
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return f"the disk is full ({error.strerror})"
        cause = error.strerror or str(error) or type(error).__name__
        return f"{error.filename}: {cause}" if error.filename else cause
    if type(error).__module__.startswith(_STORAGE_LIBRARIES):
        return str(error) or type(error).__name__
    places = [
        f"{Path(f.filename).name}:{f.lineno}" for f in traceback.extract_tb(error.__traceback__)
    ]
    return f"internal error: {type(error).__name__}: {error} (at {' < '.join(places[:-4:-1])})"


def public(text: str, settings: object) -> str:
    """A message that is safe to show and to store. `settings` is a config, or a lone URL."""
    return printable(scrub(text, set(find_secrets(settings))))[:_LONGEST]


@contextmanager
def explained(settings: object, doing: str = "") -> Iterator[None]:
    """Let out only mmpipe's own errors, and nothing in them or behind them that is secret."""
    try:
        yield
    except Error as error:
        error.args = (public(str(error), settings), *error.args[1:])
        raise error from None
    except Exception as error:
        message = public(f"{doing}: {sentence(error)}" if doing else sentence(error), settings)
        has_secrets = any(find_secrets(settings))
        raise RunError(message) from None if has_secrets else error
