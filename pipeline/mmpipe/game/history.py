"""Parse a history: its turns in any shape, and each turn's score under any of its usual names."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mmpipe.game.codes import PAD_ZEROS_ADVICE, is_code, read_guess
from mmpipe.game.notation import is_remark, name_numbers, perfect_score, read_counts, read_marks
from mmpipe.game.rules import (
    ABSENT,
    EXACT,
    MARK_LETTERS,
    MAX_TURNS,
    SCORE_FIELDS,
    Code,
    Feedback,
    Rules,
    Score,
)
from mmpipe.game.scoring import format_marks, is_win, score
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.json_text import from_pairs, pairs_of
from mmpipe.parsing.values import absent, counted, listing, shown, to_count, to_int

#: The score field that each name stands for.
SCORE_NAMES = {
    **dict.fromkeys(("exact", "black", "blacks", "bull", "bulls", "strike", "strikes"), "exact"),
    **dict.fromkeys(("misplaced", "white", "whites", "cow", "cows", "ball", "balls"), "misplaced"),
    "common": "common",
    "marks": "marks",
    "feedback": "feedback",
}
#: In other games these are often a reward or a win flag, and say nothing of the score.
EXACT_ONLY_NAMES = SCORE_NAMES | {"score": "exact", "correct": "exact"}
TURN_NAMES = frozenset({"guess", *EXACT_ONLY_NAMES})

ScoreParts = dict[str, Any]  # the parts of a score that a turn gives, by score field

#: The names of a cell's two fields, where a turn is a list of cells.
_CELL_SYMBOLS = frozenset({"letter", "char", "character", "symbol", "digit", "key", "value"})
_CELL_MARKS = frozenset(
    {"state", "status", "result", "mark", "color", "colour", "feedback", "evaluation", "hint"}
)
_PATTERN_ADVICE = "; to find turns in text, set input.pattern"
_SURELY_SHORTER = 3  # this many short guesses and no full one are not chance


@dataclass(frozen=True)
class Context:
    """The run's settings that affect how a record is parsed."""

    rules: Rules | None = None
    pad_zeros: bool = False
    drop_winning_turn: bool = False
    score_from_secret: bool = False
    skip_bad_turns: bool = False


@dataclass(frozen=True)
class Missed:
    """Stands in a history for a line of text that looks like a turn, but was not read as one."""

    line: str


@dataclass(frozen=True)
class Unanswered:
    """Ends a history whose text stops at a guess."""

    guess: str


class NoSecret(Exception):
    """A turn needs its score from the secret, and the record has no legal one."""


class ParsedHistory(list[tuple[Code, Score]]):
    """Each turn's guess and score, and what reading them found."""

    skipped: tuple[int, ...] = ()  # the numbers of the written turns that were left out
    derived: tuple[int, ...] = ()  # the indices of the turns that the secret scored
    won: bool = False  # the last guess is known to be the secret, even if it is no turn
    unanswered: bool = False  # the last guess got no reply that can be read, and so is no turn
    dropped_win: Code | None = None  # the guess that `drop_winning_turn` took away

    def written_number(self, index: int) -> int:
        """Return a turn's number in the record, where skipped turns count too."""
        number = index + 1
        for skipped in self.skipped:
            number += skipped <= number
        return number


def read_history(
    written: object, rules: Rules, secret: Code | None, context: Context
) -> ParsedHistory:
    """Parse a history, or raise Invalid. `Record` checks the scores' range.

    The secret tells whether a last guess with no score won. With `score_from_secret`, it scores
    every turn that has no score.
    """
    bare, history, hints = context.score_from_secret, ParsedHistory(), Hints(rules)
    turns = _turns(written, rules, bare)
    if not context.skip_bad_turns:
        _check_max_turns(len(turns), rules)
    for number, turn in enumerate(turns, 1):
        is_last, guess = number == len(turns), None
        try:
            fields = turn_fields(turn, rules, bare or (is_last and _is_lone_code(turn, rules)))
            guess = _read_guess(fields, rules, context.pad_zeros, hints)
            if isinstance(turn, Unanswered) or (bare and not has_score(fields, rules)):
                given = None
            elif is_last:
                given = _last_score(fields, guess, secret, rules)
            else:
                given = read_score(fields, guess, rules)
        except Invalid as fault:
            if not context.skip_bad_turns:
                cause = _with_fitting_advice(fault.message, turns, rules)
                raise Invalid(fault.code, f"turn {number}: {cause}") from None
            history.skipped += (number,)
            if is_last and guess is not None and not history.won:  # that guess may have won
                history.unanswered, history.won = True, guess == secret
            continue
        if given is None and not bare:
            history.unanswered, history.won = True, guess == secret
            break
        if given is None:
            if secret is None:
                raise NoSecret
            given = score(rules, secret, guess)
            history.derived += (len(history),)
        history.append((guess, given))
        history.won = is_win(rules, given)
        if rules.hard_mode:
            hints.add(guess, given)
    _check_max_turns(len(history), rules)
    if context.drop_winning_turn and history.won and not history.unanswered:
        history.won = secret in (None, history[-1][0])
        if history.won:  # or else the turn stays, as it shows that the secret is wrong
            history.dropped_win, _ = history.pop()
    return history


