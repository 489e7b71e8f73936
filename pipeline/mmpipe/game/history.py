"""Parse a history: a list of turns, each an object or a list, or a map from guess to score."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any

from mmpipe.game.codes import read_guess
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.game.rules import MAX_TURNS, NO_SYMBOL, SCORE_FIELDS, Code, Feedback, Rules, Score
from mmpipe.game.turns import present, read_score, score_names
from mmpipe.parsing.json_text import pairs_of
from mmpipe.parsing.values import absent, shown, to_int


def read_history(written: object, rules: Rules, pad_zeros: bool) -> list[tuple[Code, Score]]:
    """Return each turn's guess and score, or raise Invalid. `Record` checks the scores' range."""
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
    if (plain := _uniform_history(written, rules)) is not None:
        return plain
    history: list[tuple[Code, Score]] = []
    try:
        for turn in written:
            history.append(_read_turn(turn, rules, pad_zeros))
    except Invalid as fault:
        raise Invalid(fault.code, f"turn {len(history) + 1}: {fault}") from None
    return history


def _read_turn(turn: object, rules: Rules, pad_zeros: bool) -> tuple[Code, Score]:
    if isinstance(turn, list | tuple) and len(turn) >= 2:
        turn = {"guess": turn[0], "feedback": turn[1] if len(turn) == 2 else turn[1:]}
    if not isinstance(turn, dict | Mapping):
        hint = "; to find turns in text, set input.pattern" if isinstance(turn, str) else ""
        raise Invalid(ErrorCode.BAD_HISTORY, f"{shown(turn)} is not a guess with a score{hint}")
    guesses = [v for k, v in pairs_of(turn) if str(k).lower() == "guess" and not absent(v)]
    if not guesses:
        raise Invalid(ErrorCode.MISSING_FIELD, f"no guess; it has {present(turn)}")
    if len(guesses) > 1:
        raise Invalid(ErrorCode.BAD_GUESS, "more than one guess")
    guess = read_guess(guesses[0], rules, pad_zeros)
    return guess, read_score(turn, guess, rules)


def _uniform_history(turns: Sequence[Any], rules: Rules) -> list[tuple[Code, Score]] | None:
    """Parse turns of one shape, each an ASCII guess and its counts, at once; else return None."""
    if rules.strict_guesses or rules.feedback == "positional":
        return None
    try:
        guesses, *scores = _columns(turns, rules.feedback)
        codes = "".join(guesses).encode("ascii").translate(rules.from_ascii)
    except (KeyError, TypeError, ValueError):
        return None
    length, numbers = rules.length, [list(map(to_int, column)) for column in scores]
    if len(numbers) != rules.score_width or any(map(str.isdigit, rules.notation.exact)):
        return None
    if NO_SYMBOL in codes or set(map(len, guesses)) != {length} or None in chain(*numbers):
        return None
    each = [codes[at : at + length] for at in range(0, len(codes), length)]
    return list(zip(each, zip(*numbers, strict=True), strict=True))


def _columns(turns: Sequence[Any], feedback: Feedback) -> Sequence[Sequence[Any]]:
    """Transpose turns into the guesses and each count. Empty if the turns differ in shape."""
    kinds = set(map(type, turns))
    if kinds <= {list, tuple}:
        columns = list(zip(*turns, strict=True))
        if len(columns) == 2 and set(map(type, columns[1])) <= {list, tuple}:
            columns[1:] = zip(*columns[1], strict=True)
        return columns
    if kinds != {dict} or (keys := _score_keys(tuple(turns[0]), feedback)) is None:
        return ()
    alike = set(map(len, turns)) == {len(keys) + 1}
    return list(zip(*map(itemgetter("guess", *keys), turns), strict=True)) if alike else ()


@lru_cache(maxsize=256)
def _score_keys(keys: tuple[object, ...], feedback: Feedback) -> tuple[str, ...] | None:
    """Return the keys of the counts in score order, if a turn has only those and a guess."""
    by_field = {score_names(feedback).get(str(key)): str(key) for key in keys if key != "guess"}
    fields = SCORE_FIELDS[feedback]
    plain = "guess" in keys and len(keys) == len(fields) + 1 and set(by_field) == set(fields)
    return tuple(map(by_field.__getitem__, fields)) if plain else None
