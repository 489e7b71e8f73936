"""A record that lists its codes gets the result that a run with that list would give it."""

import csv
import io
import json
import random

import pyarrow as pa
import pytest

import mmpipe
from mmpipe.engine.filters.tables import TABLES
from mmpipe.game.history import plain_turn
from mmpipe.game.scoring import score
from mmpipe.read.wordlist import load_rules
from tests.read.helpers import arrow, column, lines, parquet, results, workbook

HACKING = {"length": 4, "alphabet": "ABCDE", "feedback": "exact"}
EVERYTHING = {"explain": True, "play": True, "duplicates": "renamed"}
GRADED = {name: name for name in ("answer", "options", "key")}
LISTED = {"rules": "{codes: words}"}


def puzzles(game, count):
    """Records with a list of `words` each. Some have a wrong score, or an answer not listed."""
    rng, rules = random.Random(str(game)), load_rules(game)
    for _ in range(count):
        codes = [bytes(rng.choices(range(5), k=4)) for _ in range(rng.randint(2, 9))]
        words, history = list(map(rules.format_code, codes)), []
        for guess in rng.choices(codes, k=rng.randrange(5)):
            scorer = codes[1] if rng.random() < 0.8 else codes[0]
            history.append(plain_turn(rules, guess, score(rules, scorer, guess)))
        yield {
            "words": words[1:],
            "history": history,
            "secret": rng.choice([words[1], None]),
            "answer": rng.choice(words[:3]),
            "options": words[:2],
            "key": 1,
        }


def without(rows, *names):
    return [{name: value for name, value in row.items() if name not in names} for row in rows]


@pytest.mark.parametrize("feedback", ["exact", "pegs", "common", "positional"])
def test_a_records_list_is_as_the_runs(feedback):
    game = HACKING | {"feedback": feedback}
    records, tables = list(puzzles(game, 25)), TABLES.bytes
    rows = results(lines(records), rules=game, verify=EVERYTHING, fields=LISTED | GRADED)
    assert tables == TABLES.bytes
    assert {"feasible", "infeasible"} == set(column(rows, "verdict"))
    for record, row in zip(records, without(rows, "row", "rules"), strict=True):
        rules = game | {"codes": record["words"]}
        alone = results(lines([record]), rules=rules, verify=EVERYTHING, fields=GRADED)
        (wanted,) = without(alone, "row", "rules")
        assert row.pop("expected_bits") == pytest.approx(wanted.pop("expected_bits"))
        assert row == wanted
    again = results(lines(rows), rules=None, verify=EVERYTHING)
    assert again == without(rows, "answer_verdict", "options_fit", "key_ok")


def test_every_format():
    records = [{k: each[k] for k in ("words", "history")} for each in puzzles(HACKING, 20)]
    grid = [["words", "history"], *([str(r["words"]), json.dumps(r["history"])] for r in records)]
    csv.writer(text := io.StringIO()).writerows(grid)
    files = {
        "a.json": json.dumps(records),
        "a.csv": text.getvalue(),
        "a.xlsx": workbook(Games=grid),
        "a.parquet": parquet(pa.Table.from_pylist(records)),
        "a.arrow": arrow(records, pa.ipc.new_file),
    }
    wanted = column(results(lines(records), rules=HACKING, fields=LISTED), "count", "rules")
    for name, data in files.items():
        assert column(results(data, name, rules=HACKING, fields=LISTED), "count", "rules") == wanted


def test_turn_rows_and_text():
    rows = "id,words,guess,exact\n1,AAAA AABB BBBB,AAAA,2\n1,,BBBB,2\n2,CCCC DDDD,AAAA,0\n"
    fields = {"rules": "{codes: split(words, ' ')}"}
    assert column(results(rows, "a.csv", rules=HACKING, fields=fields), "count") == [1, 2]
    text = "Words: AAAA AABB BBBB\n> AAAA 2/4\nWords: CCCC DDDD\n> AAAA 0/4\n"
    settings = {
        "format": "text",
        "records": r"Words: (?P<words>.*)\n(?P<history>(?:>.*\n)+)",
        "pattern": r"> (?P<guess>\w+) (?P<exact>\d)/4",
    }
    found = results(text, "a.txt", rules=HACKING, fields=fields, **settings)
    assert column(found, "count") == [1, 2]


def test_records_with_and_without_a_list_share_a_file():
    own = [None, {"codes": ["AAAA", "aaaa", "BBBB"]}, {"codes": None}, '{"codes": ["EEEE"]}']
    data = lines({"history": [], "rules": rules} for rules in own)
    assert column(results(data, rules=HACKING), "count") == [625, 2, 625, 1]
    listed = HACKING | {"codes": ["CCCC", "CCCD", "CCCE"]}
    assert column(results(data, rules=listed), "count") == [3, 2, 3, 1]


def test_a_listed_code_may_be_guessed():
    rules = HACKING | {"guesses": ["AAAA"]}
    histories = ([[guess, 0]] for guess in ("AAAA", "BBBB", "CCCC"))
    data = lines({"history": each, "rules": {"codes": ["BBBB", "DDDD"]}} for each in histories)
    assert column(results(data, rules=rules), "error_code") == [None, None, "bad_guess"]


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        ("words.txt", "cannot name a file"),
        ({"path": "words.csv", "column": "word"}, "cannot name a file"),
        ([], "has 0 entries"),
        (["AAAA"] * 20_001, "limit is 1 to 20,000"),
        (["AAAA", "AAA"], "'AAA' has 3 symbols"),
        (["AAAA", None], "null is not a code"),
    ],
)
def test_a_list_that_cannot_be_read(codes, message):
    (row,) = results(lines([{"history": [], "rules": {"codes": codes}}]), rules=HACKING)
    assert row["error_code"] == "bad_rules"
    assert message in row["error"]


def test_a_table_in_a_notebook():
    record = {"history": [["AAAA", 2]], "rules": HACKING | {"codes": ["AABB", "BBAA", "BBBB"]}}
    table = mmpipe.verify_table([record, record | {"secret": "AACC"}])
    assert table["count"].to_pylist() == [2, None]
    assert "not in the rules' list" in table["error"][1].as_py()