def _last_score(
    turn: Mapping[Any, Any], guess: Code, secret: Code | None, rules: Rules
) -> Score | None:
    """Return the last turn's score, or None if the guess is the secret and got no reply.

    Any other guess needs a score, as one that was forgotten looks just like no reply.
    """
    try:
        return read_score(turn, guess, rules)
    except Invalid as fault:
        values = (value for _, _, value in _score_fields(turn, rules))
        replies = [value for value in values if not isinstance(value, str) or value.strip()]
        if not all(is_remark(reply, rules) for reply in replies):
            raise
        if guess == secret:
            return perfect_score(rules) if replies else None
        if not replies:
            advice = "if that last guess got no reply, remove it or set input.bad_turns: skip"
            raise Invalid(fault.code, f"{fault.message}; {advice}") from None
        if secret is None:
            cause = f"the reply to {rules.format_code(guess)} is no score ({fault.message})"
            advice = "if it announces a win, add it to rules.notation.win"
            raise Invalid(fault.code, f"{cause}; {advice}") from None
        raise


def _is_lone_code(turn: object, rules: Rules) -> bool:
    """Whether a turn is the text of a code, alone or as the one item of a list."""
    item = turn[0] if isinstance(turn, list | tuple) and len(turn) == 1 else turn
    return isinstance(item, str) and is_code(item, rules)


def _turns(written: object, rules: Rules, bare: bool) -> Sequence[Any]:
    if isinstance(written, Mapping):
        pairs = [pair for pair in pairs_of(written) if not absent(pair[1])]
        zipped = _zipped(pairs, rules, bare)
        written = pairs if zipped is None else zipped
    if not isinstance(written, list | tuple):
        hint = _PATTERN_ADVICE if isinstance(written, str) else ""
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
    if isinstance(turn, Mapping):
        return turn
    if isinstance(turn, Unanswered):
        return {"guess": turn.guess}
    if isinstance(turn, Missed):
        cause = f"input.pattern does not read all of {shown(turn.line)}, which looks like a turn"
        raise Invalid(ErrorCode.BAD_HISTORY, f"{cause}; if it is none, set input.ignore")
    if isinstance(turn, list | tuple) and turn and all(isinstance(c, Mapping) for c in turn):
        return {"guess": _cells(turn, _CELL_SYMBOLS), "marks": _cells(turn, _CELL_MARKS)}
    if bare and not absent(turn) and (not isinstance(turn, list | tuple) or is_code(turn, rules)):
        return {"guess": turn}
    if isinstance(turn, list | tuple) and turn:
        rest = turn[1:]
        if bare and all(map(absent, rest)):
            return {"guess": turn[0], "feedback": None}
        if rest:
            return {"guess": turn[0], "feedback": rest[0] if len(rest) == 1 else rest}
    hint = _PATTERN_ADVICE if isinstance(turn, str) else ""
    raise Invalid(ErrorCode.BAD_HISTORY, f"{shown(turn)} is not a guess with a score{hint}")


def _cells(cells: Sequence[Mapping[Any, Any]], names: frozenset[str]) -> list[Any]:
    """Return one field of each cell, such as `{"letter": "c", "state": "absent"}`."""
    found = [[v for k, v in pairs_of(cell) if str(k).lower() in names] for cell in cells]
    for cell, values in zip(cells, found, strict=True):
        if len(values) != 1:
            cause = f"a cell needs one letter and one state; it has {present(cell)}"
            raise Invalid(ErrorCode.BAD_HISTORY, cause)
    return [value for (value,) in found]


