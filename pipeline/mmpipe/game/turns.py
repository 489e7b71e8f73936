"""What the fields of a turn say about its score, under any of their usual names."""

from collections.abc import Iterable, Mapping
from typing import Any

from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.game.notation import name_numbers, read_counts, read_marks
from mmpipe.game.rules import MARK_LETTERS, SCORE_FIELDS, Code, Feedback, Rules, Score
from mmpipe.game.scoring import format_marks
from mmpipe.parsing.json_text import pairs_of
from mmpipe.parsing.values import absent, listing, shown, to_int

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

Claims = dict[str, Any]  # what a turn says, by score field


def score_names(feedback: Feedback) -> dict[str, str]:
    return EXACT_ONLY_NAMES if feedback == "exact" else SCORE_NAMES


def read_score(turn: Mapping[Any, Any], guess: Code | None, rules: Rules) -> Score:
    """The score that a turn's fields give. Only marks that spell the guess out need `guess`."""
    if not (scores := _score_fields(turn, rules)):
        wanted = " and ".join(SCORE_FIELDS[rules.feedback])
        cause = f"no score ({wanted}, or feedback); it has {present(turn)}"
        raise Invalid(ErrorCode.BAD_FEEDBACK, cause)
    claims: Claims = {}
    _collect(scores, guess, rules, claims)
    return _settle(claims, rules)


def present(turn: Mapping[Any, Any]) -> str:
    return listing(key for key, value in turn.items() if not absent(value))


def _score_fields(turn: Mapping[Any, Any], rules: Rules) -> list[tuple[str, str, object]]:
    """A turn's scores as (name, field, value). Its other fields are not ours."""
    names = score_names(rules.feedback)
    return [
        (key, field, value)
        for key, value in pairs_of(turn)
        if (field := names.get(str(key).lower())) and not absent(value)
    ]


def _collect(
    scores: Iterable[tuple[str, str, object]], guess: Code | None, rules: Rules, claims: Claims
) -> None:
    for name, field, value in scores:
        if field == "feedback" and isinstance(value, Mapping):
            nested = _score_fields(value, rules)
            if not nested or any(inner == "feedback" for _, inner, _ in nested):
                raise Invalid(
                    ErrorCode.BAD_FEEDBACK, f"{name} is no score: it has {present(value)}"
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


def _interpret(field: str, value: object, guess: Code | None, rules: Rules) -> Mapping[str, object]:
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
        if not all(isinstance(item, str) and to_int(item) is None for item in items):
            return name_numbers([_count(item) for item in items], SCORE_FIELDS[rules.feedback])
    return read_counts(_joined(value), rules)


def _count(value: object) -> int:
    if (number := to_int(value)) is None:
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
        cause = f"gives {given}, but this game gives {wanted} (feedback: {rules.feedback})"
        raise Invalid(ErrorCode.BAD_FEEDBACK, cause)
    if rules.feedback == "positional":
        return tuple(map(MARK_LETTERS.index, claims["marks"]))
    return tuple(map(claims.__getitem__, fields))


def plain_turn(rules: Rules, guess: Code, score: Score) -> dict[str, object]:
    """The fields of a `Turn` that this game gives."""
    text = rules.format_code(guess)
    if rules.feedback == "pegs":
        return {"guess": text, "exact": score[0], "misplaced": score[1]}
    if rules.feedback == "positional":
        return {"guess": text, "marks": format_marks(score)}
    return {"guess": text, rules.feedback: score[0]}
