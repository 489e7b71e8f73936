"""Turns as people write them: objects under many names, lists, or a map from guess to score."""

from collections.abc import Iterable, Mapping
from typing import Any

from mmpipe.game.codes import read_code
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.game.notation import name_numbers, read_counts, read_marks
from mmpipe.game.rules import MARK_LETTERS, MAX_TURNS, SCORE_FIELDS, Code, Rules, Score
from mmpipe.game.scoring import spell_marks
from mmpipe.parsing.json_text import pairs_of
from mmpipe.parsing.values import absent, listing, shown, whole

#: The score field that each name stands for.
SCORE_NAMES = {
    **dict.fromkeys(("exact", "black", "blacks", "bull", "bulls", "strike", "strikes"), "exact"),
    **dict.fromkeys(("misplaced", "white", "whites", "cow", "cows", "ball", "balls"), "misplaced"),
    "common": "common",
    "marks": "marks",
}
#: In other games these are often a reward or a win flag, and say nothing of the score.
EXACT_ONLY_NAMES = SCORE_NAMES | {"score": "exact", "correct": "exact"}
TURN_NAMES = frozenset({"guess", "feedback", *EXACT_ONLY_NAMES})

Claims = dict[str, Any]  # what a turn says, by score field


def score_names(rules: Rules) -> dict[str, str]:
    return EXACT_ONLY_NAMES if rules.feedback == "exact" else SCORE_NAMES


def read_history(written: object, rules: Rules, pad_zeros: bool) -> list[tuple[Code, Score]]:
    """Scores may still be out of range: the record checks that last."""
    if isinstance(written, Mapping):
        written = [pair for pair in pairs_of(written) if not absent(pair[1])]
    if not isinstance(written, list | tuple):
        hint = "; to find turns in text, set input.pattern" if isinstance(written, str) else ""
        raise Invalid(ErrorCode.BAD_HISTORY, f"history: {shown(written)} is no list of turns{hint}")
    if len(written) > MAX_TURNS:
        raise Invalid(ErrorCode.TOO_LARGE, f"history: more than the limit of {MAX_TURNS:,} turns")
    if rules.max_turns is not None and len(written) > rules.max_turns:
        cause = f"{len(written)} turns, but the rules have max_turns: {rules.max_turns}"
        raise Invalid(ErrorCode.BAD_HISTORY, f"history: {cause}")
    history: list[tuple[Code, Score]] = []
    try:
        for turn in written:
            history.append(_read_turn(turn, rules, pad_zeros))
    except Invalid as fault:
        raise Invalid(fault.code, f"turn {len(history) + 1}: {fault}") from None
    return history


def _read_turn(turn: object, rules: Rules, pad_zeros: bool) -> tuple[Code, Score]:
    if isinstance(turn, dict | Mapping):
        guesses, scores = _sort_fields(turn, score_names(rules))
        if len(guesses) != 1:
            code = ErrorCode.BAD_GUESS if guesses else ErrorCode.MISSING_FIELD
            cause = "more than one guess" if guesses else f"no guess; it has {_present(turn)}"
            raise Invalid(code, cause)
        if not scores:
            wanted = " and ".join(SCORE_FIELDS[rules.feedback])
            cause = f"no score ({wanted}, or feedback); it has {_present(turn)}"
            raise Invalid(ErrorCode.BAD_FEEDBACK, cause)
        written = guesses[0]
    elif isinstance(turn, list | tuple) and len(turn) >= 2:
        written, feedback = turn[0], turn[1] if len(turn) == 2 else turn[1:]
        scores = [("feedback", "feedback", feedback)]
    else:
        hint = "; to find turns in text, set input.pattern" if isinstance(turn, str) else ""
        raise Invalid(ErrorCode.BAD_HISTORY, f"{shown(turn)} is not a guess with a score{hint}")
    try:
        guess = read_code(written, rules, pad_zeros)
        if rules.strict_guesses and (objection := rules.objection(guess)):
            raise ValueError(f"{objection} and strict_guesses")
    except ValueError as error:
        raise Invalid(ErrorCode.BAD_GUESS, f"guess {shown(written)} {error}") from None
    claims: Claims = {}
    _collect(scores, guess, rules, claims)
    return guess, _settle(claims, rules)


