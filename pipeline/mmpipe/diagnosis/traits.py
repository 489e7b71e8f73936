"""Find the simplest wrong turn, and what the wrong turns share, for a bug that no list holds."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, assert_never

import numpy as np

from mmpipe.diagnosis.evidence import Case, by_rules
from mmpipe.diagnosis.scorers import Pairs, Scores, as_scores, standard
from mmpipe.engine.batch import Bytes, Flags, code_array
from mmpipe.engine.feedback import revealed
from mmpipe.game.history import plain_turn
from mmpipe.game.rules import ABSENT, EXACT, Code, Rules
from mmpipe.parsing.phrases import percent
from mmpipe.summary.summary import Counterexample

_MIN_RECORDS = 5
_MIN_SHARE = 0.95
#: Exceptions must be this many times rarer among the wrong turns than chance would have them.
_MIN_CONTRAST = 10
#: The least log-likelihood ratio. By Chernoff's bound, chance reaches it under once in 160,000.
_MIN_EVIDENCE = 12

#: A statement about a turn, and the turns of which it is true.
Condition = tuple[str, Flags]


class RescoredTurns:
    """The turns of one game's records, end to end, each with its logged and its correct score."""

    def __init__(self, rules: Rules, cases: Sequence[Case]) -> None:
        lengths = np.array([len(case.guesses) for case in cases])
        secrets = code_array([case.secret or b"" for case in cases], rules.length)
        guesses = np.concatenate([case.guesses for case in cases])
        self.rules = rules
        self.record = np.arange(len(cases)).repeat(lengths)
        self.number = np.concatenate([np.arange(1, length + 1) for length in lengths])
        self.is_last = self.number == lengths[self.record]
        self.pairs = Pairs(rules, secrets[self.record].T.copy(), guesses.T.copy())
        self.logged = np.concatenate([case.scores for case in cases])
        self.correct = as_scores(rules, standard(self.pairs))
        self.wrong = (self.logged != self.correct).any(axis=1)
        self.wrong_records = len(np.unique(self.record[self.wrong]))


def rescore_turns(cases: Iterable[Case]) -> list[RescoredTurns]:
    """Score again each distinct record that has a secret. Return the games with a wrong turn."""
    distinct = {
        (case.rules, case.secret, case.guesses.tobytes(), case.scores.tobytes()): case
        for case in cases
        if case.secret is not None
    }
    games = (RescoredTurns(*game) for game in by_rules(distinct.values()).items())
    return [turns for turns in games if turns.wrong_records]


def counterexample(games: Iterable[RescoredTurns]) -> Counterexample | None:
    """Return the simplest wrong turn: by length, then distinct symbols, then the mistake's size."""

    def complexity(turns: RescoredTurns, at: int) -> tuple[int, int, int, Code, Code]:
        secret, guess = turns.pairs.secret[:, at].tobytes(), turns.pairs.guess[:, at].tobytes()
        error = int(np.abs(turns.logged[at].astype(int) - turns.correct[at]).sum())
        return len(secret), len({*secret, *guess}), error, secret, guess

    wrong = [(turns, at) for turns in games for at in np.flatnonzero(turns.wrong).tolist()]
    if not wrong:
        return None
    turns, at = min(wrong, key=lambda turn: complexity(*turn))
    rules, (*_, secret, guess) = turns.rules, complexity(turns, at)
    example: dict[str, object] = {"secret": rules.format_code(secret)}
    for name, scores in (("logged", turns.logged), ("correct", turns.correct)):
        example[name] = turn = plain_turn(rules, guess, tuple(scores[at].tolist()))
        example["guess"] = turn.pop("guess")
    return Counterexample.model_validate(example)


class _Trait(NamedTuple):
    evidence: float
    sentence: str


def find_traits(games: Sequence[RescoredTurns]) -> list[str]:
    """Return the strongest trait of each family, for the game with the most faulty records."""
    turns = max(games, key=lambda game: game.wrong_records, default=None)
    if turns is None or turns.wrong_records < _MIN_RECORDS:
        return []
    families = [
        _direction(turns) or _same_total(turns),
        _against_right_turns(turns, _repeats(turns.pairs)),
        _wrong_mark(turns) or _against_right_turns(turns, _places(turns)),
        _against_right_turns(turns, _symbols(turns)),
        _against_right_turns(turns, _turn_numbers(turns)),
        _against_right_turns(turns, _matches(turns.pairs)),
    ]
    return [max(family).sentence for family in families if family]


