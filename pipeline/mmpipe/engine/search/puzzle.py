"""Restate a history as constraints, in one form for every kind of feedback."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from mmpipe.engine.batch import Bytes, Ints, Uint64s
from mmpipe.engine.feedback import revealed
from mmpipe.engine.jit import inlined, kernel
from mmpipe.game.rules import ABSENT, EXACT, MAX_LENGTH, Rules

Structs = NDArray[Any]  # a structured array
Struct = Any  # one of its items


class Puzzle(NamedTuple):
    """One history as constraints. A symbol's tally is how often the code holds it.

    A code fits when all of these hold:

    - Each symbol stands only at its `places`, with a tally from `least` to `most`.
    - The code matches each of `guesses` at `exact` positions.
    - For each row of `held`, the sum over symbols of `min(tally * reach, held)` is `common`.
    """

    length: int
    places: Uint64s  # (symbol,)
    least: Ints  # (symbol,)
    most: Ints  # (symbol,); never more than it has places
    guesses: Bytes  # (turn, position): the turns with an exact score above 0
    exact: Bytes  # (turn,)
    held: Bytes  # (turn, symbol): each guess's tallies, for the turns with a common score above 0
    common: Bytes  # (turn,)
    reach: int  # how many copies in a guess one copy in the secret answers for

    @staticmethod
    def blank(rules: Rules, turns: int) -> "Puzzle":
        """Allocate a puzzle with room for this many turns."""
        return Puzzle(
            rules.length,
            np.empty(rules.symbols, np.uint64),
            np.empty(rules.symbols, np.int64),
            np.empty(rules.symbols, np.int64),
            np.empty((turns, rules.length), np.uint8),
            np.empty(turns, np.uint8),
            np.empty((turns, rules.symbols), np.uint8),
            np.empty(turns, np.uint8),
            reach=MAX_LENGTH if rules.scoring == "anywhere" else 1,
        )


class KernelRules(NamedTuple):
    """The part of `Rules` that kernels need, in a form that numba accepts."""

    length: int
    repeats: bool
    banned_first: int
    anywhere: bool
    positional: bool  # this and the rest are the fields of `Revealed`
    tells_exact: bool
    tells_common: bool

    @staticmethod
    def of(rules: Rules) -> "KernelRules":
        codes = rules.length, rules.repeats, rules.banned_first
        return KernelRules(*codes, rules.scoring == "anywhere", *revealed(rules))


def restate(rules: Rules, guesses: Bytes, scores: Bytes) -> Puzzle:
    """Return the constraints of guesses (turn, position) and scores (turn, rules.score_width)."""
    game, puzzle = KernelRules.of(rules), Puzzle.blank(rules, len(guesses))
    if game.positional:
        read_marks(game, guesses, scores, puzzle.places, puzzle.least, puzzle.most)
        exacts = commons = 0
    else:
        exacts, commons = read_counts(game, guesses, scores, puzzle)
    return trimmed(puzzle, exacts, commons)


@inlined
def trimmed(puzzle: Puzzle, exacts: int, commons: int) -> Puzzle:
    """Return a puzzle with only its first so many exact and common turns."""
    return Puzzle(
        puzzle.length,
        puzzle.places,
        puzzle.least,
        puzzle.most,
        puzzle.guesses[:exacts],
        puzzle.exact[:exacts],
        puzzle.held[:commons],
        puzzle.common[:commons],
        puzzle.reach,
    )


@kernel
def read_counts(game: KernelRules, guesses: Bytes, scores: Bytes, blank: Puzzle) -> tuple[int, int]:
    """Fill a puzzle's arrays, and return how many exact and common turns it keeps.

    A score of 0 only takes places away, so its turn is not kept.
    """
    places, most, held = blank.places, blank.most, blank.held
    _read_rules(game, places, blank.least, most)
    exacts = commons = 0
    for turn in range(len(guesses)):
        hits = shared = scores[turn, 0]
        if game.tells_exact and game.tells_common:
            shared += scores[turn, 1]
        for symbol in range(len(places)):
            held[commons, symbol] = 0
        for p in range(game.length):
            symbol = blank.guesses[exacts, p] = guesses[turn, p]
            held[commons, symbol] += 1
            if game.tells_exact and hits == 0:
                places[symbol] &= ~only(p)
            if game.tells_common and shared == 0:
                places[symbol] = NOWHERE
        blank.exact[exacts], blank.common[commons] = hits, shared
        exacts += game.tells_exact and hits > 0
        commons += game.tells_common and shared > 0
    for symbol in range(len(places)):
        most[symbol] = min(most[symbol], size(places[symbol]))
    return exacts, commons


@kernel
def read_marks(
    game: KernelRules, guesses: Bytes, marks: Bytes, places: Uint64s, least: Ints, most: Ints
) -> None:
    """Fill `places`, `least` and `most`, which are all that positional marks say.

    Each mark but "absent" takes one of the secret's copies of its symbol, so the secret has at
    least that many, and an "absent" beside them says that it has no more. Under `anywhere`
    scoring, a mark says only whether the secret holds the symbol.
    """
    _read_rules(game, places, least, most)
    for turn in range(len(guesses)):
        for p in range(game.length):
            symbol, mark = guesses[turn, p], marks[turn, p]
            if mark == EXACT:
                for other in range(len(places)):
                    places[other] &= ~(NOWHERE if other == symbol else only(p))
            else:
                places[symbol] &= ~only(p)
            if game.anywhere:
                taken = int(mark != ABSENT)
            else:
                taken = _copies_taken(guesses[turn], marks[turn], p)
            least[symbol] = max(least[symbol], taken)
            if mark == ABSENT:
                most[symbol] = min(most[symbol], taken)
    _discount_pinned(places, least, most)


@inlined
def _copies_taken(guess: Bytes, marks: Bytes, position: int) -> int:
    """Count the copies of a position's symbol that are marked, up to and including this one.

    Exact matches come first, then left to right. So a "misplaced" to the right of an "absent"
    asks for more copies than the "absent" allows, and no code fits.
    """
    taken = 0
    for p in range(len(guess)):
        marked = (marks[p] == EXACT) | ((marks[p] != ABSENT) & (p <= position))
        taken += marked & (guess[p] == guess[position])
    return taken


@inlined
def _discount_pinned(places: Uint64s, least: Ints, most: Ints) -> None:
    """Drop the bounds on tallies that the fixed positions already meet, to save counting."""
    once = contested = NOWHERE
    for symbol in range(len(places)):
        contested |= once & places[symbol]
        once |= places[symbol]
    for symbol in range(len(places)):
        pinned = places[symbol] & ~contested
        if least[symbol] <= size(pinned):
            least[symbol] = 0
        if most[symbol] == size(pinned):
            places[symbol] = pinned
        most[symbol] = min(most[symbol], size(places[symbol]))


@inlined
def _read_rules(game: KernelRules, places: Uint64s, least: Ints, most: Ints) -> None:
    for symbol in range(len(places)):
        places[symbol] = everywhere(game.length)
        least[symbol], most[symbol] = 0, game.length if game.repeats else 1
    if game.banned_first >= 0:
        places[game.banned_first] &= ~only(0)


# Sets of positions as 64-bit masks, and saturating arithmetic for counts
#
# Capped sums and products of counts equal the true result or `TOO_MANY`, whichever is less. So a
# count never wraps round, and a count of 0 is never an accident of overflow.


TOO_MANY = 2**63 - 1  # where counts saturate
NOWHERE, ONE = np.uint64(0), np.uint64(1)


@intrinsic  # type: ignore[untyped-decorator]
def size(_typing: Any, positions: Any) -> Any:
    """Return the number of positions in a set."""
    return types.int64(types.uint64), lambda _, builder, __, words: builder.ctpop(words[0])


@intrinsic  # type: ignore[untyped-decorator]
def first(_typing: Any, positions: Any) -> Any:
    """Return the lowest position in a set, unsigned so that indexing needs no sign check."""

    def emit(context: Any, builder: Any, _: Any, words: Any) -> Any:
        return builder.cttz(words[0], context.get_constant(types.boolean, False))

    return types.uint64(types.uint64), emit


@inlined
def only(position: int) -> np.uint64:
    """Return the set of one position."""
    return ONE << np.uint64(position)


@inlined
def everywhere(length: int) -> np.uint64:
    """Return the set of all the positions of a code."""
    return ~NOWHERE >> np.uint64(64 - length)


@inlined
def capped_sum(a: int, b: int) -> int:
    return min(a, TOO_MANY - b) + b


@inlined
def capped_product(a: int, b: int) -> int:
    small = (a | b) < 2**31
    return a * b if small or b == 0 or a <= TOO_MANY // b else TOO_MANY