def _present(turn: Mapping[Any, Any]) -> str:
    return listing(key for key, value in turn.items() if not absent(value))


def _sort_fields(
    turn: Mapping[Any, Any], names: dict[str, str]
) -> tuple[list[object], list[tuple[str, str, object]]]:
    """A turn's guesses, and its scores as (name, field, value). Other fields are not ours."""
    guesses, scores = [], []
    for key, value in pairs_of(turn):
        if value is None or not isinstance(key, str) or absent(value):
            continue
        name = key.lower()
        if name == "guess":
            guesses.append(value)
        elif name in names or name == "feedback":
            scores.append((key, names.get(name, name), value))
    return guesses, scores


def _collect(
    scores: Iterable[tuple[str, str, object]], guess: Code, rules: Rules, claims: Claims
) -> None:
    for name, field, value in scores:
        if field == "feedback" and isinstance(value, Mapping):
            nested = _sort_fields(value, score_names(rules))[1]
            if not nested or any(inner == "feedback" for _, inner, _ in nested):
                raise Invalid(
                    ErrorCode.BAD_FEEDBACK, f"{name} is no score: it has {_present(value)}"
                )
            _collect(nested, guess, rules, claims)
            continue
        try:
            said = _interpret(field, value, guess, rules)
        except ValueError as error:
            raise Invalid(ErrorCode.BAD_FEEDBACK, f"{name} {shown(value)} {error}") from None
        for part, amount in said.items():
            if claims.setdefault(part, amount) != amount:
                cause = f"{name} {shown(value)} disagrees with {part} {shown(claims[part])}"
                raise Invalid(ErrorCode.BAD_FEEDBACK, cause)


def _interpret(field: str, value: object, guess: Code, rules: Rules) -> Mapping[str, object]:
    if field not in ("feedback", "marks"):
        return {field: _count(value)}
    if rules.feedback == "positional":
        text = _joined(value)
        if field == "marks" and len(text) == rules.length and not text.upper().strip(MARK_LETTERS):
            return {"marks": text.upper()}
        return {"marks": spell_marks(read_marks(text, guess, rules))}
    if field == "marks":
        return {field: value}
    # Bare numbers are the score itself, unless the notation uses digits as its tokens.
    if not any(map(str.isdigit, rules.notation.exact)):
        items = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(item, str) and whole(item) is None for item in items):
            return name_numbers([_count(item) for item in items], SCORE_FIELDS[rules.feedback])
    return read_counts(_joined(value), rules)


def _count(value: object) -> int:
    if (number := whole(value)) is None:
        raise ValueError("is not a score: counts are whole numbers")
    return number


def _joined(value: object) -> str:
    if isinstance(value, str):
        return value
    items = value if isinstance(value, list | tuple) else [value]
    return " ".join(item if isinstance(item, str) else shown(_count(item)) for item in items)


def _settle(claims: Claims, rules: Rules) -> Score:
    """The score that the claims amount to."""
    if rules.feedback == "pegs" and "common" in claims and "exact" in claims:
        common = claims.pop("common")
        if claims.setdefault("misplaced", common - claims["exact"]) + claims["exact"] != common:
            cause = f"common {shown(common)} is not the sum of exact and misplaced"
            raise Invalid(ErrorCode.BAD_FEEDBACK, cause)
    fields = SCORE_FIELDS[rules.feedback]
    if len(claims) != len(fields) or not all(map(claims.__contains__, fields)):
        given, wanted = " and ".join(claims), " and ".join(fields)
        cause = f"gives {given}, but a score under feedback: {rules.feedback} is {wanted}"
        raise Invalid(ErrorCode.BAD_FEEDBACK, cause)
    if rules.feedback == "positional":
        return tuple(map(MARK_LETTERS.index, claims["marks"]))
    return tuple(map(claims.__getitem__, fields))
