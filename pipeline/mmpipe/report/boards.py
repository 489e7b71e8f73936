"""A faulty result laid out as a game board, with the turns at fault marked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mmpipe.audit.evidence import logged_score, result_rules
from mmpipe.engine.batch import History
from mmpipe.engine.diagnosis.conflict import quick_conflict
from mmpipe.game.codes import read_code
from mmpipe.game.notation import describe_score
from mmpipe.game.rules import Code, Rules, Score
from mmpipe.game.scoring import score
from mmpipe.parsing.phrases import clipped, joined
from mmpipe.parsing.values import counted

_MOST_TURNS = 12
_MOST_PEGS = 8
_MARK_NAMES = ("absent", "misplaced", "exact")


class Tile(NamedTuple):
    symbol: str
    mark: str = ""


class Line(NamedTuple):
    number: int
    skipped: int  # turns left out just before this one
    tiles: list[Tile]
    pegs: list[str]
    logged: str
    fault: str  # empty for a turn that is not at fault


@dataclass
class Board:
    name: str
    place: str
    verdict: str
    faults: list[str]
    note: str = ""
    record: str = ""
    game: str = ""
    secret: list[Tile] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    skipped: int = 0  # turns left out after the last line
    wide: bool = False


def board(row: Mapping[str, Any]) -> Board:
    """From a row of results, with or without the columns of `explain`."""
    flags = {"wrong_secret": row["secret_ok"], "wrong_label": row["expected_ok"]}
    made = Board(
        name=f"Row {row['row']:,}" if row["id"] is None else clipped(row["id"], 80),
        place=f"{clipped(row['source'] or '', 120)}, row {row['row']:,}",
        verdict=row["verdict"],
        faults=[row["error_code"]] * bool(row["error_code"])
        + [name for name, fine in flags.items() if fine is False],
    )
    faults: dict[int, str] = {}
    if row["history"] is None:
        made.record = clipped(row["record"] or "", 400)
    else:
        rules = result_rules(row["rules"])
        history = [(read_code(t["guess"], rules), logged_score(rules, t)) for t in row["history"]]
        secret = None if row["secret"] is None else read_code(row["secret"], rules)
        faults = _faults(rules, history, secret, row)
        _lay_out(made, rules, history, secret, faults)
    made.note = clipped(row["error"] or row.get("explanation") or _note(row, faults), 500)
    return made


def _faults(
    rules: Rules, history: History, secret: Code | None, row: Mapping[str, Any]
) -> dict[int, str]:
    """What is wrong with each turn at fault, by its number."""
    turns = list(enumerate(history, 1))
    if secret is not None:
        scores = ((number, told, score(rules, secret, guess)) for number, (guess, told) in turns)
        return {
            number: f"the secret gives {describe_score(rules, right)}"
            for number, told, right in scores
            if right != told
        }
    if row["verdict"] == "invalid":
        return {n: "out of range" for n, (_, s) in turns if min(s) < 0 or sum(s) > rules.length}
    if row["verdict"] != "infeasible":
        return {}
    conflict = row.get("conflict") or quick_conflict(rules, history)
    if len(conflict) == 1:
        return {conflict[0]: "no code gives this"}
    suspects = row.get("suspects") or []
    return {n: "in conflict" + "; the rest fit without it" * (n in suspects) for n in conflict}


def _note(row: Mapping[str, Any], faults: Mapping[int, str]) -> str:
    turns = counted(len(faults), "turn").capitalize()
    if 0 < len(faults) <= _MOST_TURNS:
        turns = f"Turn{'s' * (len(faults) > 1)} {joined(list(faults))}"
    notes = []
    if row["secret_ok"] is False:
        notes.append(f"{turns} {'does' if len(faults) == 1 else 'do'} not fit the secret.")
        if row["verdict"] == "feasible":
            notes.append("Another code fits them all, so only the secret shows the fault.")
    elif faults:
        together = {1: "", 2: "both "}.get(len(faults), "all ")
        notes.append(f"{turns} cannot {together}be right.")
    elif row["verdict"] == "infeasible":
        hint = " Set verify.explain=true to find the turns in conflict." * ("conflict" not in row)
        notes.append(f"No code fits every turn.{hint}")
    elif row["verdict"] == "unknown":
        notes.append("The budget ran out with no code and no proof.")
    if row["expected_ok"] is False:
        label = "infeasible" if row["verdict"] == "feasible" else "feasible"
        notes.append(f"It is labelled {label}, but is {row['verdict']}.")
    return " ".join(notes)


def _lay_out(
    made: Board, rules: Rules, history: History, secret: Code | None, faults: Mapping[int, str]
) -> None:
    """Of a long history, show the turns at fault first, and then the earliest."""
    made.game = f"{rules.length} of {counted(rules.symbols, 'symbol')}, {rules.feedback}"
    made.wide = rules.length * max(map(len, rules.alphabet)) > 12
    made.secret = _tiles(rules, secret or b"", None)
    numbers = sorted(range(1, len(history) + 1), key=lambda number: number not in faults)
    last = 0
    for number in sorted(numbers[:_MOST_TURNS]):
        guess, told = history[number - 1]
        tiles = _tiles(rules, guess, told if rules.feedback == "positional" else None)
        logged, fault = describe_score(rules, told), faults.get(number, "")
        made.lines.append(Line(number, number - last - 1, tiles, _pegs(rules, told), logged, fault))
        last = number
    made.skipped = len(history) - last


def _tiles(rules: Rules, code: Code, marks: Score | None) -> list[Tile]:
    return [
        Tile(clipped(rules.alphabet[symbol], 12), _MARK_NAMES[marks[place]] if marks else "")
        for place, symbol in enumerate(code)
    ]


def _pegs(rules: Rules, told: Score) -> list[str]:
    drawable = rules.length <= _MOST_PEGS and min(told) >= 0 and sum(told) <= _MOST_PEGS
    if rules.feedback not in ("pegs", "exact") or not drawable:
        return []
    pegs = ["exact"] * told[0] + ["misplaced"] * sum(told[1:])
    return pegs + ["absent"] * (rules.length - len(pegs))
