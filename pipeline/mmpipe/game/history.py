"""Parse a history: a list of turns, an object of lists, or a map from guess to score."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any

from mmpipe.game.codes import PAD_ZEROS_ADVICE, read_code, read_guess
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.game.hard_mode import Hints
from mmpipe.game.rules import MAX_TURNS, NO_SYMBOL, SCORE_FIELDS, Code, Feedback, Rules, Score
from mmpipe.game.scoring import score
from mmpipe.game.turns import has_score, present, read_score, score_names
from mmpipe.parsing.json_text import from_pairs, pairs_of
from mmpipe.parsing.values import absent, shown, to_int

_SURELY_SHORTER = 3  # this many short guesses and no full one are not chance


class ParsedHistory(list[tuple[Code, Score]]):
    """Each turn's guess and score, and what reading them found."""

    skipped: tuple[int, ...] = ()  # the numbers of the written turns that were left out
    derived: tuple[int, ...] = ()  # the indices of the turns that the secret scored
    won: bool = False  # the last turn was all exact, even if it has since been dropped

    def written_number(self, index: int) -> int:
        """Return a turn's number in the record, where skipped turns count too."""
        number = index + 1
        for skipped in self.skipped:
            number += skipped <= number
        return number


def read_history(
    written: object,
    rules: Rules,
    pad_zeros: bool,
    skip_bad_turns: bool = False,
    secret: Callable[[], Code] | None = None,
) -> ParsedHistory:
    """Parse a history, or raise Invalid. `Record` checks the scores' range.

    With `secret`, a turn that has no score gets it from the code that this returns.
    """
    turns = _turns(written, rules, secret is not None)
    if not skip_bad_turns:
        _check_max_turns(len(turns), rules)
    if (uniform := _uniform_history(turns, rules)) is not None:
        history = ParsedHistory(uniform)
    else:
        history = _read_turns(turns, rules, pad_zeros, skip_bad_turns, secret)
    _check_max_turns(len(history), rules)
    return history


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


def _read_turns(
    turns: Sequence[Any],
    rules: Rules,
    pad_zeros: bool,
    skip_bad_turns: bool,
    secret: Callable[[], Code] | None,
) -> ParsedHistory:
    history, hints = ParsedHistory(), Hints(rules) if rules.hard_mode else None
    for number, turn in enumerate(turns, 1):
        try:
            fields = turn_fields(turn, rules, bare=secret is not None)
            guess = _read_guess(fields, rules, pad_zeros, hints)
            logged = secret is None or has_score(fields, rules)
            told = read_score(fields, guess, rules) if logged else ()
        except Invalid as fault:
            if not skip_bad_turns:
                cause = _with_fitting_advice(fault.message, turns, rules)
                raise Invalid(fault.code, f"turn {number}: {cause}") from None
            history.skipped += (number,)
            continue
        if secret is not None and not logged:
            told = score(rules, secret(), guess)
            history.derived += (len(history),)
        history.append((guess, told))
        if hints is not None:
            hints.add(guess, told)
    return history


def turn_fields(turn: object, rules: Rules, bare: bool) -> Mapping[Any, Any]:
    """Return a turn as an object. If `bare`, it may be a guess alone. Raises Invalid."""
    if isinstance(turn, dict | Mapping):
        return turn
    if bare and not absent(turn) and (not isinstance(turn, list | tuple) or _is_code(turn, rules)):
        return {"guess": turn}
    if isinstance(turn, list | tuple) and len(turn) >= (1 if bare else 2):
        rest = turn[1:] if any(not absent(item) for item in turn[1:]) or not bare else [None]
        return {"guess": turn[0], "feedback": rest[0] if len(rest) == 1 else rest}
    hint = "; to find turns in text, set input.pattern" if isinstance(turn, str) else ""
    raise Invalid(ErrorCode.BAD_HISTORY, f"{shown(turn)} is not a guess with a score{hint}")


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


def _uniform_history(turns: Sequence[Any], rules: Rules) -> list[tuple[Code, Score]] | None:
    """Parse turns of one shape, each an ASCII guess and its counts, at once; else return None."""
    if rules.strict_guesses or rules.feedback == "positional":
        return None
    try:
        guesses, *scores = _columns(turns, rules.feedback)
        codes = "".join(guesses).encode("ascii").translate(rules.from_ascii)
    except (KeyError, TypeError, ValueError):
        return None
    length, numbers = rules.length, [_counts(column) for column in scores]
    if len(numbers) != rules.score_width or any(map(str.isdigit, rules.notation.exact)):
        return None
    if NO_SYMBOL in codes or set(map(len, guesses)) != {length} or None in chain(*numbers):
        return None
    each = [codes[at : at + length] for at in range(0, len(codes), length)]
    return list(zip(each, zip(*numbers, strict=True), strict=True))


def _counts(written: Sequence[Any]) -> Sequence[Any]:
    return written if set(map(type, written)) == {int} else list(map(to_int, written))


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
