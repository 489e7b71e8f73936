"""Parse a history: a list of turns, an object of lists, or a map from guess to score."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mmpipe.game.codes import PAD_ZEROS_ADVICE, read_code, read_guess
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.game.hard_mode import Hints
from mmpipe.game.notation import is_remark, perfect_score
from mmpipe.game.rules import MAX_TURNS, Code, Rules, Score
from mmpipe.game.scoring import is_win, score
from mmpipe.game.turns import has_score, present, read_score, score_names, written_scores
from mmpipe.parsing.json_text import from_pairs, pairs_of
from mmpipe.parsing.values import absent, shown

_CELL_SYMBOLS = frozenset({"letter", "char", "character", "symbol", "digit", "key", "value"})
_CELL_MARKS = frozenset(
    {"state", "status", "result", "mark", "color", "colour", "feedback", "evaluation", "hint"}
)
_SURELY_SHORTER = 3  # this many short guesses and no full one are not chance


@dataclass(frozen=True)
class Missed:
    """Stands in a history for a line of text that looks like a turn, but was not read as one."""

    line: str


@dataclass(frozen=True)
class Unanswered:
    """Ends a history whose text stops at a guess."""

    guess: str


class ParsedHistory(list[tuple[Code, Score]]):
    """Each turn's guess and score, and what reading them found."""

    skipped: tuple[int, ...] = ()  # the numbers of the written turns that were left out
    derived: tuple[int, ...] = ()  # the indices of the turns that the secret scored
    won: bool = False  # the last guess is known to be the secret, even if it is no turn
    unanswered: bool = False  # the last guess got no reply, and so is no turn

    def written_number(self, index: int) -> int:
        """Return a turn's number in the record, where skipped turns count too."""
        number = index + 1
        for skipped in self.skipped:
            number += skipped <= number
        return number


def read_history(
    written: object,
    rules: Rules,
    secret: Code | None = None,
    pad_zeros: bool = False,
    skip_bad_turns: bool = False,
    scorer: Callable[[], Code] | None = None,
) -> ParsedHistory:
    """Parse a history, or raise Invalid. `Record` checks the scores' range.

    `secret` only tells whether a last guess with no score won. With `scorer`, any turn that has
    no score gets it from the code that this returns.
    """
    turns = _turns(written, rules, scorer is not None)
    if not skip_bad_turns:
        _check_max_turns(len(turns), rules)
    history, hints = ParsedHistory(), Hints(rules) if rules.hard_mode else None
    for number, turn in enumerate(turns, 1):
        try:
            fields = turn_fields(turn, rules, bare=scorer is not None)
            guess = _read_guess(fields, rules, pad_zeros, hints)
            if isinstance(turn, Unanswered) or (scorer and not has_score(fields, rules)):
                told = None
            elif number == len(turns):
                told = _last_score(fields, guess, secret, rules)
            else:
                told = read_score(fields, guess, rules)
        except Invalid as fault:
            if not skip_bad_turns:
                cause = _with_fitting_advice(fault.message, turns, rules)
                raise Invalid(fault.code, f"turn {number}: {cause}") from None
            history.skipped += (number,)
            continue
        if told is None:
            if scorer is None:
                history.unanswered, history.won = True, guess == secret
                break
            told = score(rules, scorer(), guess)
            history.derived += (len(history),)
        history.append((guess, told))
        history.won = is_win(rules, told)
        if hints is not None:
            hints.add(guess, told)
    _check_max_turns(len(history), rules)
    return history


def _last_score(
    turn: Mapping[Any, Any], guess: Code, secret: Code | None, rules: Rules
) -> Score | None:
    """Return the last turn's score, or None if it is the secret and got no reply.

    Any other guess needs a score, as a blank field cannot be told from a score that was lost.
    """
    try:
        return read_score(turn, guess, rules)
    except Invalid as fault:
        replies = written_scores(turn, rules)
        if not all(is_remark(reply, rules) for reply in replies):
            raise
        if guess == secret:
            return perfect_score(rules) if replies else None
        if secret is None and replies:
            cause = f"the reply to {rules.format_code(guess)} is no score ({fault.message})"
            advice = "if it announces a win, add it to rules.notation.win"
            raise Invalid(fault.code, f"{cause}; {advice}") from None
        raise


def _turns(written: object, rules: Rules, bare: bool) -> Sequence[Any]:
    if isinstance(written, Mapping):
        pairs = [pair for pair in pairs_of(written) if not absent(pair[1])]
        zipped = _zipped(pairs, rules, bare)
        written = pairs if zipped is None else zipped
    if not isinstance(written, list | tuple):
        hint = "; to find turns in text, set input.pattern" if isinstance(written, str) else ""
        raise Invalid(ErrorCode.BAD_HISTORY, f"history: {shown(written)} is no list of turns{hint}")
    if len(written) > MAX_TURNS:
        raise Invalid(ErrorCode.TOO_LARGE, f"history: more than the limit of {MAX_TURNS:,} turns")
    return written


