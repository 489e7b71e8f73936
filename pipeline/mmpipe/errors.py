"""The exceptions that reach a caller. A bad record is never one: it is an `invalid` result."""

import errno
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path


class Error(Exception):
    """The base of everything that mmpipe raises."""


class ConfigError(Error):
    """A wrong call or config, or an input path that matches no file. Nothing was changed."""


class RunError(Error):
    """The work did not finish. What did is kept, and running again resumes."""


class LockedError(Error):
    """Another run holds the output."""


class Fatal(RunError):
    """Raised by a task to stop the run, as the other tasks would fail in the same way."""


class Misunderstood(ConfigError, Fatal):
    """The settings do not fit the dataset as a whole. It stops the run, and names the setting."""


class TransientError(RunError):
    """A fault that outlasted its retries, but may pass: the same work is worth trying later."""


class StorageError(RunError, OSError):
    """A remote store's refusal, which a retry would only repeat."""


_STORAGE_LIBRARIES = ("aiohttp", "aiobotocore", "azure", "botocore", "gcsfs", "paramiko", "s3fs")

_TRANSIENT_STATUSES = (408, 409, 429, 500, 502, 503, 504, 509)
#: S3 and its imitations send these with status 400 or 403.
_TRANSIENT_CODES = {
    *("SlowDown", "Throttling", "ThrottlingException", "ThrottledException", "RequestThrottled"),
    *("RequestThrottledException", "TooManyRequestsException", "RequestLimitExceeded"),
    *("BandwidthLimitExceeded", "RequestTimeout", "XAmzContentSHA256Mismatch"),
}
_TRANSIENT_ERRNOS = (errno.ESTALE, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ENETDOWN)
#: Classes go by name, as the libraries that define them need not be installed.
_TRANSIENT_CLASSES = {
    *("TransientError", "ConnectionError", "TimeoutError", "IncompleteRead"),
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
    *("HTTPClientError", "IncompleteReadError", "ResponseParserError"),  # botocore
    *("ServiceRequestError", "ServiceResponseError"),  # Azure
}
_TERMINAL_CLASSES = {"Fatal", "StorageError", "SSLError"}


def is_transient(error: BaseException) -> bool:
    """Whether trying again may help, as after a lost connection or a server's 503.

    >>> is_transient(ConnectionResetError()), is_transient(PermissionError())
    (True, False)
    """
    classes = {kind.__name__ for cause in causes(error) for kind in type(cause).__mro__}
    if classes & _TERMINAL_CLASSES:
        return False
    return (
        bool(classes & _TRANSIENT_CLASSES)
        or http_status(error) in _TRANSIENT_STATUSES
        or any(_answer(cause, "Error").get("Code") in _TRANSIENT_CODES for cause in causes(error))
        or getattr(error, "errno", None) in _TRANSIENT_ERRNOS
    )


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an exception, then the one that it was raised from, and so on."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def http_status(error: BaseException) -> int | None:
    """Return the HTTP status behind an exception. fsspec reports many as FileNotFoundError."""
    for cause in causes(error):
        status = (
            _answer(cause, "ResponseMetadata").get("HTTPStatusCode")
            or getattr(cause, "status", None)  # aiohttp
            or getattr(getattr(cause, "response", None), "status_code", None)  # Azure, and httpx
            or getattr(cause, "code", None)  # gcsfs
        )
        if isinstance(status, int):
            return status
    return None


def _answer(error: BaseException, section: str) -> Mapping[str, object]:
    """Return a section of the server's answer, if this is one of botocore's errors."""
    response = getattr(error, "response", None)
    return response.get(section, {}) if isinstance(response, Mapping) else {}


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
