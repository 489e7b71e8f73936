"""`mmpipe check`: one puzzle from the command line."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from mmpipe.cli.exits import complain
from mmpipe.config.spec import VerifySpec
from mmpipe.config.verify import VerifyConfig
from mmpipe.errors import ConfigError
from mmpipe.game.faults import Invalid
from mmpipe.game.notation import describe_score
from mmpipe.game.record import Record, read_record
from mmpipe.game.rules import Rules
from mmpipe.parsing.json_text import dump_json
from mmpipe.parsing.values import printable, shown
from mmpipe.read.wordlist import load_rules
from mmpipe.results.result import Result, columns_for
from mmpipe.results.single import invalid_result, verify_record

_EXITS = {"feasible": 0, "infeasible": 1, "invalid": 2, "unknown": 3}


def check_puzzle(written_rules: str, turns: Sequence[str], as_json: bool) -> int:
    """Print one puzzle's result, and return the exit code of its verdict."""
    rules = load_rules(written_rules)
    spec = VerifySpec(rules, verify=VerifyConfig(explain=True))
    fields = {"history": [_turn(text, rules) for text in turns]}
    try:
        record = read_record(fields, rules)
    except Invalid as fault:
        result = invalid_result(fault, dump_json(fields))
        if not as_json:
            complain(f"invalid ({fault.code}): {fault}")
    else:
        result = verify_record(record, spec)
        if not as_json:
            print(*map(printable, _account(record, result)), sep="\n")
    if as_json:
        print(result.model_dump_json(include=set(columns_for(spec))))
    return _EXITS[result.verdict]


def _turn(text: str, rules: Rules) -> tuple[str, str]:
    guess, equals, feedback = text.rpartition("=") if "=" in rules.numbers else text.partition("=")
    if not equals:
        raise ConfigError(f"{shown(text)} is not GUESS=FEEDBACK, such as ADFE=ooxx or ADFE=2,2")
    return guess, feedback


def codes_that_fit(result: Result) -> str:
    """Say how many codes fit, as in "at least 2 codes fit"."""
    fit = "1 code fits" if result.count == 1 else f"{result.count or 0:,} codes fit"
    return fit if result.count_exact else f"at least {fit}"


def _account(record: Record, result: Result) -> Iterator[str]:
    if result.verdict == "unknown":
        yield "unknown: the budget ran out with no code found and no proof that none fits"
    elif result.verdict == "infeasible":
        yield "infeasible: no code fits"
    else:
        yield f"feasible: {codes_that_fit(result)}"
        all_listed = result.count_exact and result.count == len(result.examples or ())
        more = "" if all_listed else ", ..."
        yield f"examples: {', '.join(result.examples or ())}{more}"
    if result.conflict:
        yield f"turns in conflict: {', '.join(map(str, result.conflict))}"
    if record.history:
        yield from ("", *_board(record, result))
    if result.explanation:
        yield from ("", result.explanation)


def _board(record: Record, result: Result) -> Iterator[str]:
    rules = record.rules
    rows = [("turn", "guess", "feedback", "codes left", "")]
    turns = zip(record.history, result.remaining or (), strict=True)
    for number, ((guess, score), left) in enumerate(turns, 1):
        note = "in conflict" if number in (result.conflict or ()) else ""
        count = "?" if left is None else f"{left:,}"
        rows.append(
            (str(number), rules.format_code(guess), describe_score(rules, score), count, note)
        )
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, widths, (True, False, False, True, False), strict=True)
        padded = ((" " * (width - cell_len(cell)), cell, right) for cell, width, right in cells)
        yield "  ".join(pad + cell if right else cell + pad for pad, cell, right in padded).rstrip()
