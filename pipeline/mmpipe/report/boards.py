"""Lay out one result as a game board, with the turns at fault marked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, assert_never

from rich.cells import cell_len

from mmpipe.diagnosis.conflict import quick_conflict
from mmpipe.diagnosis.evidence import logged_score, result_rules
from mmpipe.engine.batch import History
from mmpipe.game.codes import read_code
from mmpipe.game.notation import describe_score
from mmpipe.game.rules import Code, Rules, Score
from mmpipe.game.scoring import score
from mmpipe.parsing.phrases import agreeing, clipped, joined
from mmpipe.parsing.values import counted, printable
from mmpipe.results.result import Result, Turn

_MAX_TURNS = 12
_MAX_PEGS = 8
_MARK_NAMES = ("absent", "misplaced", "exact")


class Tile(NamedTuple):
    """One symbol of a code, with its mark in a positional game."""

    symbol: str
    mark: str = ""


class BoardTurn(NamedTuple):
    """One turn as it is drawn."""

    number: int
    skipped: int  # turns left out just before this one
    tiles: list[Tile]
    pegs: list[str]
    logged: str
    fault: str  # empty for a turn that is not at fault


@dataclass
class Board:
    """A puzzle as it is drawn. A record that could not be read has its text instead of turns."""

    name: str
    place: str
    verdict: str
    faults: list[str]
    note: str = ""
    record: str = ""
    game: str = ""
    secret: list[Tile] = field(default_factory=list)
    lines: list[BoardTurn] = field(default_factory=list)
    skipped: int = 0  # turns left out after the last line
    wide: bool = False


def board(row: Mapping[str, Any]) -> Board:
    """Lay out a result row, which may or may not have the columns of `explain`."""
    errors = [row["error_code"]] if row["error_code"] else []
    checks = {
        "wrong_secret": row["secret_ok"],
        "wrong_label": row["expected_ok"],
        "wrong_key": row.get("key_ok"),
    }
    drawn = Board(
        name=f"Row {row['row']:,}" if row["id"] is None else clipped(row["id"], 80),
        place=f"{clipped(row['source'] or '', 120)}, row {row['row']:,}",
        verdict=row["verdict"],
        faults=errors + [name for name, ok in checks.items() if ok is False],
    )
    faults: dict[int, str] = {}
    if row["history"] is None:
        drawn.record = clipped(row["record"] or "", 400)
    else:
        rules = result_rules(row["rules"])
        history = [(read_code(t["guess"], rules), logged_score(rules, t)) for t in row["history"]]
        secret = None if row["secret"] is None else read_code(row["secret"], rules)
        faults = _faults(rules, history, secret, row)
        _lay_out(drawn, rules, history, secret, faults)
    note = row["error"] or row.get("explanation") or _note(row, faults)
    drawn.note = clipped(f"{_key_note(row)} {note}".strip(), 500)
    return drawn


def _faults(
    rules: Rules, history: History, secret: Code | None, row: Mapping[str, Any]
) -> dict[int, str]:
    """Map the number of each turn at fault to what is wrong with it."""
    turns = list(enumerate(history, 1))
    if secret is not None:
        scores = (
            (number, logged, score(rules, secret, guess)) for number, (guess, logged) in turns
        )
        return {
            number: f"the secret gives {describe_score(rules, right)}"
            for number, logged, right in scores
            if right != logged
        }
    if row["verdict"] == "invalid":
        return {n: "out of range" for n, (_, s) in turns if min(s) < 0 or sum(s) > rules.length}
    if row["verdict"] != "infeasible":
        return {}
    conflict = row.get("conflict") or quick_conflict(rules, history)
    if len(conflict) == 1:
        return {conflict[0]: "no code gives this"}
    suspects = row.get("suspects") or []
    return {
        number: "in conflict; the rest fit without it" if number in suspects else "in conflict"
        for number in conflict
    }


def _note(row: Mapping[str, Any], faults: Mapping[int, str]) -> str:
    """Describe the fault in a sentence or two, for a row that has no explanation of its own."""
    turns = counted(len(faults), "turn").capitalize()
    if 0 < len(faults) <= _MAX_TURNS:
        turns = f"{'Turns' if len(faults) > 1 else 'Turn'} {joined(list(faults))}"
    notes = []
    if row["secret_ok"] is False:
        notes.append(f"{turns} {'does' if len(faults) == 1 else 'do'} not fit the secret.")
        if row["verdict"] == "feasible":
            notes.append("Another code fits them all, so only the secret shows the fault.")
    elif faults:
        together = {1: "", 2: "both "}.get(len(faults), "all ")
        notes.append(f"{turns} cannot {together}be right.")
    elif row["verdict"] == "infeasible":
        notes.append("No code fits every turn.")
        if "conflict" not in row:
            notes.append("Set verify.explain=true to find the turns in conflict.")
    elif row["verdict"] == "unknown":
        notes.append("The budget ran out with no code and no proof.")
    if row["expected_ok"] is False:
        fit = agreeing(row["count"], "code fits", "codes fit")
        fit = fit if row["count_exact"] else f"at least {fit}"
        notes.append(f"It is {row['verdict']} ({fit}), and its label or count says otherwise.")
    return " ".join(notes)


def _key_note(row: Mapping[str, Any]) -> str:
    if row.get("key_ok") is not False:
        return ""
    fitting = [number for number, fits in enumerate(row["options_fit"]) if fits]
    names = [chr(ord("A") + number) if number < 26 else str(number) for number in fitting]
    if len(names) > 1:
        return f"Options {joined(names)} fit, so the key is not the only right one."
    return f"Only option {names[0]} fits, and it is not the key." if names else "No option fits."


def _lay_out(
    drawn: Board, rules: Rules, history: History, secret: Code | None, faults: Mapping[int, str]
) -> None:
    """Fill in the board's turns. A long history keeps those at fault, and then the earliest."""
    drawn.game = f"{rules.length} of {counted(rules.symbols, 'symbol')}, {rules.feedback}"
    drawn.wide = rules.length * max(map(len, rules.alphabet)) > 12
    drawn.secret = _tiles(rules, secret or b"", None)
    numbers = sorted(range(1, len(history) + 1), key=lambda number: number not in faults)
    last = 0
    for number in sorted(numbers[:_MAX_TURNS]):
        guess, logged = history[number - 1]
        marks, pegs = _drawn_score(rules, logged)
        tiles = _tiles(rules, guess, marks)
        text, fault = describe_score(rules, logged), faults.get(number, "")
        drawn.lines.append(BoardTurn(number, number - last - 1, tiles, pegs, text, fault))
        last = number
    drawn.skipped = len(history) - last


def _tiles(rules: Rules, code: Code, marks: Score | None) -> list[Tile]:
    return [
        Tile(clipped(rules.alphabet[symbol], 12), _MARK_NAMES[marks[place]] if marks else "")
        for place, symbol in enumerate(code)
    ]


def _drawn_score(rules: Rules, logged: Score) -> tuple[Score | None, list[str]]:
    """Return how a score is drawn: as marks on the tiles, as pegs beside them, or neither."""
    match rules.feedback:
        case "positional":
            return logged, []
        case "pegs" | "exact":
            return None, _pegs(rules, logged)
        case "common":
            return None, []
        case _:
            assert_never(rules.feedback)


def _pegs(rules: Rules, logged: Score) -> list[str]:
    if rules.length > _MAX_PEGS or min(logged) < 0 or sum(logged) > _MAX_PEGS:
        return []
    pegs = ["exact"] * logged[0] + ["misplaced"] * sum(logged[1:])
    return pegs + ["absent"] * (rules.length - len(pegs))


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
