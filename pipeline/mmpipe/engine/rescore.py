"""Score many guesses and test many codes: `score` and the reference's `fits`, compiled.

The tables and the search share no code with this, so it can check their answers.
"""

import numpy as np
from numpy import uint64

from mmpipe.engine.batch import Bytes, Flags, Histories, Ints
from mmpipe.engine.feedback import revealed
from mmpipe.engine.jit import inlined, kernel
from mmpipe.game.rules import EXACT, MISPLACED, Rules

#: Whether scoring is `anywhere`, then the fields of `Revealed`. numba takes a plain tuple fastest.
_Scoring = tuple[bool, bool, bool, bool]


def score_all(rules: Rules, secrets: Bytes, starts: Ints, guesses: Bytes) -> Bytes:
    """Score the guesses `starts[p]:starts[p + 1]` against secret p, for each p.

    secrets (puzzle, position), guesses (turn, position) -> (turn, rules.score_width)
    """
    scores = np.empty((len(guesses), rules.score_width), np.uint8)
    _score_all(_scoring(rules), secrets, starts, guesses, np.zeros(256, np.int64), scores)
    return scores


def score_against(rules: Rules, secrets: Bytes, guess: Bytes) -> Bytes:
    """Score one guess against each secret: (secret, position) -> (secret, rules.score_width)."""
    copies = np.tile(guess, (len(secrets), 1))
    return score_all(rules, secrets, np.arange(len(secrets) + 1), copies)


def fits(rules: Rules, codes: Bytes, histories: Histories, first: Ints, last: Ints) -> Flags:
    """Return whether each code c gives the logged scores of the turns `first[c]:last[c]`."""
    fitting = np.empty(len(codes), np.bool_)
    scratch = np.zeros(256, np.int64), np.empty(rules.score_width, np.uint8)
    turns = histories.guesses, histories.scores
    _fits(_scoring(rules), codes, *turns, first, last, *scratch, fitting)
    return fitting


def legal(rules: Rules, codes: Bytes) -> Flags:
    """Return whether the rules allow each code (code, position) as a secret."""
    allowed, words = np.empty(len(codes), np.bool_), np.frombuffer(rules.words or b"", np.uint8)
    _legal(codes, rules.repeats, rules.banned_first, words, allowed)
    return allowed


def _scoring(rules: Rules) -> _Scoring:
    return rules.scoring == "anywhere", *revealed(rules)


@kernel
def _score_all(
    scoring: _Scoring, secrets: Bytes, starts: Ints, guesses: Bytes, spare: Ints, scores: Bytes
) -> None:
    for puzzle in range(len(starts) - 1):
        for turn in range(starts[puzzle], starts[puzzle + 1]):
            _score(scoring, secrets[puzzle], guesses[turn], spare, scores[turn])


@kernel
def _fits(
    scoring: _Scoring,
    codes: Bytes,
    guesses: Bytes,
    scores: Bytes,
    first: Ints,
    last: Ints,
    spare: Ints,
    given: Bytes,
    fitting: Flags,
) -> None:
    for code in range(len(codes)):
        equal = True
        for turn in range(first[code], last[code]):
            _score(scoring, codes[code], guesses[turn], spare, given)
            for field in range(uint64(scores.shape[1])):
                equal &= given[field] == scores[turn, field]
            if not equal:
                break
        fitting[code] = equal


@inlined
def _score(scoring: _Scoring, secret: Bytes, guess: Bytes, spare: Ints, score: Bytes) -> None:
    """Write one guess's score against one secret.

    `spare` is scratch space, zeros between uses: each symbol's copies that are still free.
    """
    anywhere, tells_marks, tells_exact, tells_common = scoring
    positions = range(uint64(len(guess)))
    hits = near_misses = 0
    for p in positions:
        spare[secret[p]] += anywhere | (secret[p] != guess[p])
    for p in positions:
        symbol = guess[p]
        hit = symbol == secret[p]
        near_miss = (not hit) & (spare[symbol] > 0)
        spare[symbol] -= near_miss & (not anywhere)
        if tells_marks:
            score[p] = EXACT * hit + MISPLACED * near_miss
        hits += hit
        near_misses += near_miss
    for p in positions:
        spare[secret[p]] = 0
    if tells_exact and tells_common:
        score[0], score[1] = hits, near_misses
    elif not tells_marks:
        score[0] = hits + near_misses * tells_common


@kernel
def _legal(codes: Bytes, repeats: bool, banned_first: int, words: Bytes, allowed: Flags) -> None:
    for row in range(len(codes)):
        code = codes[row]
        if len(words):
            allowed[row] = _is_listed(code, words)
            continue
        allowed[row] = code[0] != banned_first
        for p in range(0 if repeats else len(code)):
            for q in range(p):
                allowed[row] &= code[p] != code[q]


@inlined
def _is_listed(code: Bytes, words: Bytes) -> bool:
    """Look a code up in the sorted, concatenated words, by binary search."""
    length = len(code)
    low, high = 0, len(words) // length
    while low < high:
        middle, p = (low + high) // 2, 0
        while p < length and words[middle * length + p] == code[p]:
            p += 1
        if p == length:
            return True
        low, high = (middle + 1, high) if words[middle * length + p] < code[p] else (low, middle)
    return False