def written_guess(turn: Mapping[Any, Any]) -> object:
    """Return a turn's guess as it was written. Raises Invalid."""
    guesses = [v for k, v in pairs_of(turn) if str(k).lower() == "guess" and not absent(v)]
    if not guesses:
        raise Invalid(ErrorCode.MISSING_FIELD, f"no guess; it has {present(turn)}")
    if len(guesses) > 1:
        raise Invalid(ErrorCode.BAD_GUESS, "more than one guess")
    return guesses[0]


def _read_guess(turn: Mapping[Any, Any], rules: Rules, pad_zeros: bool, hints: "Hints") -> Code:
    guess = read_guess(written := written_guess(turn), rules, pad_zeros)
    if rules.hard_mode and (objection := hints.objection(guess)):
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


# A turn's score


def score_names(feedback: Feedback) -> dict[str, str]:
    """Map each field name that this kind of game accepts to the score field it stands for."""
    return EXACT_ONLY_NAMES if feedback == "exact" else SCORE_NAMES


def read_score(turn: Mapping[Any, Any], guess: Code | None, rules: Rules) -> Score:
    """Return a turn's score, or raise Invalid. Only marks like `a<red>` need `guess`."""
    if not (scores := _score_fields(turn, rules)):
        wanted = " and ".join(SCORE_FIELDS[rules.feedback])
        raise _bad_score(f"no score ({wanted}, or feedback); it has {present(turn)}")
    parts: ScoreParts = {}
    _collect(scores, guess, rules, parts)
    return _combine(parts, rules)


def has_score(turn: Mapping[Any, Any], rules: Rules) -> bool:
    """Whether a turn gives a score. Blank text is none for marks, but it is one for pegs."""
    blank = "" if rules.feedback == "positional" else None
    return any(value != blank for _, _, value in _score_fields(turn, rules))


def present(turn: Mapping[Any, Any]) -> str:
    """List the fields that have a value, for a message."""
    return listing(key for key, value in turn.items() if not absent(value))


def _bad_score(cause: str) -> Invalid:
    return Invalid(ErrorCode.BAD_FEEDBACK, cause)


def _score_fields(turn: Mapping[Any, Any], rules: Rules) -> list[tuple[str, str, object]]:
    """Return (name, score field, value) for each field of a turn that holds a score."""
    names = score_names(rules.feedback)
    return [
        (key, field, value)
        for key, value in pairs_of(turn)
        if (field := names.get(str(key).lower())) and not absent(value)
    ]


def _collect(
    scores: Iterable[tuple[str, str, object]], guess: Code | None, rules: Rules, parts: ScoreParts
) -> None:
    """Parse each field into `parts`. Raises Invalid if two fields disagree."""
    for name, field, value in scores:
        if field in ("feedback", "marks") and (marks := _marks_by_colour(value, rules)):
            value = marks
        if field == "feedback" and isinstance(value, Mapping):
            nested = _score_fields(value, rules)
            if not nested or any(inner == "feedback" for _, inner, _ in nested):
                raise _bad_score(f"{name} is no score: it has {present(value)}")
            _collect(nested, guess, rules, parts)
            continue
        try:
            parsed = _parse_field(field, value, guess, rules)
        except ValueError as error:
            raise _bad_score(f"{name} {shown(value)} {error}") from None
        for part, amount in parsed.items():
            if parts.setdefault(part, amount) != amount:
                cause = f"{name} {shown(value)} disagrees with {part} {shown(parts[part])}"
                raise _bad_score(cause)


def _marks_by_colour(value: object, rules: Rules) -> list[str] | None:
    """Return the marks of `{"green": [0], "gray": [1, 2]}`, if it has each position once."""
    if rules.feedback != "positional" or not isinstance(value, Mapping):
        return None
    lists = [(key, places) for key, places in pairs_of(value) if not absent(places)]
    if not all(isinstance(places, list | tuple) for _, places in lists):
        return None
    marks = [(to_int(place), str(key)) for key, places in lists for place in places]
    colours = dict(marks)
    first = 0 if 0 in colours else 1
    wanted = range(first, first + rules.length)
    is_whole = len(marks) == rules.length and colours.keys() == set(wanted)
    return [colours[place] for place in wanted] if is_whole else None