def _repeats(pairs: Pairs) -> Iterator[Condition]:
    in_guess = _at_any_place(pairs.earlier > 0)
    in_secret = _at_any_place(pairs.mirrored().earlier > 0)
    yield "The guess repeats a symbol", in_guess
    yield "The secret repeats a symbol", in_secret
    yield "Both the guess and the secret repeat a symbol", in_guess & in_secret
    yield "The guess or the secret repeats a symbol", in_guess | in_secret


def _places(turns: RescoredTurns) -> Iterator[Condition]:
    """Yield each statement that the wrong turns meet at one place, far more than at the others."""
    pairs = turns.pairs
    in_secret, in_guess = pairs.copies > 0, pairs.mirrored().copies > 0
    statements = {
        "Place {} is an exact match": pairs.hit,
        "The guess's symbol at place {} is in the secret": in_secret,
        "The secret's symbol at place {} is in the guess": in_guess,
        "One code's symbol at place {} is in the other": in_secret | in_guess,
    }
    for statement, holds in statements.items():
        shares = holds[:, turns.wrong].mean(axis=1)
        place = int(shares.argmax())
        if len(shares) > 1 and _stands_out(shares[place], np.delete(shares, place).mean()):
            yield statement.format(place + 1), holds[place]


def _symbols(turns: RescoredTurns) -> Iterator[Condition]:
    alphabet = turns.rules.alphabet
    guess, secret = (
        _holds(codes, len(alphabet)) for codes in (turns.pairs.guess, turns.pairs.secret)
    )
    for symbol, in_guess, in_secret in zip(alphabet, guess, secret, strict=True):
        yield f"The guess holds {symbol!r}", in_guess
        yield f"The secret holds {symbol!r}", in_secret
        yield f"Both codes hold {symbol!r}", in_guess & in_secret
        yield f"The guess or the secret holds {symbol!r}", in_guess | in_secret
    # Two symbols scored as one: try the pair that the wrong turns' codes hold most often.
    together = guess[:, turns.wrong].astype(np.float32) @ secret[:, turns.wrong].T
    a, b = divmod(int(np.triu(together + together.T, 1).argmax()), len(alphabet))
    if a != b:
        crossed = guess[a] & secret[b] | guess[b] & secret[a]
        yield f"One code holds {alphabet[a]!r} and the other {alphabet[b]!r}", crossed


def _turn_numbers(turns: RescoredTurns) -> Iterator[Condition]:
    numbers = turns.number[turns.wrong]
    commonest, first, last = np.bincount(numbers).argmax(), numbers.min(), numbers.max()
    yield f"It is turn {commonest}", turns.number == commonest
    yield "It is the last turn", turns.is_last
    if first < last:
        yield f"It is turn {first} or later", turns.number >= first
        yield f"It is turn {last} or earlier", turns.number <= last
    stale = (turns.logged == np.roll(turns.correct, 1, axis=0)).all(axis=1) & (turns.number > 1)
    yield "The logged score is the correct one for the turn before", stale


def _matches(pairs: Pairs) -> Iterator[Condition]:
    yield "The guess is the secret", ~_at_any_place(pairs.miss)
    yield "Some symbol is exact", _at_any_place(pairs.hit)
    yield "Some symbol should be misplaced", _at_any_place(standard(pairs)[1])


def _direction(turns: RescoredTurns) -> list[_Trait]:
    """Test whether wrong scores err one way: no part of them is too low, or none too high."""
    logged, correct = (_levels(turns.rules, s[turns.wrong]) for s in (turns.logged, turns.correct))
    above, below = _room(turns.rules, correct)
    lower, higher = _at_any_place(logged.T < correct.T), _at_any_place(logged.T > correct.T)
    return [
        *_against_chance(turns, "The logged score is too high", ~lower, above),
        *_against_chance(turns, "The logged score is too low", ~higher, below),
    ]


def _levels(rules: Rules, scores: Scores) -> Scores:
    """Restate pegs as (exact, in common), so that a better match raises every number."""
    return scores.cumsum(axis=1, dtype=np.int16) if rules.feedback == "pegs" else scores


