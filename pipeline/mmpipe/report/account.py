"""One result as lines of text: the layout that `check` and `show` share."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from mmpipe.audit.evidence import logged_score, result_rules
from mmpipe.game.codes import read_code
from mmpipe.game.notation import describe_score
from mmpipe.game.rules import Rules
from mmpipe.game.scoring import score
from mmpipe.parsing.phrases import agreeing, clipped, joined
from mmpipe.parsing.values import printable
from mmpipe.results.result import Result, Turn

_LONGEST_RECORD = 400
_RIGHT_ALIGNED = ("turn", "codes left")


def heading(result: Result) -> str:
    """Say where a record is in the dataset.

    >>> heading(Result(verdict="feasible", source="games.csv", row=7, id="a1"))
    'games.csv, row 7, id a1'
    """
    name = "" if result.id is None else f", id {clipped(result.id)}"
    return f"{printable(result.source or '')}, row {result.row}{name}"


def account(result: Result) -> list[str]:
    """Return the verdict, the board and the explanation, safe to print. Nothing is solved."""
    contradicted = _contradicted(result)
    lines = [*_verdict(result), *_findings(result, list(contradicted))]
    if result.history:
        lines += ["", *_aligned(_board(result, contradicted))]
    if result.explanation:
        lines += ["", result.explanation]
    return list(map(printable, lines))


def codes_that_fit(result: Result) -> str:
    """Say how many codes fit, or at least how many.

    >>> codes_that_fit(Result(verdict="feasible", count=2, count_exact=False))
    'at least 2 codes fit'
    """
    fit = agreeing(result.count or 0, "code fits", "codes fit")
    return fit if result.count_exact else f"at least {fit}"


def _verdict(result: Result) -> Iterator[str]:
    match result.verdict:
        case "invalid":
            yield f"invalid ({result.error_code}): {result.error}"
            yield f"record: {clipped(result.record or '', _LONGEST_RECORD)}"
        case "unknown":
            yield "unknown: the budget ran out with no code found and no proof that none fits"
        case "infeasible":
            yield "infeasible: no code fits"
        case "feasible":
            yield f"feasible: {codes_that_fit(result)}"
            if examples := result.examples:
                are_all = result.count_exact and result.count == len(examples)
                yield f"examples: {', '.join(examples if are_all else [*examples, '...'])}"


def _findings(result: Result, contradicted: Sequence[int]) -> Iterator[str]:
    if result.conflict:
        yield f"turns in conflict: {', '.join(map(str, result.conflict))}"
    if contradicted:
        turns = "turn" if len(contradicted) == 1 else "turns"
        yield f"wrong secret: {result.secret} contradicts {turns} {joined(contradicted)}"
    elif result.secret is not None:
        yield f"secret: {result.secret} fits every turn"
    if result.expected_ok is False:
        yield "wrong label: the dataset expects another verdict or count"
    if result.key_ok is False:
        fitting = [chr(ord("A") + at) for at, fits in enumerate(result.options_fit or ()) if fits]
        yield f"wrong key: the options that fit are {', '.join(fitting) or 'none'}"
    if result.answer_verdict:
        yield f"answer: {result.answer_verdict}"
    if result.skipped_turns:
        yield f"turns skipped: {', '.join(map(str, result.skipped_turns))}"


def _contradicted(result: Result) -> dict[int, str]:
    """Return the feedback that the secret gives, for each turn that is logged with another."""
    if result.secret is None or result.rules is None:
        return {}
    rules = result_rules(result.rules)
    secret = read_code(result.secret, rules)
    return {
        number: given
        for number, turn in enumerate(result.history or (), 1)
        if (given := describe_score(rules, score(rules, secret, read_code(turn.guess, rules))))
        != _feedback(rules, turn)
    }


def _feedback(rules: Rules, turn: Turn) -> str:
    return describe_score(rules, logged_score(rules, dict(turn)))


def _board(result: Result, contradicted: dict[int, str]) -> dict[str, list[str]]:
    """Return the board's columns, by their titles."""
    rules, history = result_rules(result.rules or ""), result.history or []
    numbers = range(1, len(history) + 1)

    def notes(number: int) -> Iterator[str]:
        if number in (result.conflict or ()):
            yield "in conflict"
        if number in contradicted:
            yield f"the secret gives {contradicted[number]}"

    columns = {
        "turn": list(map(str, numbers)),
        "guess": [printable(turn.guess) for turn in history],
        "feedback": [_feedback(rules, turn) for turn in history],
        "codes left": ["?" if left is None else f"{left:,}" for left in result.remaining or ()],
        "": ["; ".join(notes(number)) for number in numbers],
    }
    return {title: cells for title, cells in columns.items() if cells}


def _aligned(columns: dict[str, list[str]]) -> list[str]:
    """Lay out a table by the width of its cells on a terminal, where an emoji takes two."""

    def padded(title: str, cells: list[str]) -> Iterator[str]:
        width = max(map(cell_len, [title, *cells]))
        for cell in (title, *cells):
            gap = " " * (width - cell_len(cell))
            yield gap + cell if title in _RIGHT_ALIGNED else cell + gap

    rows = zip(*(padded(title, cells) for title, cells in columns.items()), strict=True)
    return ["  ".join(row).rstrip() for row in rows]
