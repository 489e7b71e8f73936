"""The sweep for a table of fours, a step at a time over a chunk of puzzles.

A puzzle there has only a block or two to visit, so `sweep` would spend half of its time on
mispredicted branches. Here each step is one flat loop over a queue that the step before it filled,
and an entry joins a queue by moving its end, not by a branch.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from mmpipe.engine.batch import Answers, Bytes, Histories, Ints
from mmpipe.engine.filters.arrays import longest
from mmpipe.engine.filters.bitsets import Bitsets, empty, load, lowest_bit, popcount, store, word
from mmpipe.engine.filters.code_table import (
    VISITS_PER_CALL,
    candidates,
    decode,
    key,
    prepare_turn,
    survivors,
)
from mmpipe.engine.filters.fours import GROUP_SIZE, LENGTH, FoursTable
from mmpipe.engine.filters.lowest import NO_KEY
from mmpipe.engine.jit import bare_kernel, inlined

CHUNK = 64  # puzzles
WORDS = GROUP_SIZE // 64  # in a group

#: 64 blocks from `block` on, or the lanes of `block`, and the place in the chunk of their puzzle.
ENTRY = np.dtype([("bits", np.uint64), ("puzzle", np.uint32), ("block", np.uint32)])
Queue = NDArray[np.void]


class Scratch(NamedTuple):
    prepared: NDArray[np.void]  # (turn of the chunk,)
    group: Bitsets  # (1,)
    lanes: Bitsets  # (1,)
    blocks: Queue  # the blocks that pass every turn
    codes: Queue  # the first few lanes of each that fit
    lowest: Ints  # (puzzle of the chunk, example): keys, in order


def sweep_fours(table: FoursTable, histories: Histories, examples: int) -> Answers:
    """Return each puzzle's exact count and first examples, which must be few."""
    puzzles, chunk = len(histories), min(len(histories), CHUNK)
    scratch = Scratch(
        table.new_turns(chunk * longest(histories)),
        empty(1, GROUP_SIZE),
        table.new_lanes(1),
        np.empty(chunk * len(table.groups) * WORDS + 1, ENTRY),
        np.empty(chunk * len(table.min_keys) + 1, ENTRY),
        np.full((chunk, examples), NO_KEY),
    )
    counts, example_starts = np.zeros(puzzles, np.int64), np.zeros(puzzles + 1, np.int64)
    out, done = np.empty((puzzles * examples, LENGTH), np.uint8), 0
    batch = histories.starts, histories.guesses, histories.scores
    while done < puzzles:
        done = _sweep(table, scratch, *batch, done, counts, example_starts, out)
    never = np.zeros(puzzles, np.bool_)
    return Answers(counts, ~never, never, example_starts, out[: example_starts[-1]])


@bare_kernel
def _sweep(
    table: FoursTable,
    scratch: Scratch,
    starts: Ints,
    guesses: Bytes,
    scores: Bytes,
    first: int,
    counts: Ints,
    example_starts: Ints,
    out: Bytes,
) -> int:
    """Solve chunks from puzzle `first` on, for a bounded amount of work. Return the next puzzle."""
    visits = 0
    while first < len(counts) and visits < VISITS_PER_CALL:
        last = min(first + CHUNK, len(counts))
        chunk, base = starts[first : last + 1], starts[first]
        for turn in range(chunk[-1] - base):
            prepare_turn(table, scratch.prepared, turn, guesses, scores, base + turn)
        blocks = _queue_blocks(table, scratch, chunk)
        codes = _queue_codes(table, scratch, chunk, blocks, counts[first:last])
        _keep_lowest(table, scratch, codes)
        _write_examples(table, scratch.lowest, counts[first:last], example_starts[first:], out)
        visits += (chunk[-1] - base + CHUNK) * len(table.min_keys) // 8  # a visit is one look-up
        first = last
    return first


@inlined
def _push(queue: Queue, end: int, bits: uint64, puzzle: int, block: int) -> int:
    """Add an entry unless it has no bit set, and return the queue's new end."""
    entry = queue[uint64(end)]
    entry["bits"], entry["puzzle"], entry["block"] = bits, puzzle, block
    return end + int(bits != 0)


@inlined
def _pop(queue: Queue, at: int) -> tuple[int, int, int, int]:
    """Take the lowest bit of an entry. Return where to go on, its puzzle and block, and the bit."""
    entry = queue[uint64(at)]
    bits = entry["bits"]
    rest = entry["bits"] = bits & bits - uint64(1)
    return at + int(rest == 0), entry["puzzle"], entry["block"], lowest_bit(bits)


@inlined
def _queue_blocks(table: FoursTable, scratch: Scratch, starts: Ints) -> int:
    end = 0
    for puzzle in range(len(starts) - 1):
        for group in range(len(table.groups)):
            places = load(table.groups, group)
            for turn in range(starts[puzzle] - starts[0], starts[puzzle + 1] - starts[0]):
                places &= candidates(table, scratch.prepared, turn, group)
            store(scratch.group, 0, places)
            for index in range(WORDS):
                bits, block = word(scratch.group, 0, index), (group * WORDS + index) * 64
                end = _push(scratch.blocks, end, bits, puzzle, block)
    return end


@inlined
def _queue_codes(
    table: FoursTable, scratch: Scratch, starts: Ints, blocks: int, counts: Ints
) -> int:
    """Visit the queued blocks, count their codes, and queue those that may be examples."""
    at = end = 0
    while at < blocks:
        at, puzzle, block, bit = _pop(scratch.blocks, at)
        first, last = starts[puzzle] - starts[0], starts[puzzle + 1] - starts[0]
        lanes = survivors(table, scratch.prepared[first:], last - first, block + bit)
        counts[puzzle] += popcount(lanes)
        store(scratch.lanes, 0, lanes)
        bits = later = word(scratch.lanes, 0, 0)
        for _ in range(scratch.lowest.shape[1]):
            later &= later - uint64(1)
        end = _push(scratch.codes, end, bits ^ later, puzzle, block + bit)
    return end


@inlined
def _keep_lowest(table: FoursTable, scratch: Scratch, codes: int) -> None:
    at, lowest = 0, scratch.lowest
    while at < codes:
        at, puzzle, block, lane = _pop(scratch.codes, at)
        code = key(table, block, lane)
        for place in range(uint64(lowest.shape[1])):
            kept = lowest[puzzle, place]
            lowest[puzzle, place], code = min(kept, code), max(kept, code)


@inlined
def _write_examples(
    table: FoursTable, lowest: Ints, counts: Ints, example_starts: Ints, out: Bytes
) -> None:
    """Decode every key, even those that are missing: the next puzzle's examples overwrite them."""
    used, examples = example_starts[0], lowest.shape[1]
    for puzzle in range(len(counts)):
        for example in range(examples):
            decode(table, lowest[puzzle, example], out, used + example)
            lowest[puzzle, example] = NO_KEY
        used += min(counts[puzzle], examples)
        example_starts[puzzle + 1] = used