def _parse_field(
    field: str, value: object, guess: Code | None, rules: Rules
) -> Mapping[str, object]:
    if field not in ("feedback", "marks"):
        return {field: _count(value)}
    if rules.feedback == "positional":
        text = _joined(value)
        if field == "marks" and len(text) == rules.length and not text.upper().strip(MARK_LETTERS):
            return {"marks": text.upper()}
        return {"marks": format_marks(read_marks(text, guess, rules))}
    if field == "marks":
        return {field: value}
    # Bare numbers are the score itself, unless the notation uses digits as its tokens.
    if not any(map(str.isdigit, rules.notation.exact)):
        items = value if isinstance(value, list | tuple) else [value]
        if not all(_is_notation(item, rules) for item in items):
            return name_numbers([_count(item) for item in items], SCORE_FIELDS[rules.feedback])
    return read_counts(_joined(value), rules)


def _is_notation(item: object, rules: Rules) -> bool:
    """Whether an item of feedback is text to parse. `+1` is, if the notation has a `+`."""
    if not isinstance(item, str):
        return False
    signs = {"+", "-"}.intersection(rules.notation.tokens)
    return to_count(item) is None or item.strip()[0] in signs


def _count(value: object) -> int:
    if (number := to_count(value)) is None:
        raise ValueError("is not a score: counts are whole numbers")
    return number


def _joined(value: object) -> str:
    if isinstance(value, str):
        return value
    items = value if isinstance(value, list | tuple) else [value]
    return " ".join(item if isinstance(item, str) else shown(_count(item)) for item in items)


def _combine(parts: ScoreParts, rules: Rules) -> Score:
    """Combine the parts into the score that this game gives, or raise Invalid."""
    if rules.feedback == "pegs" and "common" in parts and "exact" in parts:
        common = parts.pop("common")
        if parts.setdefault("misplaced", common - parts["exact"]) + parts["exact"] != common:
            raise _bad_score(f"common {shown(common)} is not the sum of exact and misplaced")
    fields = SCORE_FIELDS[rules.feedback]
    if parts and parts.keys() < set(fields):
        (missing,), (given,) = set(fields) - parts.keys(), parts
        cause = f"its {missing} is blank or missing, while {given} is {shown(parts[given])}"
        raise _bad_score(cause)
    if parts.keys() != set(fields):
        given, wanted = " and ".join(parts), " and ".join(fields)
        cause = f"gives {given}, but this game gives {wanted} (feedback: {rules.feedback})"
        raise _bad_score(cause)
    if rules.feedback == "positional":
        return tuple(map(MARK_LETTERS.index, parts["marks"]))
    return tuple(parts[field] for field in fields)


def plain_turn(rules: Rules, guess: Code, score: Score) -> dict[str, object]:
    """Return a turn as the fields of a result's `Turn`."""
    values = [format_marks(score)] if rules.feedback == "positional" else score
    fields = zip(SCORE_FIELDS[rules.feedback], values, strict=True)
    return {"guess": rules.format_code(guess), **dict(fields)}


# Hard mode


class Hints:
    """What the turns so far oblige the next guess to hold."""

    def __init__(self, rules: Rules) -> None:
        self._alphabet = rules.alphabet
        self._placed: set[tuple[int, int]] = set()  # (position, symbol)
        self._needed: Counter[int] = Counter()

    def add(self, guess: Code, marks: Score) -> None:
        self._placed |= {(at, guess[at]) for at, mark in enumerate(marks) if mark == EXACT}
        self._needed |= Counter(s for s, mark in zip(guess, marks, strict=True) if mark != ABSENT)

    def objection(self, guess: Code) -> str | None:
        """Say which hint a guess ignores, or return None."""
        for at, symbol in sorted(self._placed):
            if guess[at] != symbol:
                return f"must keep {shown(self._alphabet[symbol])} in position {at + 1}"
        for symbol, times in self._needed.items():
            if guess.count(symbol) < times:
                least = counted(times, "time")
                return f"must hold {shown(self._alphabet[symbol])} at least {least}"
        return None


def hard_mode_objection(
    rules: Rules, history: Iterable[tuple[Code, Score]], guess: Code
) -> str | None:
    """Say why hard mode forbids a guess after these turns. None if it does not, or is off.

    >>> rules = Rules(2, ("a", "b"), feedback="positional", hard_mode=True)
    >>> hard_mode_objection(rules, [(bytes([0, 0]), (EXACT, ABSENT))], bytes([1, 0]))
    "must keep 'a' in position 1"
    """
    if not rules.hard_mode:
        return None
    hints = Hints(rules)
    for turn in history:
        hints.add(*turn)
    return hints.objection(guess)
