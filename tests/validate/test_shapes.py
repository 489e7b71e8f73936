"""Each shape of real dataset takes the fast path, which must agree with the model on it."""

import csv
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mmpipe.game.scoring import format_marks, marks, pegs
from mmpipe.results.verify import verify_file
from tests.read.helpers import lines, spec_of

COLOURS = dict(zip("ABCDEF", ["red", "blue", "green", "sea", "teal", "rosé"], strict=True))
CHAT = r"Guess (?P<guess>\S+): (?:(?P<exact>\w+) black)?,? ?(?:(?P<misplaced>\w+) white)?"
HARD = {"preset": "wordle", "length": 4, "alphabet": "ABCDEF", "hard_mode": True}


def as_object(guess, score):
    return {"guess": guess, "black": score[0], "white": score[1]}


def as_text(score):
    return "o" * score[0] + "x" * score[1]


def chat(turns):
    messages = [{"role": "system", "content": "Guess AAAA: 4 black"}]
    for guess, (exact, misplaced) in turns:
        told = f"{exact} black" + (f", {misplaced} white" if misplaced else "")
        messages.append({"role": "user", "content": f"Guess {guess}: {told}"})
    return {"messages": messages}


def colours(turns):
    history = [[[COLOURS.get(s, s) for s in guess], list(score)] for guess, score in turns]
    return {"history": history, "game": {"size": 4, "colours": list(COLOURS.values())}}


#: How a record is made from its turns, the formats that can hold it, and its settings.
SHAPES = {
    "lists": (lambda turns: {"history": [[g, list(s)] for g, s in turns]}, "jsonl csv", {}),
    "triples": (
        lambda turns: {"history": [[g, *map(str, s)] for g, s in turns]},
        "jsonl parquet csv",
        {"drop_winning_turn": True},
    ),
    "pairs": (lambda turns: {"history": [[g, as_text(s)] for g, s in turns]}, "jsonl parquet", {}),
    "objects": (
        lambda turns: {"history": [as_object(*turn) | {"why": "[,"} for turn in turns]},
        "jsonl parquet csv python",
        {"fields": {"expected_count": "n", "answer": "secret", "split": "n"}},
    ),
    "object of lists": (
        lambda turns: {
            "history": {"guess": [g for g, _ in turns], "feedback": [as_text(s) for _, s in turns]}
        },
        "jsonl parquet",
        {},
    ),
    "colours": (
        colours,
        "jsonl csv",
        {"fields": {"secret": "gone", "rules": "{length: game.size, alphabet: game.colours}"}},
    ),
    "chat": (
        chat,
        "jsonl parquet csv",
        {"fields": {"history": "messages[?role == 'user'].content"}, "pattern": CHAT},
    ),
    "zip": (
        lambda turns: {"a": [g for g, _ in turns], "b": [as_text(s) for _, s in turns]},
        "jsonl parquet csv",
        {"fields": {"history": "zip(a, b)", "rules": "{length: length(secret)}"}},
    ),
    "filtered": (
        lambda turns: {"log": [as_object(g, s) | {"ok": g[0] != "A"} for g, s in turns]},
        "jsonl parquet csv",
        {"fields": {"history": "log[?ok]"}, "bad_turns": "skip"},
    ),
    "bare codes": (
        lambda turns: {"history": [guess for guess, _ in turns]},
        "jsonl parquet csv",
        {"score_from_secret": True, "drop_winning_turn": True},
    ),
    "some scores": (
        lambda turns: {"history": [as_object(g, (None, None) if g < "E" else s) for g, s in turns]},
        "jsonl parquet",
        {"score_from_secret": True, "drop_winning_turn": True},
    ),
    "hard mode": (
        lambda turns: {"history": [[g, format_marks(marks("ABBC", g[:4]))] for g, _ in turns]},
        "jsonl parquet",
        {"rules": HARD},
    ),
}

#: Edits to a record's JSON text, which may or may not leave it valid.
EDITS = [
    ('"guess":', '"guess": "AAAA", "guess":'),
    ('"guess":', '"Guess":'),
    ('"guess":', '"x": {"guess": "FFFF"}, "guess":'),
    ('"black":', '"black": 3, "black":'),
    ('"size":', '"size": 3, "size":'),
    ('"role":', '"role": "user", "role":'),
    ('"ok":', '"ok": false, "ok":'),
    ("true", '"False"'),
    ("[[", "[null, ["),
    ("[{", "[[], {"),
    ("]]", "], 1]"),
    ("]]", "],]"),
    ("0", "0.0"),
    ("1", "true"),
    ("1", "257"),
    ('"A', '"\\u0041'),
    ('"B', '"\\u0000'),
    ('"C', '" c'),
    ("], [", "] ["),
]


