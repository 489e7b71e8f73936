"""The catalogue of wrong scorers: bugs that the program that made a dataset may have had.

A scorer says, for many pairs of secret and guess at once, what is exact and what is misplaced at
each position. The order of the catalogue breaks ties in a diagnosis, so the likelier come first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, assert_never

import numpy as np
from numpy.typing import NDArray

from mmpipe.engine.batch import Bytes, Flags
from mmpipe.game.rules import ABSENT, EXACT, MISPLACED, Feedback, Rules

#: (turn, rules.score_width). Wide and signed, since a wrong score may be out of range.
Scores = NDArray[np.int16]

#: What is exact and what is misplaced, each (position, pair): flags, or counts to be added up.
Marks = tuple[NDArray[Any], NDArray[Any]]


@dataclass(frozen=True)
class Pairs:
    """Many (secret, guess) pairs. Every array is (position, pair).

    Each property is about the guess's symbol at that position, called "it" below.
    """

    rules: Rules
    secret: Bytes
    guess: Bytes

    @cached_property
    def hit(self) -> Flags:
        return np.equal(self.secret, self.guess)

    @cached_property
    def miss(self) -> Flags:
        return ~self.hit

    @cached_property
    def copies(self) -> Bytes:
        """How often the secret holds it."""
        return _count(self.guess, self.secret)

    @cached_property
    def spare(self) -> Bytes:
        """How often the secret holds it, apart from exact matches."""
        return _count(self.guess, self.secret, where=self.miss)

    @cached_property
    def earlier(self) -> Bytes:
        """How often the guess has used it already."""
        return _count(self.guess, self.guess, earlier=True)

    @cached_property
    def earlier_misses(self) -> Bytes:
        """How often the guess has used it already, apart from exact matches."""
        return _count(self.guess, self.guess, where=self.miss, earlier=True)

    @cached_property
    def earlier_in_secret(self) -> Bytes:
        """How often the secret holds it further left."""
        return _count(self.guess, self.secret, earlier=True)

    def spare_before_exact(self, ahead: bool) -> Bytes:
        """Count its copies in the secret up to the first that is matched exactly.

        With `ahead`, exact matches further left than its own position are passed over.
        """
        counts = np.zeros(self.guess.shape, np.uint8)
        stopped = np.zeros(self.guess.shape, np.bool_)
        for position, symbol in enumerate(self.secret):
            same = self.guess == symbol
            asking = slice(position if ahead else None)
            stopped[asking] |= same[asking] & self.hit[position]
            counts += same & self.miss[position] & ~stopped
        return counts

    def mirrored(self) -> Self:
        """Exchange secret and guess."""
        return type(self)(self.rules, secret=self.guess, guess=self.secret)

    def without_leading_zeros(self) -> Self:
        """Strip both codes' leading zeros, and pad them with symbols that match nothing."""
        zero = self.rules.alphabet.index("0")
        secret, guess = strip_zeros(self.secret, zero, 254), strip_zeros(self.guess, zero, 255)
        return type(self)(self.rules, secret, guess)


def standard(pairs: Pairs) -> Marks:
    """Mark the pairs correctly, by the rules' own `scoring`."""
    if pairs.rules.scoring == "anywhere":
        return pairs.hit, pairs.miss & (pairs.copies > 0)
    return pairs.hit, pairs.miss & (pairs.earlier_misses < pairs.spare)


def as_scores(rules: Rules, marks: Marks) -> Scores:
    """Convert marks to the scores that these rules log: (pair, rules.score_width)."""
    exact, misplaced = marks
    match rules.feedback:
        case "positional":
            return np.transpose(
                exact.astype(np.int16) * EXACT + misplaced.astype(np.int16) * MISPLACED
            )
        case "pegs":
            return np.stack([_total(exact), _total(misplaced)]).T
        case "exact":
            return _total(exact).reshape(-1, 1)
        case "common":
            return (_total(exact) + _total(misplaced)).reshape(-1, 1)
        case _:
            assert_never(rules.feedback)


def _total(marks: NDArray[Any]) -> Scores:
    return np.asarray(marks.sum(axis=0, dtype=np.int16))


def _count(
    symbols: Bytes, among: Bytes, where: Flags | None = None, earlier: bool = False
) -> Bytes:
    counts = np.zeros(symbols.shape, np.uint8)
    for position, other in enumerate(among):
        asking = slice(position + 1 if earlier else 0, None)
        same = symbols[asking] == other
        counts[asking] += (same if where is None else same & where[position]).view(np.uint8)
    return counts


def strip_zeros(codes: Bytes, zero: int, filler: int) -> Bytes:
    """Move codes (position, code) left until they begin with another symbol."""
    codes = codes.copy()
    leading = np.flatnonzero(codes[0] == zero)
    for _ in range(len(codes) - 1):  # the last zero of all zeros stays
        codes[:-1, leading] = codes[1:, leading]
        codes[-1, leading] = filler
        leading = leading[codes[0, leading] == zero]
    return codes


