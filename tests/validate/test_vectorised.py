"""Vectorised validation may accept a row only if the model reads it the same way."""

import io
import random
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mmpipe import RunError
from mmpipe.game.notation import format_score
from mmpipe.game.rulebook import PRESETS
from mmpipe.game.rules import SCORE_FIELDS
from mmpipe.game.scoring import format_marks, score
from mmpipe.read.formats.arrow import table_batches
from mmpipe.read.wordlist import load_rules
from mmpipe.validate import batches as validation
from mmpipe.validate import vectorised
from mmpipe.validate.mapping import Mapper
from tests.read.helpers import games, lines, results, spec_of

RULES = [
    "mastermind",
    "{preset: bulls-and-cows, leading_zero: false, strict_guesses: true}",
    "{length: 4, alphabet: 012345, feedback: exact, max_turns: 2}",
    "{length: 4, alphabet: aAbB, feedback: common}",
    "{length: 4, alphabet: [red, 1, 10, é], scoring: anywhere}",
    "{preset: wordle, length: 4, alphabet: abcd}",
]
OWN_RULES = [
    [None],
    [None, None, "mastermind", '{"length": 4, "repeats": true}', "chess", "{"],
    [None, {"repeats": True, "length": 4}, {"repeats": None, "length": 0}],
]
ALIASES = {"exact": ["exact", "black", "Strikes"], "misplaced": ["misplaced", "cows"]}
FIELDS = [
    {},
    {"history": "game.turns", "secret": "game.answer", "id": "missing"},
    {"history": "history[].{guess: guess, exact: exact, misplaced: misplaced, feedback: feedback}"},
    {"rules": "{preset: 'mastermind', length: size}"},
]


def messy_records(rng, rules):
    """Records of one random style, with one value in thirty corrupted within its type."""
    names = {
        field: rng.choice(ALIASES.get(field, [field])) for field in SCORE_FIELDS[rules.feedback]
    }
    style = rng.choice(["numbers", "numbers", "floats", "text", "nested"])
    as_code = rng.choice([rules.separator.join, rules.separator.join, " ".join, list])
    own_rules, labels = rng.choice(OWN_RULES), rng.choice([[True, False], ["feasible", "x"]])
    ids = rng.choice([["a", "é\n", "", "2024-01-02"], [0, -5, 10**17], [1.0, 2.5]])

    def corrupted(value, *others):
        return rng.choice([None, *others]) if rng.random() < 1 / 30 else value

    def code():
        return bytes(rng.sample(range(rules.symbols), 4)) if rng.random() < 0.9 else bytes(4)

    def written(code):
        symbols = [rules.alphabet[symbol] for symbol in code]
        wrong = symbols[1:], [*symbols[1:], "?"], [s.swapcase() for s in symbols], symbols * 2
        return corrupted(as_code(symbols), *map(as_code, wrong))

    def turn(secret):
        guess = secret if rng.random() < 0.2 else code()
        told = score(rules, secret, guess)
        if style == "text":
            fields = {"feedback": corrupted(format_score(rules, told), "?", "", "9", "ooooo")}
        elif rules.feedback == "positional":
            fields = {"marks": corrupted(format_marks(told), "GG", "gy--", "????")}
        else:
            kind = float if style == "floats" else int
            numbers = [corrupted(kind(n), *map(kind, (-1, 4, 5, 256, 257, 2**40))) for n in told]
            fields = dict(zip(names.values(), numbers, strict=True))
        fields = {"feedback": corrupted(fields)} if style == "nested" else fields
        return corrupted(
            {"guess": written(guess), **fields, "common": fields.get("common", corrupted(None, 1))}
        )

    for _ in range(150):
        secret = code()
        history = corrupted([turn(secret) for _ in range(rng.randrange(4))])
        yield {
            "id": corrupted(rng.choice(ids)),
            "history": history,
            "secret": written(secret),
            "expected": rng.choice([None, None, labels[0], corrupted(labels[0], labels[1])]),
            "rules": rng.choice(own_rules),
            "size": corrupted(4, 3),
            "game": corrupted({"turns": history, "answer": written(secret)}),
        }


@pytest.fixture
def accepted(monkeypatch):
    """The sizes of the groups of rows that vectorised validation has accepted."""
    sizes, real = [], validation.validate_columns

    def spy(*arguments):
        groups = list(real(*arguments))
        sizes.extend(map(len, groups))
        return groups

    monkeypatch.setattr(validation, "validate_columns", spy)
    return sizes


def valid(rows):
    return sum(row["verdict"] != "invalid" for row in rows)


