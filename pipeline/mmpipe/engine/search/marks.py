"""Count and list codes under positional feedback, by dynamic programming, in batches.

Marks leave only places and ranges of tallies. Few symbols have a range that matters, so their
tallies pack into a small `state`, and a table holds the ways to finish a code from each position
and state. A puzzle with too many states for that is left to the general methods.
"""

from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes, Histories, Ints, Uint64s
from mmpipe.engine.jit import inlined, kernel
from mmpipe.engine.search.puzzle import (
    KernelRules,
    Struct,
    Structs,
    capped_product,
    capped_sum,
    only,
    read_marks,
    size,
)
from mmpipe.game.rules import Rules

STATE_BITS = 12
QUOTA = 20_000_000

#: A tally's bits in the state. It stops at `cap`, and only an `open` one can take more copies.
#: `twins` is how many symbols share it, where each may be used once; otherwise 0.
FIELD = np.dtype(
    [(name, np.int64) for name in ("symbol", "shift", "mask", "least", "cap", "open", "twins")]
)


class MarksTable(NamedTuple):
    """Scratch space for one puzzle after another."""

    places: Uint64s  # (symbol,)
    least: Ints  # (symbol,)
    most: Ints  # (symbol,)
    field_of: Ints  # (symbol,); -1 where the tally does not matter
    fields: Structs  # (field,)
    ways: Ints  # (position + 1, state)
    states: Ints  # (position + 1,), along the current code
    code: Ints  # (position + 1,)

    @staticmethod
    def of(rules: Rules) -> "MarksTable":
        return MarksTable(
            np.empty(rules.symbols, np.uint64),
            np.empty(rules.symbols, np.int64),
            np.empty(rules.symbols, np.int64),
            np.empty(rules.symbols, np.int64),
            np.empty(rules.symbols, FIELD),
            np.empty((rules.length + 1, 2**STATE_BITS), np.int64),
            np.empty(rules.length + 1, np.int64),
            np.empty(rules.length + 1, np.int64),
        )


def solve_marks(
    rules: Rules, histories: Histories, start: int, examples: int
) -> tuple[Ints, Bytes]:
    """Return counts (puzzle,) and examples for some puzzles from `start` on.

    It stops before a puzzle that has too many states, so it may return none.
    """
    puzzles = min(len(histories) - start, 1 + 2**15 // (examples + 1))
    counts = np.empty(puzzles, np.int64)
    codes = np.empty((puzzles * examples, rules.length), np.uint8)
    batch = histories.starts[start:], histories.guesses, histories.scores
    game, table = KernelRules.of(rules), MarksTable.of(rules)
    solved, written = _solve_marks(game, *batch, table, examples, counts, codes)
    return counts[:solved], codes[:written]


@kernel
def _solve_marks(
    game: KernelRules,
    starts: Ints,
    guesses: Bytes,
    marks: Bytes,
    table: MarksTable,
    examples: int,
    counts: Ints,
    codes: Bytes,
) -> tuple[int, int]:
    """Fill `counts` and `codes` until the quota is spent. Return how many of each."""
    solved = written = work = 0
    while solved < len(counts) and work < QUOTA:
        turns = slice(starts[solved], starts[solved + 1])
        read_marks(game, guesses[turns], marks[turns], table.places, table.least, table.most)
        used, bits = _assign_fields(table)
        if bits > STATE_BITS:
            break
        _fill_ways(game.length, table, used, 1 << bits)
        counts[solved] = table.ways[0, 0]
        listed = min(examples, counts[solved])
        _list_codes(game.length, table, codes[written : written + listed])
        passes = len(guesses[turns]) + listed + 1
        work += game.length * (passes * (game.length + len(table.places)) + (4 * used << bits))
        solved += 1
        written += listed
    return solved, written


@inlined
def _assign_fields(table: MarksTable) -> tuple[int, int]:
    """Give a field to each tally that matters. Return how many fields and bits that takes."""
    used, twin = 0, -1
    for symbol in range(len(table.places) - 1, -1, -1):
        least, most = table.least[symbol], table.most[symbol]
        limited = most < size(table.places[symbol])
        once = limited and least == 0 and most == 1
        if least == 0 and not limited:
            table.field_of[symbol] = -1
        elif once and twin >= 0 and table.places[twin] == table.places[symbol]:
            table.field_of[symbol] = table.field_of[twin]
            field = table.fields[table.field_of[twin]]
            field["twins"] += 1
            field["cap"] = min(field["twins"], len(table.code) - 1)
        else:
            field = table.fields[used]
            field["symbol"], field["least"], field["twins"] = symbol, least, once
            field["cap"], field["open"] = most if limited else least, not limited
            table.field_of[symbol] = used
            used += 1
            if once and (twin < 0 or table.places[symbol] > table.places[twin]):
                twin = symbol
    bits = 0
    for f in range(used):
        field = table.fields[f]
        field["shift"], field["mask"] = bits, 0
        while field["mask"] < field["cap"]:
            field["mask"] = 2 * field["mask"] + 1
            bits += 1
    return used, bits


@inlined
def _fill_ways(length: int, table: MarksTable, used: int, states: int) -> None:
    """Fill `table.ways`: the number of ways to finish a code from each position and state."""
    for state in range(states):
        enough = True
        for f in range(used):
            enough &= _tally(table.fields[f], state) >= table.fields[f]["least"]
        table.ways[length, state] = enough
    for p in range(length - 1, -1, -1):
        fillers = 0
        for symbol in range(len(table.places)):
            fillers += size(table.places[symbol] & only(p)) * (table.field_of[symbol] < 0)
        for state in range(states):
            table.ways[p, state] = capped_product(table.ways[p + 1, state], fillers)
        for f in range(used):
            field = table.fields[f]
            if not table.places[field["symbol"]] & only(p):
                continue
            for state in range(states):
                after = _advance(field, state)
                if after >= 0:
                    choices = max(field["twins"] - _tally(field, state), 1)
                    more = capped_product(table.ways[p + 1, after], choices)
                    table.ways[p, state] = capped_sum(table.ways[p, state], more)


@inlined
def _list_codes(length: int, table: MarksTable, codes: Bytes) -> None:
    """Fill `codes` with the first codes that fit, using `table.ways` to avoid dead ends."""
    written = p = 0
    table.states[0], table.code[0] = 0, -1
    while written < len(codes):
        symbol = table.code[p] = table.code[p] + 1
        if p == length:
            for q in range(length):
                codes[written, q] = table.code[q]
            written += 1
            p -= 1
        elif symbol == len(table.places):
            p -= 1
        elif table.places[symbol] & only(p):
            state = table.states[p]
            if table.field_of[symbol] >= 0:
                field = table.fields[table.field_of[symbol]]
                state = _advance(field, state)
                for q in range(p if field["twins"] else 0):
                    state = -1 if table.code[q] == symbol else state
            if state >= 0 and table.ways[p + 1, state]:
                p += 1
                table.states[p], table.code[p] = state, -1


@inlined
def _tally(field: Struct, state: int) -> int:
    return int(state >> field["shift"] & field["mask"])


@inlined
def _advance(field: Struct, state: int) -> int:
    """The state after one more copy, or -1 if there may be no more."""
    if _tally(field, state) < field["cap"]:
        return state + (1 << int(field["shift"]))
    return state if field["open"] else -1
