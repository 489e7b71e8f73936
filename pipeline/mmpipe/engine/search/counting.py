"""Count codes without listing them, by dynamic programming from the last position to the first.

What the filled positions leave for the earlier ones is a profile and a number of exact matches in
each turn. A layer has a row for each such profile, found by its packed tallies, and in it the
number of ways to reach each vector of matches. The first layer is the profiles that meet the
common scores. The count is the ways to end with an empty profile and every exact score met.

The work grows with the product of the exact scores, not with the count, so this wins where turns
are few and codes many. It gives up rather than pass its limits on memory.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmpipe.engine.batch import Bytes, Flags, Ints, Uint64s
from mmpipe.engine.jit import inlined, kernel
from mmpipe.engine.search.profiles import Profiles, caps_of
from mmpipe.engine.search.puzzle import TOO_MANY, Puzzle, Struct, Structs, capped_sum, only

# Two layers (512 MiB) with their keys and slots (96 MiB), or with `full` (128 MiB).
MOST_ENTRIES = 2**25
MOST_ROWS = 2**22
QUOTA = 2_000_000
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

Int32s = NDArray[np.int32]

#: A symbol's bits in a packed profile. An `open` tally at its cap stands for any more too.
FIELD = np.dtype([(name, np.int64) for name in ("shift", "mask", "cap", "open")])
#: Filling a position with any of `symbols` symbols that have the same field and matches. It
#: `saturates` in a game that may have more codes than an int64 holds.
MOVE = np.dtype([(name, np.int64) for name in ("field", "turns", "offset", "symbols", "saturates")])


class Layer(NamedTuple):
    profiles: Ints  # (row,), packed
    ways: Ints  # (row, vector of matches)


def least_work(puzzle: Puzzle) -> int:
    """Return a lower bound on the work of counting, unless it finds a contradiction."""
    return puzzle.length * _vectors(puzzle)


def _vectors(puzzle: Puzzle) -> int:
    return math.prod([score + 1 for score in puzzle.exact.tolist()])


def count_codes(puzzle: Puzzle) -> Generator[int, None, int | None]:
    """Yield the work of each slice. Return the count, or None if it needs too much memory."""
    exact, vectors = puzzle.exact.tolist(), _vectors(puzzle)
    if vectors > MOST_ENTRIES:
        return None
    saturates = len(puzzle.places) ** puzzle.length >= TOO_MANY
    puzzle, twins = _merge_twins(puzzle)
    limited = puzzle.most < np.bitwise_count(puzzle.places)
    limited[-1] |= twins > 0
    caps = np.where(limited, puzzle.most, caps_of(puzzle))
    widths = [cap.bit_length() for cap in caps.tolist()]
    if sum(widths) > 62:
        return None
    fields, field_of = _fields(puzzle, caps, widths, limited)
    most_rows = min(MOST_ROWS, MOST_ENTRIES // vectors)

    layer = yield from _first_layer(puzzle, caps, fields[field_of], twins, vectors, most_rows)
    strides = np.cumprod([1, *(score + 1 for score in exact)])
    full = np.zeros(1, np.int32)  # for each vector, the turns that have all their matches
    for turn, score in enumerate(exact):
        full = np.concatenate([*[full] * score, full | 1 << turn])

    room = np.empty(len(field_of), MOVE)
    for position in reversed(range(puzzle.length)):
        if layer is None or not len(layer.profiles):
            break
        column = puzzle.guesses[:, position].copy()
        listed = _list_moves(puzzle.places, position, column, field_of, strides, saturates, room)
        moves = room[:listed]
        layer = yield from _next_layer(layer, position, fields, moves, full, most_rows)
    return None if layer is None else int(layer.ways[:, -1].sum())


def _merge_twins(puzzle: Puzzle) -> tuple[Puzzle, int]:
    """Merge interchangeable single-use symbols ("twins") into one, placed last.

    Return the new puzzle, and the number of twins.
    """
    alike = (puzzle.least == 0) & (puzzle.most == 1) & ~puzzle.held.any(axis=0)
    alike[puzzle.guesses] = False
    if alike.sum() < 2:
        return puzzle, 0
    alike &= puzzle.places == puzzle.places[alike].max()
    twins = int(alike.sum())
    order = np.append(np.flatnonzero(~alike), alike.argmax())
    most = puzzle.most[order]
    most[-1] = min(twins, puzzle.length)
    return puzzle._replace(
        places=puzzle.places[order],
        least=puzzle.least[order],
        most=most,
        guesses=(np.cumsum(~alike) - 1).astype(np.uint8)[puzzle.guesses],
        held=np.ascontiguousarray(puzzle.held[:, order]),
    ), twins


def _fields(puzzle: Puzzle, caps: Ints, widths: list[int], limited: Flags) -> tuple[Structs, Ints]:
    """Lay out the bit fields of a packed profile. Return them, and each symbol's field number.

    Symbols whose tally does not matter share a field.
    """
    numbers: dict[tuple[int, int, int, bool], int] = {}
    field_of, shift = [], 0
    can_pass = (~limited & (caps < puzzle.most)).tolist()
    for cap, width, is_open in zip(caps.tolist(), widths, can_pass, strict=True):
        field = (shift if width else 0, 2**width - 1, cap, is_open)
        field_of.append(numbers.setdefault(field, len(numbers)))
        shift += width
    return np.array(list(numbers), FIELD), np.array(field_of)


def _first_layer(
    puzzle: Puzzle, caps: Ints, fields: Structs, twins: int, vectors: int, most_rows: int
) -> Generator[int, None, Layer | None]:
    """Build the layer of the profiles that meet the common scores, or None if it is too large.

    `fields` has an entry for each symbol. A profile starts with its ways to choose among twins.
    """
    choices = [math.perm(twins, tally) if twins else 1 for tally in range(caps[-1] + 1)]
    capped = np.array([min(ways, TOO_MANY) for ways in choices])
    walk, rows, packed, chosen = Profiles(puzzle, caps), 0, [], []
    while not walk.finished:
        profiles, work = walk.take(4096, QUOTA)
        rows += len(profiles)
        if rows > most_rows:
            return None
        if len(profiles):
            packed.append(profiles @ (1 << fields["shift"]))
            chosen.append(capped[profiles[:, -1]])
        yield work + profiles.size
    layer = Layer(np.empty(rows, np.int64), np.zeros((rows, vectors), np.int64))
    if rows:
        layer.profiles[:], layer.ways[:, 0] = np.concatenate(packed), np.concatenate(chosen)
    return layer


@kernel
def _list_moves(
    places: Uint64s,
    position: int,
    guessed: Bytes,
    field_of: Ints,
    strides: Ints,
    saturates: bool,
    moves: Structs,
) -> int:
    """Write the distinct moves that fill a position, and return how many there are.

    `guessed` is each turn's symbol at that position.
    """
    listed = 0
    for symbol in range(len(places)):
        if not places[symbol] & only(position):
            continue
        field, turns, offset = field_of[symbol], 0, 0
        for turn in range(len(guessed)):
            if guessed[turn] == symbol:
                turns, offset = turns | 1 << turn, offset + strides[turn]
        at = 0
        while at < listed and (moves[at]["field"] != field or moves[at]["turns"] != turns):
            at += 1
        move = moves[at]
        if at == listed:
            move["field"], move["turns"], move["offset"] = field, turns, offset
            move["symbols"], move["saturates"] = 0, saturates
            listed += 1
        move["symbols"] += 1
    return listed


def _next_layer(
    layer: Layer, position: int, fields: Structs, moves: Structs, full: Int32s, most_rows: int
) -> Generator[int, None, Layer | None]:
    # A row reaches one row for each field, and itself.
    capacity = min(len(layer.profiles) * (min(len(moves), len(fields)) + 1) + 1, most_rows)
    # Only the rows that are used are ever touched, and only they take memory.
    after = Layer(np.empty(capacity, np.int64), np.empty((capacity, len(full)), np.int64))
    slots = np.zeros(1 << (2 * capacity - 1).bit_length(), np.int32)
    done = rows = 0
    while done < len(layer.profiles) * len(moves):
        done, rows, work = _apply_moves(
            layer, after, slots, position, fields, moves, full, done, rows, QUOTA
        )
        if rows < 0:
            return None
        yield work + 20_000
    return Layer(after.profiles[:rows], after.ways[:rows])


@kernel
def _apply_moves(
    layer: Layer,
    after: Layer,
    slots: Int32s,
    position: int,
    fields: Structs,
    moves: Structs,
    full: Int32s,
    done: int,
    rows: int,
    quota: int,
) -> tuple[int, int, int]:
    """Fill a position: add each row of `layer`, by each move, to the rows of `after` it reaches.

    `done` pairs of a row and a move are behind, and `after` has `rows` rows. Return both, and the
    work; the rows are -1 if they overflow.
    """
    work = 0
    while done < len(layer.profiles) * len(moves) and work < quota:
        row = done // len(moves)
        profile = layer.profiles[row]
        spare, absorbers = position + 1, 0  # positions beyond the tallies, and who can take them
        for f in range(len(fields)):
            tally = profile >> fields[f]["shift"] & fields[f]["mask"]
            spare -= tally
            absorbers += fields[f]["open"] & (tally == fields[f]["cap"])
        for m in range(done % len(moves), len(moves)):
            if work >= quota:
                break
            move, field = moves[m], fields[moves[m]["field"]]
            tally = profile >> field["shift"] & field["mask"]
            absorbs = field["open"] & (tally == field["cap"])
            # This copy is one of the symbol's tally, or else one beyond its cap.
            for counted in range(2):
                if counted:
                    possible = tally > 0 and (spare == 0 or absorbers > absorbs)
                else:
                    possible = absorbs > 0 and spare > 0
                if possible:
                    earlier = profile - (counted << field["shift"])
                    target = _row_of(earlier, after, slots, rows)
                    if target < 0:
                        return done, -1, work
                    rows = max(rows, target + 1)
                    _add(layer.ways[row], after.ways[target], full, move)
                    work += 30 + len(full)
            work += 4
            done += 1
    return done, rows, work


@inlined
def _row_of(profile: int, layer: Layer, slots: Int32s, rows: int) -> int:
    """Find a profile's row in a hash table, or clear the next one for it; -1 if there is none."""
    profiles = layer.profiles
    slot = np.int64(np.uint64(profile) * HASH_MULTIPLIER >> np.uint64(40)) & (len(slots) - 1)
    while slots[slot]:
        if profiles[slots[slot] - 1] == profile:
            return int(slots[slot] - 1)
        slot = (slot + 1) & (len(slots) - 1)
    if rows == len(profiles):
        return -1
    profiles[rows], slots[slot] = profile, rows + 1
    for vector in range(layer.ways.shape[1]):
        layer.ways[rows, vector] = 0
    return rows


@inlined
def _add(ways: Ints, target: Ints, full: Int32s, move: Struct) -> None:
    """Add ways, with one more match in each of the move's turns, where they all have room."""
    turns, symbols, shifted = np.int32(move["turns"]), move["symbols"], target[move["offset"] :]
    if not move["saturates"]:  # a loop that can be vectorised
        for vector in range(len(shifted)):
            shifted[vector] += ways[vector] * symbols * (full[vector] & turns == 0)
        return
    safe = TOO_MANY // symbols
    for vector in range(len(shifted)):
        more = ways[vector] * symbols if ways[vector] <= safe else TOO_MANY
        shifted[vector] = capped_sum(shifted[vector], 0 if full[vector] & turns else more)