def _zipped(pairs: list[tuple[Any, Any]], rules: Rules, bare: bool) -> list[Any] | None:
    """Return the turns of an object of lists, or None if it is a map from guess to score."""
    names = {"guess", *score_names(rules.feedback)}
    lists = [(k, v) for k, v in pairs if str(k).lower() in names and isinstance(v, list | tuple)]
    keys = [str(key).lower() for key, _ in lists]
    if "guess" not in keys or (len(keys) == 1 and not bare):  # "guess" may be a guessed word
        return None
    if len({len(values) for _, values in lists}) > 1:
        lengths = ", ".join(f"{key} has {len(values)}" for key, values in lists)
        raise Invalid(ErrorCode.BAD_HISTORY, f"history: its lists differ in length: {lengths}")
    rows = zip(*(values[: MAX_TURNS + 1] for _, values in lists), strict=True)
    return [from_pairs(list(zip(keys, row, strict=True))) for row in rows]


def _check_max_turns(turns: int, rules: Rules) -> None:
    if rules.max_turns is not None and turns > rules.max_turns:
        cause = f"{turns} turns, but the rules have max_turns: {rules.max_turns}"
        raise Invalid(ErrorCode.BAD_HISTORY, f"history: {cause}")


def turn_fields(turn: object, rules: Rules, bare: bool) -> Mapping[Any, Any]:
    """Return a turn as an object. If `bare`, it may be a guess alone. Raises Invalid."""
    if isinstance(turn, dict | Mapping):
        return turn
    if isinstance(turn, Unanswered):
        return {"guess": turn.guess}
    if isinstance(turn, Missed):
        cause = f"input.pattern does not read all of {shown(turn.line)}, which looks like a turn"
        raise Invalid(ErrorCode.BAD_HISTORY, f"{cause}; if it is none, set input.ignore")
    if isinstance(turn, list | tuple) and turn and all(isinstance(c, Mapping) for c in turn):
        return {"guess": _cells(turn, _CELL_SYMBOLS), "marks": _cells(turn, _CELL_MARKS)}
    if bare and not absent(turn) and (not isinstance(turn, list | tuple) or _is_code(turn, rules)):
        return {"guess": turn}
    if isinstance(turn, list | tuple) and len(turn) >= (1 if bare else 2):
        rest = turn[1:] if any(not absent(item) for item in turn[1:]) or not bare else [None]
        return {"guess": turn[0], "feedback": rest[0] if len(rest) == 1 else rest}
    hint = "; to find turns in text, set input.pattern" if isinstance(turn, str) else ""
    raise Invalid(ErrorCode.BAD_HISTORY, f"{shown(turn)} is not a guess with a score{hint}")


def _cells(cells: Sequence[Mapping[Any, Any]], names: frozenset[str]) -> list[Any]:
    """Return one field of each cell, such as `{"letter": "c", "state": "absent"}`."""
    found = [[v for k, v in pairs_of(cell) if str(k).lower() in names] for cell in cells]
    for cell, values in zip(cells, found, strict=True):
        if len(values) != 1:
            cause = f"a cell needs one letter and one state; it has {present(cell)}"
            raise Invalid(ErrorCode.BAD_HISTORY, cause)
    return [value for (value,) in found]


def _is_code(symbols: Sequence[Any], rules: Rules) -> bool:
    with suppress(ValueError):
        return bool(read_code(symbols, rules))
    return False


def written_guess(turn: Mapping[Any, Any]) -> object:
    """Return a turn's guess as it was written. Raises Invalid."""
    guesses = [v for k, v in pairs_of(turn) if str(k).lower() == "guess" and not absent(v)]
    if not guesses:
        raise Invalid(ErrorCode.MISSING_FIELD, f"no guess; it has {present(turn)}")
    if len(guesses) > 1:
        raise Invalid(ErrorCode.BAD_GUESS, "more than one guess")
    return guesses[0]


def _read_guess(
    turn: Mapping[Any, Any], rules: Rules, pad_zeros: bool, hints: Hints | None
) -> Code:
    guess = read_guess(written := written_guess(turn), rules, pad_zeros)
    if hints is not None and (objection := hints.objection(guess)):
        raise Invalid(ErrorCode.BAD_GUESS, f"guess {shown(written)} {objection} (hard_mode)")
    return guess


def _with_fitting_advice(message: str, turns: Sequence[Any], rules: Rules) -> str:
    """Advise `rules.length` where every guess is equally short: padding would spoil that game."""
    if not message.endswith(PAD_ZEROS_ADVICE):
        return message
    guesses = []
    for turn in turns:
        with suppress(Invalid):
            guesses.append(written_guess(turn_fields(turn, rules, bare=True)))
    texts = [guess.strip() for guess in guesses if isinstance(guess, str)]
    if len(lengths := set(map(len, texts))) != 1:
        return message
    advice = f"set rules.length to {lengths.pop()}"
    if len(texts) >= _SURELY_SHORTER or any(text.startswith("0") for text in texts):
        return f"{message.removesuffix(PAD_ZEROS_ADVICE)}, and so has every guess; {advice}"
    return f"{message}; if the game is shorter, {advice}"
