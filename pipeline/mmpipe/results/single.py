"""The result of one record, without Arrow: for `Game`, `mmpipe check` and `mmpipe score`."""

from mmpipe.config.spec import VerifySpec
from mmpipe.errors import ConfigError
from mmpipe.game.codes import read_guess, read_secret
from mmpipe.game.faults import Invalid
from mmpipe.game.record import Record
from mmpipe.game.rules import Code, Rules, Score
from mmpipe.game.scoring import score
from mmpipe.parsing.values import plain
from mmpipe.results.rejections import Rejection
from mmpipe.results.result import COLUMNS, Result, columns_for


def verify_record(record: Record, spec: VerifySpec) -> Result:
    """Solve a valid record."""
    # Imported here, so that an invalid record does not wait for numba.
    from mmpipe.results.findings import Findings
    from mmpipe.results.values import to_python
    from mmpipe.validate.puzzles import Collector

    collector = Collector(record.rules)
    collector.add(0, record)
    findings = Findings(collector.puzzles(), spec)
    row = {
        name: to_python(values)[0]
        for name, column in columns_for(spec).items()
        if column.valid and (values := column.valid(findings)) is not None
    }
    return Result(id=record.id, **row)


def invalid_result(fault: Invalid, text: str) -> Result:
    """Return the result of a record that has this fault, and came as this text."""
    rejection = Rejection(fault, text)
    row = {name: column.invalid(rejection) for name, column in COLUMNS.items() if column.invalid}
    return Result.model_validate(row)


def score_codes(rules: Rules, secret: object, guess: object) -> tuple[Code, Score]:
    """Read a secret and a guess, and return the guess and its score. Raises ConfigError."""
    try:
        hidden, tried = read_secret(plain(secret), rules), read_guess(plain(guess), rules)
    except Invalid as fault:
        raise ConfigError(fault.message) from None
    return tried, score(rules, hidden, tried)
