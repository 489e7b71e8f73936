"""Requests to a remote store: retrying the transient faults, and explaining the others."""

import logging
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple, TypeVar

from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    stop_after_delay,
    wait_random_exponential,
)

from mmpipe.config.redaction import redact
from mmpipe.errors import (
    ConfigError,
    Error,
    Fatal,
    StorageError,
    TransientError,
    causes,
    http_status,
    is_transient,
)

Answer = TypeVar("Answer")

RETRY_SECONDS = 45.0
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.1, 5.0
_TRIES_IN_AN_OUTAGE = 2
_OUTAGE_MEMORY_SECONDS = 30.0

_UNKNOWN_OPTION = re.compile(r"unexpected keyword argument '(\w+)")
_STATUS_PHRASES = {status.value: status.phrase for status in HTTPStatus}

_log = logging.getLogger("mmpipe")


class _GivenUp(NamedTuple):
    """A request that ran out of retries."""

    target: str
    when: float


#: For each store that has not answered since, the last request that this process gave up.
_outages: dict[str, _GivenUp] = {}


@dataclass(frozen=True)
class Request:
    """What is being asked of a store, as errors tell it."""

    setting: str  # such as `input.path`
    verb: str
    target: str  # the URL of the file or folder
    url: str  # the store's own
    options: object

    def send(self, call: Callable[[], Answer]) -> Answer:
        """Make the call, with retries. It must be safe to repeat, as only its answer may be lost.

        Raises TransientError when the retries run out, and Fatal if that has just happened for
        another file too. A missing file is FileNotFoundError, unless it was to be written.
        """
        outage = _outages.get(self.url)
        if outage and time.monotonic() > outage.when + _OUTAGE_MEMORY_SECONDS:
            outage = None
        retrying = Retrying(
            retry=retry_if_exception(is_transient),
            wait=wait_random_exponential(_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS),
            stop=stop_after_attempt(_TRIES_IN_AN_OUTAGE)
            if outage
            else stop_after_delay(RETRY_SECONDS),
            before_sleep=self._log_retry,
            reraise=True,
        )
        _outages.pop(self.url, None)
        try:
            return retrying(call)
        except Error:
            raise
        except Exception as error:
            if is_transient(error):
                raise self._give_up(error, outage) from None
            if self.verb != "write" and _is_missing(error):
                raise
            raise option_error(self.setting, error) or StorageError(self._tell(error)) from None

    def _give_up(self, error: Exception, outage: _GivenUp | None) -> Error:
        _outages[self.url] = _GivenUp(self.target, time.monotonic())
        if outage and outage.target != self.target:
            return Fatal(f"{self._tell(error)}; the store has stopped answering")
        return TransientError(f"{self._tell(error)}; retrying did not help")

    def _log_retry(self, state: RetryCallState) -> None:
        if error := state.outcome and state.outcome.exception():
            _log.debug("%s; retrying", self._tell(error))

    def _tell(self, error: BaseException) -> str:
        message = f"{self.setting}: cannot {self.verb} {self.target}: {_cause(error)}"
        return redact(message, {"url": self.url, "storage_options": self.options})


def option_error(setting: str, error: BaseException) -> ConfigError | None:
    """Return the error for a mistyped storage option, if that is what a library raised."""
    for cause in causes(error):
        if isinstance(cause, TypeError) and (found := _UNKNOWN_OPTION.search(str(cause))):
            side = setting.partition(".")[0]
            return ConfigError(f"{side}.storage_options: this store has no option {found[1]!r}")
    return None


def _is_missing(error: Exception) -> bool:
    """Whether a file does not exist. fsspec says so of any HTTP request that fails."""
    if not isinstance(error, FileNotFoundError):
        return False
    if status := http_status(error):
        return status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
    return all(isinstance(cause, FileNotFoundError | KeyError) for cause in causes(error))


def _cause(error: BaseException) -> str:
    """Describe what went wrong, with the HTTP status if there was one."""
    *_, root = causes(error)
    said = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
    text = getattr(error, "strerror", None) or str(said) or type(root).__name__
    if (status := http_status(error)) is None:
        return text
    phrase = _STATUS_PHRASES.get(status, "")
    detail = getattr(root, "message", None) or text
    return f"HTTP {status} {phrase}" if detail == phrase else f"HTTP {status} {phrase} ({detail})"