def _room(rules: Rules, levels: Scores) -> tuple[float, float]:
    """Return how often a random mistake in these scores is too high, and how often too low.

    Most true scores are low, so most random ones are higher. Neither is put at under a half.
    """
    match rules.feedback:
        case "positional":
            below = levels.mean() / EXACT
            above = 1 - below
        case "exact" | "common":
            below = levels.mean() / rules.length
            above = 1 - below
        case "pegs":
            every = np.transpose(np.triu_indices(rules.length + 1))
            scores, counts = np.unique(levels, axis=0, return_counts=True)
            others = counts.sum() * (len(every) - 1)
            above = ((every >= scores[:, None]).all(axis=2).sum(axis=1) - 1) @ counts / others
            below = ((every <= scores[:, None]).all(axis=2).sum(axis=1) - 1) @ counts / others
        case _:
            assert_never(rules.feedback)
    return max(float(above), 0.5), max(float(below), 0.5)


def _same_total(turns: RescoredTurns) -> list[_Trait]:
    """Test whether wrong scores find as many shared symbols as they should."""
    marked = revealed(turns.rules).marks
    logged, correct = (
        (scores != ABSENT if marked else scores)[turns.wrong].sum(axis=1)
        for scores in (turns.logged, turns.correct)
    )
    chance = max(np.bincount(correct).max() / len(correct), 0.5)
    statement = "Exact and misplaced add up to the right total"
    return _against_chance(turns, statement, logged == correct, chance)


def _wrong_mark(turns: RescoredTurns) -> list[_Trait]:
    """Test whether the wrong marks are always at one place."""
    if not revealed(turns.rules).marks:
        return []
    differs = (turns.logged != turns.correct)[turns.wrong]
    place = int(differs.sum(axis=0).argmax())
    statement = f"The mark at place {place + 1} is wrong"
    return _against_chance(turns, statement, differs[:, place], float(differs.mean()))


def _against_chance(
    turns: RescoredTurns, statement: str, holds: Flags, chance: float
) -> list[_Trait]:
    """Test a statement about the wrong turns alone, given how often it would hold by chance."""
    share = float(holds.mean())
    if not _stands_out(share, chance):
        return []
    evidence = turns.wrong_records * _divergence(share, chance)
    trait = _Trait(evidence, f"{statement} in {_among(holds)}.")
    return [trait] if evidence >= _MIN_EVIDENCE else []


def _against_right_turns(turns: RescoredTurns, conditions: Iterator[Condition]) -> list[_Trait]:
    """Keep the conditions that set the wrong turns apart from the right ones, by a G-test."""
    # The turns of one record share a secret, so its wrong ones count as one observation.
    wrong, right = turns.wrong_records, int((~turns.wrong).sum())
    traits = []
    for statement, holds in conditions if right else ():
        share, usual = float(holds[turns.wrong].mean()), float(holds[~turns.wrong].mean())
        if not _stands_out(share, usual):
            continue
        pooled = (wrong * share + right * usual) / (wrong + right)
        evidence = wrong * _divergence(share, pooled) + right * _divergence(usual, pooled)
        if evidence >= _MIN_EVIDENCE:
            counts = f"{_among(holds[turns.wrong])}, and in {percent(usual)} of the right ones"
            traits.append(_Trait(evidence, f"{statement} in {counts}."))
    return traits


def _stands_out(share: float, usual: float) -> bool:
    return share >= _MIN_SHARE and _MIN_CONTRAST * (1 - share) < 1 - usual


def _divergence(p: float, q: float) -> float:
    """Return the Kullback-Leibler divergence between two coins, in nats."""
    return sum(a * math.log(a / b) for a, b in ((p, q), (1 - p, 1 - q)) if a)


def _among(holds: Flags) -> str:
    found = "all" if holds.all() else f"{int(holds.sum()):,} of"
    return f"{found} {len(holds):,} wrong turns"


def _at_any_place(flags: Flags) -> Flags:
    return np.asarray(flags.any(axis=0))


def _holds(codes: Bytes, symbols: int) -> Flags:
    """Return which codes (position, code) hold each symbol: (symbol, code)."""
    holds = np.zeros((symbols, codes.shape[1]), np.bool_)
    holds[codes, np.arange(codes.shape[1])] = True
    return holds
