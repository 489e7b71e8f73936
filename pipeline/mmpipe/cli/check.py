"""`mmpipe check`: one puzzle from the command line."""

from collections.abc import Sequence

from mmpipe.cli.exits import complain
from mmpipe.cli.rules import rules_from_option
from mmpipe.config.run import VerifySpec
from mmpipe.config.sections import VerifyConfig
from mmpipe.errors import ConfigError
from mmpipe.game.record import read_record
from mmpipe.game.rules import Rules
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.json_text import dump_json
from mmpipe.parsing.phrases import printable_json
from mmpipe.parsing.values import shown
from mmpipe.report.boards import Board
from mmpipe.results.result import columns_for
from mmpipe.results.verify import invalid_result, verify_record

_EXITS = {"feasible": 0, "infeasible": 1, "invalid": 2, "unknown": 3}
_WRONG_SECRET = 1


def check_puzzle(
    written_rules: str, turns: Sequence[str], as_json: bool, secret: str | None = None
) -> int:
    """Print one puzzle's result, and return the exit code of its verdict or its wrong secret."""
    rules = rules_from_option(written_rules)
    spec = VerifySpec(rules, verify=VerifyConfig(explain=True))
    fields: dict[str, object] = {"history": [_turn(text, rules) for text in turns]}
    if secret is not None:
        fields["secret"] = secret
    try:
        result = verify_record(read_record(fields, rules), spec)
    except Invalid as fault:
        result = invalid_result(fault, dump_json(fields))
    if as_json:
        print(printable_json(result.model_dump_json(include=set(columns_for(spec)))))
    elif result.verdict == "invalid":
        complain(Board(result).lines()[0])
    else:
        print(*Board(result).lines(), sep="\n")
    return _WRONG_SECRET if result.secret_ok is False else _EXITS[result.verdict]


def _turn(text: str, rules: Rules) -> tuple[str, str]:
    guess, equals, feedback = text.rpartition("=") if "=" in rules.numbers else text.partition("=")
    if not equals:
        raise ConfigError(f"{shown(text)} is not GUESS=FEEDBACK, such as ADFE=ooxx or ADFE=2,2")
    return guess, feedback
