"""Read a turn's score from its fields, under any of their usual names."""

from collections.abc import Iterable, Mapping
from typing import Any, assert_never

from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.game.notation import name_numbers, read_counts, read_marks
from mmpipe.game.rules import MARK_LETTERS, SCORE_FIELDS, Code, Feedback, Rules, Score
from mmpipe.game.scoring import format_marks
from mmpipe.parsing.json_text import pairs_of
from mmpipe.parsing.values import absent, listing, shown, to_count, to_int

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


def score_names(feedback: Feedback) -> dict[str, str]:
    """Map each field name that this kind of game accepts to the score field it stands for."""
    return EXACT_ONLY_NAMES if feedback == "exact" else SCORE_NAMES


def read_score(turn: Mapping[Any, Any], guess: Code | None, rules: Rules) -> Score:
    """Return a turn's score, or raise Invalid. Only marks like `a<red>` need `guess`."""
    if not (scores := _score_fields(turn, rules)):
        wanted = " and ".join(SCORE_FIELDS[rules.feedback])
        cause = f"no score ({wanted}, or feedback); it has {present(turn)}"
        raise Invalid(ErrorCode.BAD_FEEDBACK, cause)
    parts: ScoreParts = {}
    _collect(scores, guess, rules, parts)
    return _combine(parts, rules)


def has_score(turn: Mapping[Any, Any], rules: Rules) -> bool:
    """Whether a turn gives a score. Blank text is none for marks, but it is one for pegs."""
    blank = "" if rules.feedback == "positional" else None
    return any(value != blank for _, _, value in _score_fields(turn, rules))


def written_scores(turn: Mapping[Any, Any], rules: Rules) -> list[object]:
    """Return what a turn has for a score, as it was written, leaving out blank text."""
    values = (value for _, _, value in _score_fields(turn, rules))
    return [value for value in values if not isinstance(value, str) or value.strip()]


def present(turn: Mapping[Any, Any]) -> str:
    """List the fields that have a value, for a message."""
    return listing(key for key, value in turn.items() if not absent(value))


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
                raise Invalid(
                    ErrorCode.BAD_FEEDBACK, f"{name} is no score: it has {present(value)}"
                )
            _collect(nested, guess, rules, parts)
            continue
        try:
            parsed = _parse_field(field, value, guess, rules)
        except ValueError as error:
            raise Invalid(ErrorCode.BAD_FEEDBACK, f"{name} {shown(value)} {error}") from None
        for part, amount in parsed.items():
            if parts.setdefault(part, amount) != amount:
                cause = f"{name} {shown(value)} disagrees with {part} {shown(parts[part])}"
                raise Invalid(ErrorCode.BAD_FEEDBACK, cause)


def _marks_by_colour(value: object, rules: Rules) -> list[str] | None:
    """Return the marks of `{"green": [0], "gray": [1, 2]}`, if it has each position once."""
    if rules.feedback != "positional" or not isinstance(value, Mapping):
        return None
    lists = [(key, places) for key, places in pairs_of(value) if not absent(places)]
    if not all(isinstance(places, list | tuple) for _, places in lists):
        return None
    marks = [(to_int(place), str(key)) for key, places in lists for place in places]
    colours, first = dict(marks), 0 if any(place == 0 for place, _ in marks) else 1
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
            cause = f"common {shown(common)} is not the sum of exact and misplaced"
            raise Invalid(ErrorCode.BAD_FEEDBACK, cause)
    fields = SCORE_FIELDS[rules.feedback]
    if parts and parts.keys() < set(fields):
        (missing,), (given,) = set(fields) - parts.keys(), parts
        cause = f"its {missing} is blank or missing, while {given} is {shown(parts[given])}"
        raise Invalid(ErrorCode.BAD_FEEDBACK, cause)
    if len(parts) != len(fields) or not all(map(parts.__contains__, fields)):
        given, wanted = " and ".join(parts), " and ".join(fields)
        cause = f"gives {given}, but this game gives {wanted} (feedback: {rules.feedback})"
        raise Invalid(ErrorCode.BAD_FEEDBACK, cause)
    match rules.feedback:
        case "positional":
            return tuple(map(MARK_LETTERS.index, parts["marks"]))
        case "pegs" | "exact" | "common":
            return tuple(map(parts.__getitem__, fields))
        case _:
            assert_never(rules.feedback)


def plain_turn(rules: Rules, guess: Code, score: Score) -> dict[str, object]:
    """Return a turn as the fields of a result's `Turn`."""
    text = rules.format_code(guess)
    match rules.feedback:
        case "pegs":
            return {"guess": text, "exact": score[0], "misplaced": score[1]}
        case "positional":
            return {"guess": text, "marks": format_marks(score)}
        case "exact" | "common":
            return {"guess": text, rules.feedback: score[0]}
        case _:
            assert_never(rules.feedback)
