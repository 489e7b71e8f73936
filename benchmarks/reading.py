"""What untidy and mapped input costs: CPU time on one core, from a file's bytes to a part's."""

import io
import json
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.table import Row, show
from benchmarks.workloads import WORKLOADS, as_table, make_puzzles
from mmpipe.config.generate import GenerateConfig
from mmpipe.config.input import InputConfig
from mmpipe.config.spec import VerifySpec
from mmpipe.game.rulebook import PRESETS
from mmpipe.generate.tables import generate_table
from mmpipe.read.wordlist import load_rules
from mmpipe.results.files import verify_file
from mmpipe.results.writers import result_writer, table_writer
from mmpipe.validate.turn_pattern import turn_pattern

UNTIDY = ("input", "a record", "if tidy", "ratio")
MAPPED = ("JSON lines, read through", "a record", "", "records a second")
MASTERMIND = WORKLOADS["mastermind"]
RENAMED = "hints[].{guess: try, exact: hit, misplaced: near}"
FILTERED = "hints[?ok].{guess: try, exact: hit, misplaced: near}"
COMPUTED = "hints[?hit >= `0`].{guess: try, exact: hit, misplaced: near}"
PATTERN = r"(?P<guess>\w+): (?P<exact>\d)S (?P<misplaced>\d)B"


def saved(table, format):
    sink = io.BytesIO()
    with table_writer(format, sink, table.schema) as write:
        write(table)
    return sink.getvalue()


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def verified(data, name, rounds=3, **reading):
    """The least CPU seconds of a few rounds, and the counts."""
    spec, best = VerifySpec(PRESETS["mastermind"], InputConfig(**reading)), float("inf")
    for _ in range(rounds):
        turn_pattern.cache_clear()  # it remembers the texts of the last round
        sink, start = io.BytesIO(), time.process_time()
        with result_writer("parquet", sink, spec) as write:
            for each in verify_file(io.BytesIO(data), name, spec):
                write(each.table)
        best = min(best, time.process_time() - start)
    return best, pq.read_table(sink, columns=["count"])["count"].to_pylist()


def ratio_row(measure, ours, other, rows, at_most):
    each = [f"{seconds / rows * 1e6:.2f} µs" for seconds in (ours, other)]
    return Row(measure, *each, ours / other, at_most=at_most, headings=UNTIDY)


def malformed(rows):
    clean = saved(as_table(MASTERMIND, make_puzzles(MASTERMIND, rows)), "jsonl")
    spoilers = [
        lambda line: line[:-9] + b"\n",
        lambda line: line.replace(b'"exact":', b'"exact":true,"was":'),
        lambda line: line.replace(b'"guess":"', b'"guess":"?'),
        lambda line: line.rstrip() + line,
    ]
    spoilt = clean.splitlines(keepends=True)
    for at in range(500, rows, 1000):
        spoilt[at] = spoilers[at // 1000 % len(spoilers)](spoilt[at])
    other, expected = verified(clean, "a.jsonl")
    ours, counts = verified(b"".join(spoilt), "a.jsonl")
    assert counts == [None if at % 1000 == 500 else n for at, n in enumerate(expected)]
    return ratio_row("JSON lines, with a malformed one in 1,000", ours, other, rows, 1.5)


def mixed_rules(rows):
    alphabets = [first + "ABCDEFGH"[:more] for first in "0123456789" for more in range(3, 8)]
    games = [load_rules({"length": n, "alphabet": a}) for n in (3, 4) for a in alphabets]
    generate_config = GenerateConfig(count=rows // len(games), seed=1)
    table = pa.concat_tables(
        generate_table(g, generate_config, 0, generate_config.count) for g in games
    )
    order = np.random.default_rng(0).permutation(len(table))
    other, expected = verified(saved(table, "parquet"), "a.parquet")
    ours, counts = verified(saved(table.take(order), "parquet"), "a.parquet")
    assert counts == [expected[at] for at in order]
    return ratio_row("Parquet, with 100 rule sets in random order", ours, other, len(table), 2)


def shapes(rows):
    table = as_table(MASTERMIND, make_puzzles(MASTERMIND, rows))
    _, expected = verified(saved(table, "parquet"), "a.parquet", rounds=1)
    games = [[tuple(turn.values()) for turn in turns] for turns in table["history"].to_pylist()]
    keys = ("try", "hit", "near", "ok")
    hints = lines(
        {"hints": [dict(zip(keys, (*turn, True), strict=True)) for turn in game]} for game in games
    )
    text = lines({"history": ", ".join("{}: {}S {}B".format(*t) for t in game)} for game in games)
    for what, data, reading in [
        ("`fields` that rename", hints, {"fields": {"history": RENAMED}}),
        ("`fields` that filter", hints, {"fields": {"history": FILTERED}}),
        ("`fields` that compare", hints, {"fields": {"history": COMPUTED}}),
        ("`pattern`", text, {"pattern": PATTERN}),
    ]:
        seconds, counts = verified(data, "a.jsonl", **reading)
        assert counts == expected, what
        each = f"{seconds / rows * 1e6:.1f} µs"
        yield Row(what, each, "", rows / seconds, at_least=20_000, headings=MAPPED)


def measure(quick: bool = False) -> list[Row]:
    rows = 200_000 if quick else 1_000_000
    return [malformed(rows // 2), mixed_rules(rows), *shapes(rows // 25)]


if __name__ == "__main__":
    show(measure())
