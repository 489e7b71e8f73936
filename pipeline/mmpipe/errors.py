"""The exceptions that reach a caller. A bad record is never one: it is an `invalid` result."""

import errno
import traceback
from pathlib import Path


class Error(Exception):
    """The base of everything that mmpipe raises."""


class ConfigError(Error):
    """A wrong call or config, or an input path that matches no file. Nothing was changed."""


class RunError(Error):
    """The work did not finish. What did is kept, and running again resumes."""


class LockedError(Error):
    """Another run holds the output."""


_STORAGE_LIBRARIES = ("aiohttp", "aiobotocore", "azure", "botocore", "gcsfs", "paramiko", "s3fs")


class Fatal(RunError):
    """Raised by a task to stop the run, as the other tasks would fail in the same way."""


def format_error(error: BaseException) -> str:
    """Describe an exception in one line. An unexpected one also says where it was raised."""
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
