"""The public functions. Each imports what it needs, so that `import mmpipe` stays quick."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from mmpipe.config.spec import VerifySpec
from mmpipe.config.verify import VerifyConfig
from mmpipe.errors import ConfigError
from mmpipe.game import scoring
from mmpipe.game.codes import read_guess, read_secret
from mmpipe.game.faults import Invalid
from mmpipe.game.record import read_record
from mmpipe.game.rules import Code, Rules, Score
from mmpipe.game.turns import plain_turn
from mmpipe.parsing.json_text import dump_json
from mmpipe.parsing.sections import checked
from mmpipe.parsing.values import plain
from mmpipe.read.wordlist import load_rules
from mmpipe.results.result import Result, Turn
from mmpipe.results.single import invalid_result, verify_record

if TYPE_CHECKING:
    import pyarrow as pa
    from distributed import Client

    from mmpipe.audit.summary import Summary

WrittenRules = str | Mapping[str, Any]
WrittenCode = str | int | Sequence[str | int]


class VerifyKeys(TypedDict, total=False):
    examples: int
    count: Literal["exact", "unique"]
    explain: bool
    budget_seconds: float
    validation: Literal["fast", "every-row"]


def verify(
    history: Sequence[Any] | Mapping[Any, Any], rules: WrittenRules, **keys: Unpack[VerifyKeys]
) -> Result:
    """Verify one puzzle. A faulty history is an `invalid` result; faulty rules raise.

    >>> verify({175286: 2, 293416: 3, 654321: 0}, rules="six-digit").count
    330
    """
    game = load_rules(rules)
    spec = VerifySpec(game, verify=checked(VerifyConfig, keys))
    with suppress(Invalid):
        return verify_record(read_record({"history": history}, game), spec)
    fields = {"history": plain(history)}  # it may only have held NumPy arrays or Turns
    try:
        return verify_record(read_record(fields, game), spec)
    except Invalid as fault:
        return invalid_result(fault, dump_json(fields))


def verify_table(
    table: Any, rules: WrittenRules | None = None, **keys: Unpack[VerifyKeys]
) -> "pa.Table":
    """Verify an Arrow, pandas or polars table in this process: a result for each row, in order."""
    from mmpipe.results.frames import verify_frame

    game = None if rules is None else load_rules(rules)
    return verify_frame(table, VerifySpec(game, verify=checked(VerifyConfig, keys)))


def score(secret: WrittenCode, guess: WrittenCode, rules: WrittenRules) -> Turn:
    """Return the feedback that a guess gets from a secret.

    >>> score("AFDE", "ADFE", rules="mastermind")
    Turn(guess='ADFE', marks=None, exact=2, misplaced=2, common=None)
    """
    return Turn.model_validate(plain_turn(*scored(secret, guess, rules)))


def scored(secret: object, guess: object, rules: WrittenRules) -> tuple[Rules, Code, Score]:
    """Return the rules, the guess and its score. Raises ConfigError."""
    game = load_rules(rules)
    try:
        hidden, tried = read_secret(plain(secret), game), read_guess(plain(guess), game)
    except Invalid as fault:
        raise ConfigError(fault.message) from None
    return game, tried, scoring.score(game, hidden, tried)


def run(config: str | PathLike[str], client: "Client | None" = None) -> "Summary":
    """Run a config file, on the caller's Dask client if one is given.

    Raises ConfigError, RunError or LockedError. A tripped `fail_on` is `passed == False`.
    """
    from mmpipe.config.run import load_config
    from mmpipe.job.run import run_job

    return run_job(load_config(fspath(config)), client=client)
