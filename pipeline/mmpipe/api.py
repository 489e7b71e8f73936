"""The public functions and `Game`. Only `run` loads what a job needs."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

import pyarrow as pa

from mmpipe.config.input import InputConfig, InputSection
from mmpipe.config.run import VerifySpec, config_from, load_config
from mmpipe.config.sections import DuplicateLevel, VerifyConfig
from mmpipe.engine.batch import History
from mmpipe.engine.best import Strategy
from mmpipe.errors import ConfigError
from mmpipe.game.codes import score_codes
from mmpipe.game.history import plain_turn
from mmpipe.game.record import Context, Record, read_record
from mmpipe.game.rules import Rules
from mmpipe.game.verdicts import Invalid
from mmpipe.grading.play import BestGuess, Grade, choose_guess, grade_guess
from mmpipe.parsing.json_text import dump_json
from mmpipe.parsing.settings import checked
from mmpipe.parsing.values import plain
from mmpipe.read.wordlist import load_rules
from mmpipe.results.result import Result, Turn
from mmpipe.results.verify import invalid_result, verify_frame, verify_record

if TYPE_CHECKING:
    from distributed import Client

    from mmpipe.summary.summary import Summary

WrittenRules = str | Mapping[str, Any]
WrittenHistory = Sequence[Any] | Mapping[Any, Any]
WrittenCode = str | int | Sequence[str | int]

#: The keys of `input` that say where a file is and how to take it apart.
_FILE_KEYS = {"format", "encoding", "records", "csv", "id_scope"}
_FILE_KEYS |= InputSection.model_fields.keys() - InputConfig.model_fields.keys()


class VerifyKeys(TypedDict, total=False):
    examples: int
    count: Literal["exact", "unique"]
    explain: bool
    play: bool | Literal["best"]
    duplicates: DuplicateLevel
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

    def grade(self, history: WrittenHistory, guess: object) -> Grade:
        """Grade a next guess. A bad guess is not `legal`; a bad history raises ConfigError."""
        return grade_guess(self._rules, self._history(history), guess)

    def best(
        self, history: WrittenHistory, strategy: Strategy = "entropy", *, budget_seconds: float = 10
    ) -> BestGuess | None:
        """Return the legal guess that tells the most or, by `minimax`, has the least worst case.

        Ties go to a guess that could be the secret, then to the first in alphabet order. Returns
        None if no code or turn is left, or the game is too large for the budget. A bad history
        raises ConfigError.

        >>> Game("mastermind").best([], "minimax").guess
        'AABB'
        """
        seconds = _spec({"budget_seconds": budget_seconds}).verify.budget_seconds
        return choose_guess(self._rules, self._history(history), strategy, seconds)

    def _history(self, written: WrittenHistory) -> History:
        try:
            return self._record({"history": written}).history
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
    table: Any,
    rules: WrittenRules | None = None,
    *,
    input: Mapping[str, Any] | None = None,
    **keys: Unpack[VerifyKeys],
) -> pa.Table:
    """Verify an Arrow, pandas or polars table in this process: a result for each row, in order.

    `input` has the keys of a config's `input` that map records, such as `fields` and `pattern`.
    """
    spec = replace(_spec(keys), rules=None if rules is None else _load(rules))
    return verify_frame(table, spec if input is None else replace(spec, input=_mapping(input)))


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
    from mmpipe.job.run import run_job

    settings = config_from(config) if isinstance(config, Mapping) else load_config(fspath(config))
    return run_job(settings, client=client, fresh=fresh)


def _load(written: WrittenRules) -> Rules:
    rules = load_rules(written)
    for warning in rules.warnings:
        warnings.warn(warning, stacklevel=3)
    return rules


def _mapping(written: Mapping[str, Any]) -> InputConfig:
    for key in written if isinstance(written, Mapping) else ():
        if key in _FILE_KEYS:
            raise ConfigError(f"input.{key} is only for files, and verify_table is given records")
    mapping = checked(InputConfig, written, "input")
    if mapping.fields.key and not mapping.fields.options:
        raise ConfigError("input.fields.key needs input.fields.options")
    return mapping


def _spec(keys: Mapping[str, Any]) -> VerifySpec:
    """Validate the keys of `verify`, once for each set of plain values."""
    is_plain = all(type(value) in (bool, int, float, str) for value in keys.values())
    return (_cached_spec if is_plain else _cached_spec.__wrapped__)(**keys)


@lru_cache(maxsize=64, typed=True)
def _cached_spec(**keys: object) -> VerifySpec:
    return VerifySpec(verify=checked(VerifyConfig, keys))