@pytest.fixture
def unanswered(monkeypatch):
    """For each valid record that the model read, whether its last guess got no reply."""
    flags, real = [], validation.Collector.add

    def spy(self, position, record):
        flags.append(record.history.unanswered)
        real(self, position, record)

    monkeypatch.setattr(validation.Collector, "add", spy)
    return flags


@pytest.mark.parametrize("seed", range(30))
def test_the_fast_path_equals_the_model(seed, accepted, unanswered):
    rng, rules = random.Random(seed), RULES[seed % len(RULES)]
    records = list(messy_records(rng, load_rules(rules)))
    settings = {
        "rules": rules,
        "fields": rng.choice(FIELDS) if seed % 5 == 0 else {},
        "drop_winning_turn": rng.random() < 0.3,
        "keep": ["size", "game.answer", "expected"],
    }
    parquet = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), parquet)
    for data, name in (lines(records), "a.jsonl"), (parquet.getvalue(), "a.parquet"):
        slow = results(data, name, verify={"validation": "every-row"}, **settings)
        accepted.clear()
        unanswered.clear()
        assert results(data, name, **settings) == slow
    assert sum(accepted) + sum(unanswered) == valid(slow)  # of the Parquet file


@pytest.mark.parametrize("seed", range(12))
def test_the_fast_path_accepts_every_valid_row_of_such_tables(seed):
    rules = RULES[seed % len(RULES)]
    table = pa.Table.from_pylist(list(messy_records(random.Random(seed), load_rules(rules))))
    checked = validation.validate_batch(
        next(table_batches([table], 1)), Mapper(spec_of(rules)), True
    )
    assert checked.puzzles
    unanswered = sum(puzzles.unanswered.sum() for puzzles in checked.puzzles)
    assert checked.observations.slow_path == len(checked.rejected) + unanswered


@pytest.mark.parametrize("seed", range(12))
def test_the_fast_path_equals_the_model_on_turns_found_in_text(seed, accepted):
    rng = random.Random(seed)
    pattern = [
        r"(?P<guess>\w+): (?P<exact>\d+)S( (?P<misplaced>\d)B)?",
        r"(?P<guess>\w*): (?P<black>\S*)S (?P<white>\S)",
    ][seed % 2]
    turns = ["AABB: 1S 0B", "cdef: 0S 2B", "ABCD: 4S 0B"] * 5 + ["AB: 1S 1B", "FFFF: 9S", "é", " "]
    texts = [", ".join(rng.choices(turns, k=rng.randrange(4))) for _ in range(300)]
    data = lines({"history": rng.choice([text] * 20 + [None])} for text in texts)
    settings = {"pattern": pattern, "empty_ok": seed % 3 == 0, "drop_winning_turn": seed > 5}
    slow = results(data, verify={"validation": "every-row"}, **settings)
    assert results(data, **settings) == slow
    assert sum(accepted) > valid(slow) / 2
    assert {"feasible", "invalid"} <= {row["verdict"] for row in slow}


def test_a_disagreement_stops_the_run(monkeypatch):
    real = vectorised._interleaved
    monkeypatch.setattr(vectorised, "_interleaved", lambda *a: (real(*a)[0] * 0, real(*a)[1]))
    with pytest.raises(RunError, match="row 1: the fast path and the model disagree"):
        results(lines(games(100)))


def test_a_secret_must_be_in_the_word_list():
    rules = replace(load_rules("{length: 2, alphabet: abc}"), words=bytes([0, 1, 1, 0, 2, 0]))
    found, _ = vectorised.parse_codes(pa.array(["aa", "ab", "ba", "ca", "cc"]), rules, False)
    assert vectorised.legal(found, rules).tolist() == [False, True, True, True, False]


@pytest.mark.parametrize("unused", ["FFFF", "123"])
def test_a_dictionary_costs_nothing_for_other_games_codes(unused, monkeypatch):
    monkeypatch.delattr(vectorised, "read_code")
    column = pa.DictionaryArray.from_arrays([2, 0] * 5, ["AABC", unused, "FEDA"])
    found, ok = vectorised.parse_codes(column, PRESETS["mastermind"], False)
    assert (found.tolist(), ok.all()) == ([[5, 4, 3, 0], [0, 0, 1, 2]] * 5, True)


def test_a_guess_must_be_a_code_or_a_listed_guess(accepted):
    rules = "{length: 2, alphabet: abc, codes: [ab, ba], guesses: [ca]}"
    data = lines({"history": [[guess, 1, 0]]} for guess in ["ab", "ca", "cc"])
    rows = results(data, rules=rules)
    assert [row["verdict"] == "invalid" for row in rows] == [False, False, True]
    assert sum(accepted) == 2