_PEGS: tuple[Feedback, ...] = ("pegs",)
_MARKS: tuple[Feedback, ...] = ("positional",)
_COUNTS: tuple[Feedback, ...] = ("pegs", "common")
_FIX = "Fix the scorer in the program that made the data, and score the data again."
_FIRST_COPY_EXACT = "A symbol is not misplaced if its first unused copy in the secret is exact."

Marker = Callable[[Pairs], Marks]


@dataclass(frozen=True)
class Bug:
    name: str
    advice: str


#: Its score is whatever the dataset logged most often, so it is no function of a pair.
CONSTANT = Bug("constant", f"Every guess gets the same score. {_FIX}")


@dataclass(frozen=True)
class Scorer(Bug):
    mark: Marker
    feedback: tuple[Feedback, ...]
    #: It drops leading zeros, so it needs a game of digits.
    stripped: bool = False
    #: The true scores (turn, score_width) from the logged ones, where these alone tell.
    undo: Callable[[Scores], Scores] | None = None
    #: It may mark no copy of a symbol that the secret holds, so its secrets cannot be listed.
    needs_secret: bool = False

    def applies(self, rules: Rules) -> bool:
        digits = "0" in rules.alphabet and set(rules.alphabet) <= set("0123456789")
        return rules.feedback in self.feedback and (digits or not self.stripped)


SCORERS: list[Scorer] = []


def scorer(
    feedback: tuple[Feedback, ...],
    fault: str,
    remedy: str = _FIX,
    *,
    name: str | None = None,
    stripped: bool = False,
    undo: Callable[[Scores], Scores] | None = None,
    needs_secret: bool = False,
) -> Callable[[Marker], Marker]:
    """Add a function to the catalogue, under its own name unless it is a variant of another."""

    def add(mark: Marker) -> Marker:
        called = name or mark.__name__.replace("_", "-")
        advice = f"{fault} {remedy}"
        SCORERS.append(Scorer(called, advice, mark, feedback, stripped, undo, needs_secret))
        return mark

    return add


@scorer(
    _PEGS,
    "Exact and misplaced have traded places.",
    "Swap the two fields in input.fields.history, or the two tokens in rules.notation.",
    undo=lambda scores: scores[:, ::-1],
)
def swapped(pairs: Pairs) -> Marks:
    exact, misplaced = standard(pairs)
    return misplaced, exact


@scorer(
    _PEGS,
    "The second number counts all shared symbols, the exact ones too.",
    "Read that field as common, not as misplaced, in input.fields.history.",
    undo=lambda scores: np.stack([scores[:, 0], scores[:, 1] - scores[:, 0]], axis=1),
)
def total_as_misplaced(pairs: Pairs) -> Marks:
    exact, misplaced = standard(pairs)
    return exact, exact | misplaced


@scorer(
    _COUNTS + _MARKS,
    "A symbol is misplaced whenever the secret holds it, however often it has been matched.",
    "If the game is meant that way, set scoring: anywhere in the rules; if not, fix the scorer.",
)
def anywhere(pairs: Pairs) -> Marks:
    return pairs.hit, pairs.miss & (pairs.copies > 0)


@scorer(_COUNTS, "A symbol of the secret is misplaced whenever the guess holds it.")
def anywhere_reversed(pairs: Pairs) -> Marks:
    return anywhere(pairs.mirrored())


@scorer(_COUNTS, "Any two different positions with the same symbol count as misplaced.")
def all_pairs(pairs: Pairs) -> Marks:
    return pairs.hit, pairs.copies - pairs.hit


@scorer(_COUNTS, "A symbol of the secret that was matched exactly is used again as misplaced.")
def exact_reused(pairs: Pairs) -> Marks:
    return pairs.hit, pairs.miss & (pairs.earlier_misses < pairs.copies)


@scorer(_COUNTS, "A symbol of the guess that was matched exactly is used again as misplaced.")
def guess_reused(pairs: Pairs) -> Marks:
    return exact_reused(pairs.mirrored())


@scorer(_COUNTS + _MARKS, "A leftover symbol of the secret answers any number of times.")
def never_consumed(pairs: Pairs) -> Marks:
    return pairs.hit, pairs.miss & (pairs.spare > 0)


@scorer(_COUNTS + _MARKS, "Exact matches are not set aside before misplaced ones are given.")
def one_pass(pairs: Pairs) -> Marks:
    return pairs.hit, pairs.miss & (pairs.earlier < pairs.copies)


@scorer(_COUNTS, "Misplaced is the number of distinct shared symbols, less the exact matches.")
def distinct_shared(pairs: Pairs) -> Marks:
    shared = ((pairs.earlier == 0) & (pairs.copies > 0)).sum(axis=0, dtype=np.uint8)
    exact = pairs.hit.sum(axis=0, dtype=np.uint8)
    return pairs.hit, (np.maximum(shared, exact) - exact)[None]