def records(rng, shape):
    def code():
        return "".join(rng.choices("ABCDEF", k=4))

    for number in range(120):
        secret = code()
        guesses = [secret if rng.random() < 0.2 else code() for _ in range(rng.randrange(1, 4))]
        turns = [(guess, pegs(secret, guess)) for guess in guesses]
        if rng.random() < 0.1:
            turns.append(rng.choice([("ABCG", (0, 0)), ("ABCDE", (1, 0)), ("ABCD", (3, 2))]))
        known = rng.choice([secret] * 20 + [None, "AB"])
        yield {"id": number, "secret": known, "n": rng.choice([1, 36, None]), **shape(turns)}


def edited(rng, text):
    return text.replace(*rng.choice(EDITS), 1) if rng.random() < 0.3 else text


def stored(rng, rows, form):
    if form == "jsonl":
        return "a.jsonl", "".join(edited(rng, lines([row])) for row in rows).encode()
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), sink := io.BytesIO())
        return "a.parquet", sink.getvalue()
    write = repr if form == "python" else json.dumps
    cells = [
        [edited(rng, write(v)) if isinstance(v, list | dict) else v for v in row.values()]
        for row in rows
    ]
    csv.writer(text := io.StringIO()).writerows([list(rows[0]), *cells])
    return "a.csv", text.getvalue().encode()


def verified(name, data, **settings):
    batches = list(verify_file(io.BytesIO(data), name, spec_of(keep=["n"], **settings)))
    rows = [row for batch in batches for row in batch.table.to_pylist()]
    return rows, sum(batch.observations.slow_path for batch in batches)


@pytest.mark.parametrize(
    ("shape", "form"), [(name, form) for name in SHAPES for form in SHAPES[name][1].split()]
)
def test_the_fast_path_equals_the_model(shape, form):
    rng, (make, _, settings) = random.Random(f"{shape}0"), SHAPES[shape]
    name, data = stored(rng, list(records(rng, make)), form)
    by_model, everything = verified(name, data, verify={"validation": "every-row"}, **settings)
    rows, slow = verified(name, data, **settings)
    assert rows == by_model
    invalid = sum(row["verdict"] == "invalid" for row in rows)
    assert 0 < invalid <= slow <= invalid + 24 < everything


@pytest.mark.parametrize("history", ["history", "history[:-1]", "history[]", "turns || history"])
def test_a_few_odd_turns_do_not_slow_the_others(history):
    rng = random.Random(history)
    turns = [as_object("".join(rng.choices("AB", k=4)), (rng.randrange(3), 0)) for _ in range(30)]
    rows = [json.dumps({"history": rng.choices(turns, k=rng.randint(2, 4))}) for _ in range(100)]
    odd = ['"white": 1, "white"', '"why": "}, {", "white"', '"why": {"a": [{}, {}]}, "white"']
    for at, text in enumerate([*odd, '"White"', '"whte"', '"black": true, "white"'], 1):
        rows[at] = rows[at].replace('"white"', text)
    rows[7:10] = '{"history": []}', '{"history": [[], 7]}', rows[9].replace(", ", ",")
    data, settings = "\n".join(rows).encode(), {"fields": {"history": history}}
    by_model, _ = verified("a.jsonl", data, verify={"validation": "every-row"}, **settings)
    found, slow = verified("a.jsonl", data, **settings)
    assert found == by_model
    assert slow < 20


ODD_VALUES = [
    *[
        "null",
        "NaN",
        "-Infinity",
        "[]",
        "{}",
        "-0",
        "1.0",
        "true",
        "[null]",
        "[1,0]",
        "9223372036854775808",
    ],
    *['""', '"[]"', '"1"', '"AABB"', '"\\ud800"', '["AABB",1,0]', '{"AABB":[1,0]}', "[ ]"],
]


def scrambled(rng, value):
    """A value as JSON with any spacing, and now and then an odd part or a repeated key."""
    if rng.random() < 0.03:
        return rng.choice(ODD_VALUES)
    space = rng.choice(["", " ", "\t "])
    if isinstance(value, list):
        return f"[{space}{f'{space},'.join(scrambled(rng, item) for item in value)}]"
    if isinstance(value, dict):
        keys = [*value, *(rng.choice([key, key.title()]) for key in value if rng.random() < 0.03)]
        members = (f'"{key}"{space}:{scrambled(rng, value[key.lower()])}' for key in keys)
        return f"{{{f',{space}'.join(members)}{space}}}"
    return json.dumps(value)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_fast_path_equals_the_model_whatever_stands_where(shape):
    rng, (make, _, settings) = random.Random(shape), SHAPES[shape]
    data = "\n".join(["{}", *(scrambled(rng, row) for row in records(rng, make))]).encode()
    by_model, everything = verified("a.jsonl", data, verify={"validation": "every-row"}, **settings)
    rows, slow = verified("a.jsonl", data, **settings)
    assert rows == by_model
    assert slow < everything - 20
