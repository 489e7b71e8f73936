"""The catalogue of wrong scorers: bugs that the program that made a dataset may have had.

A scorer takes `Pairs` of secret and guess, and says what is exact and what is misplaced at each
position. Their order here breaks ties in a diagnosis, so the likelier come first.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mmpipe.engine.diagnosis.pairs import Marks, Pairs, Scores, standard
from mmpipe.game.rules import ABSENT, EXACT, MISPLACED, Feedback, Rules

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
) -> Callable[[Marker], Marker]:
    """Add a function to the catalogue, under its own name unless it is a variant of another."""

    def add(mark: Marker) -> Marker:
        called = name or mark.__name__.replace("_", "-")
        SCORERS.append(Scorer(called, f"{fault} {remedy}", mark, feedback, stripped, undo))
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