@scorer(_COUNTS + _MARKS, "A symbol counts as misplaced once at most, however often it is shared.")
def one_per_symbol(pairs: Pairs) -> Marks:
    return pairs.hit, pairs.miss & (pairs.spare > 0) & (pairs.earlier_misses == 0)


@scorer(
    (*_COUNTS, "exact"),
    "Codes lost their leading zeros before they were compared.",
    "Keep codes as text in the program that made the data, and score the data again.",
    stripped=True,
)
def zeros_stripped(pairs: Pairs) -> Marks:
    return standard(pairs.without_leading_zeros())


@scorer(_MARKS, "A symbol is exact only at its first place in the secret.")
def first_index(pairs: Pairs) -> Marks:
    exact = pairs.hit & (pairs.earlier_in_secret == 0)
    return exact, ~exact & (pairs.copies > 0)


@scorer(_MARKS, "Misplaced marks go to the rightmost spare copies, not the leftmost.")
def right_to_left(pairs: Pairs) -> Marks:
    exact, misplaced = standard(Pairs(pairs.rules, pairs.secret[::-1], pairs.guess[::-1]))
    return exact[::-1], misplaced[::-1]


@scorer(_MARKS, "Earlier copies of a symbol use up its marks, even that of a later exact match.")
def exact_starved(pairs: Pairs) -> Marks:
    marked = pairs.earlier < pairs.copies
    return pairs.hit & marked, pairs.miss & marked


@scorer(_MARKS, "A symbol that is exact at any place is never misplaced; any other always is.")
def exact_blocks(pairs: Pairs) -> Marks:
    return pairs.hit, pairs.miss & (pairs.copies > 0) & (pairs.spare == pairs.copies)


@scorer(_MARKS, "Each symbol uses up its first copy in the secret, even one that is exact later.")
def first_copy_used(pairs: Pairs) -> Marks:
    exact = pairs.hit & (pairs.earlier <= pairs.earlier_in_secret)
    return exact, ~exact & (pairs.earlier < pairs.copies)


@scorer(_MARKS, _FIRST_COPY_EXACT)
def first_copy_exact(pairs: Pairs) -> Marks:
    """An exact match never uses up its copy, which so hides every later one."""
    return pairs.hit, pairs.miss & (pairs.earlier_misses < pairs.spare_before_exact(ahead=False))


@scorer(_MARKS, _FIRST_COPY_EXACT, name="first-copy-exact")
def first_copy_exact_ahead(pairs: Pairs) -> Marks:
    """An exact match uses up its copy once the loop has passed it, so only those ahead hide any."""
    misplaced = np.zeros_like(pairs.hit)
    for place, reachable in enumerate(pairs.spare_before_exact(ahead=True)):
        used = (misplaced[:place] & (pairs.guess[:place] == pairs.guess[place])).sum(axis=0)
        misplaced[place] = pairs.miss[place] & (used < reachable)
    return pairs.hit, misplaced


@scorer(
    _MARKS,
    "Misplaced and absent have traded places.",
    "Swap the two tokens in rules.notation.",
    name="swapped",
    undo=lambda marks: np.where(marks == EXACT, marks, ABSENT + MISPLACED - marks),
)
def swapped_marks(pairs: Pairs) -> Marks:
    exact, misplaced = standard(pairs)
    return exact, ~exact & ~misplaced


@scorer(_MARKS, "A symbol that the secret repeats is never misplaced.", needs_secret=True)
def single_copy_only(pairs: Pairs) -> Marks:
    return pairs.hit, pairs.miss & (pairs.copies == 1)


@scorer(_MARKS, "Only the exact matches further left use up a copy of a symbol.")
def earlier_exact_consumes(pairs: Pairs) -> Marks:
    return pairs.hit, pairs.miss & (pairs.earlier - pairs.earlier_misses < pairs.copies)


@scorer(_MARKS, "An exact match is marked again, as misplaced, while a spare copy is left.")
def exact_overwritten(pairs: Pairs) -> Marks:
    misplaced = pairs.earlier < pairs.spare
    return pairs.hit & ~misplaced, misplaced


@scorer(_MARKS, "A symbol with a spare copy in the secret is always misplaced, even where exact.")
def exact_overwritten_unconsumed(pairs: Pairs) -> Marks:
    misplaced = pairs.spare > 0
    return pairs.hit & ~misplaced, misplaced


@scorer(_MARKS, "Every symbol that is not exact is misplaced.")
def never_absent(pairs: Pairs) -> Marks:
    return pairs.hit, pairs.miss


@scorer(_MARKS, "Only the guess's first copy of a symbol is marked, even if a later one is exact.")
def first_copy_only(pairs: Pairs) -> Marks:
    first = pairs.earlier == 0
    return pairs.hit & first, pairs.miss & first & (pairs.copies > 0)
