"""Find a conflict: a set of turns that no code fits, from which no turn can be left out.

A puzzle may have many. We report the one that the deletion filter leaves: from the last turn to the
first, drop each turn if the rest still contradict each other. So it ends at the turn where the
history first went wrong, whichever method counts the codes.

This module does without numba, which the report would otherwise have to load.
"""

from collections.abc import Callable

import numpy as np

from mmpipe.engine.batch import Flags, Histories, Ints

#: Counts the codes of these puzzles (puzzle,) that fit these of their turns (turn,). It returns a
#: count for every puzzle, and whether it is exact. Those not asked for get a lower bound of 0.
CountCodes = Callable[[Flags, Flags], tuple[Ints, Flags]]


def deletion_filter(
    histories: Histories, turns: Flags, count: CountCodes, needed: Flags | None = None
) -> tuple[Flags, Flags]:
    """Return the turns of each conflict, and the puzzles for which it was established.

    It starts from `turns`, which contradict each other in each puzzle that has any. Those that are
    `needed` are known to stay, and are not tried.
    """
    owners, places = histories.owners_and_places()
    kept, known = turns.copy(), np.bincount(owners[turns], minlength=len(histories)) > 0
    doubtful = turns if needed is None else turns & ~needed
    for place in np.unique(places[doubtful])[::-1]:
        tried, asked = doubtful & (places == place), np.zeros_like(known)
        asked[owners[tried]] = True
        counts, exact = count(asked & known, kept & ~tried)
        kept &= ~(tried & (exact & (counts == 0))[owners])
        known &= ~asked | exact | (counts > 0)
    return kept, known
