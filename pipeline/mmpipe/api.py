"""The public functions and `Game`. Heavy imports wait until they are needed."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from mmpipe.config.run import VerifySpec
from mmpipe.config.sections import VerifyConfig
from mmpipe.errors import ConfigError
from mmpipe.game.codes import score_codes
from mmpipe.game.history import plain_turn
from mmpipe.game.record import Context, Record, read_record
from mmpipe.game.rules import Rules
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.json_text import dump_json
from mmpipe.parsing.settings import checked
from mmpipe.parsing.values import plain
from mmpipe.read.wordlist import load_rules
from mmpipe.results.result import Result, Turn
from mmpipe.results.verify import invalid_result, verify_record

if TYPE_CHECKING:
    import pyarrow as pa
    from distributed import Client

    from mmpipe.grading.play import Grade
    from mmpipe.summary.summary import Summary

WrittenRules = str | Mapping[str, Any]
WrittenHistory = Sequence[Any] | Mapping[Any, Any]
WrittenCode = str | int | Sequence[str | int]


class VerifyKeys(TypedDict, total=False):
    examples: int
    count: Literal["exact", "unique"]
    explain: bool
    play: bool
    duplicates: Literal["none", "exact", "reordered", "renamed", "secret"]
    budget_seconds: float
    validation: Literal["fast", "every-row"]


class Game:
    """One game's rules and word list, loaded once. Threads may share it, and it can be pickled.

    >>> game = Game("mastermind")
    >>> game.grade([game.score("AFDE", "ADFE")], "AEFD").remaining
    6
    """

    def __init__(self, rules: WrittenRules) -> None:
        """Raises ConfigError."""
        self._rules = _load(rules)
        self._context = Context(self._rules)

    def __repr__(self) -> str:
        return f"Game({self._rules.json})"

    def score(self, secret: WrittenCode, guess: WrittenCode) -> Turn:
        """Return the feedback that a guess gets from a secret. Raises ConfigError."""
        return Turn.model_validate(
            plain_turn(self._rules, *score_codes(self._rules, secret, guess))
        )

    def verify(
        self, history: WrittenHistory, secret: WrittenCode | None = None, **keys: Unpack[VerifyKeys]
    ) -> Result:
        """Verify one puzzle. A faulty history or secret is an `invalid` result."""
        spec = _spec(keys)
        fields = {"history": history} if secret is None else {"history": history, "secret": secret}
        try:
            return verify_record(self._record(fields), spec)
        except Invalid as fault:
            return invalid_result(fault, dump_json(plain(fields)))

    def grade(self, history: WrittenHistory, guess: object) -> "Grade":
        """Grade a next guess. A bad guess is not `legal`; a bad history raises ConfigError."""
        from mmpipe.grading.play import grade_guess

        try:
            return grade_guess(self._rules, self._record({"history": history}).history, guess)
        except Invalid as fault:
            raise ConfigError(f"the history is invalid: {fault}") from None

    def _record(self, fields: Mapping[str, object]) -> Record:
        with suppress(Invalid):
            return read_record(fields, context=self._context)
        # It may only have held NumPy arrays or Turns.
        return read_record({k: plain(v) for k, v in fields.items()}, context=self._context)


def verify(
    history: WrittenHistory,
    rules: WrittenRules,
    secret: WrittenCode | None = None,
    **keys: Unpack[VerifyKeys],
) -> Result:
    """Verify one puzzle. A faulty history is an `invalid` result; faulty rules raise.

    >>> verify({175286: 2, 293416: 3, 654321: 0}, rules="six-digit").count
    330
    """
    return Game(rules).verify(history, secret, **keys)


def verify_table(
    table: Any, rules: WrittenRules | None = None, **keys: Unpack[VerifyKeys]
) -> "pa.Table":
    """Verify an Arrow, pandas or polars table in this process: a result for each row, in order."""
    from mmpipe.results.verify import verify_frame

    return verify_frame(table, replace(_spec(keys), rules=None if rules is None else _load(rules)))


def score(secret: WrittenCode, guess: WrittenCode, rules: WrittenRules) -> Turn:
    """Return the feedback that a guess gets from a secret.

    >>> score("AFDE", "ADFE", rules="mastermind")
    Turn(guess='ADFE', marks=None, exact=2, misplaced=2, common=None)
    """
    return Game(rules).score(secret, guess)


def run(
    config: str | PathLike[str] | Mapping[str, Any],
    client: "Client | None" = None,
    *,
    fresh: bool = False,
) -> "Summary":
    """Run a config, given as a file or a mapping, on the caller's Dask client if there is one.

    Relative paths in a mapping start at the working directory. `fresh` redoes every shard.
    Raises ConfigError, RunError or LockedError. A tripped gate is `passed == False`.
    """
    from mmpipe.config.run import config_from, load_config
    from mmpipe.job.run import run_job

    settings = config_from(config) if isinstance(config, Mapping) else load_config(fspath(config))
    return run_job(settings, client=client, fresh=fresh)


def _load(written: WrittenRules) -> Rules:
    rules = load_rules(written)
    for warning in rules.warnings:
        warnings.warn(warning, stacklevel=3)
    return rules


def _spec(keys: Mapping[str, Any]) -> VerifySpec:
    """Validate the keys of `verify`, once for each set of plain values."""
    is_plain = all(type(value) in (bool, int, float, str) for value in keys.values())
    return (_cached_spec if is_plain else _cached_spec.__wrapped__)(**keys)


@lru_cache(maxsize=64, typed=True)
def _cached_spec(**keys: object) -> VerifySpec:
    return VerifySpec(verify=checked(VerifyConfig, keys))
