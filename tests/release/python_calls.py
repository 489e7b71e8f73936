"""Cases for the names in `mmpipe.__all__`, other than `run`."""

import json
from functools import partial
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import mmpipe
from tests.release import observations as see

SIX_DIGITS = {175286: 2, 293416: 3, 654321: 0}
TURN = {"guess": "ADFE", "exact": 2, "misplaced": 2}
COLOURS = {"length": 3, "alphabet": ["red", "sea green", "blue"]}
SIGNS = {"preset": "bulls-and-cows", "notation": {"exact": ["+"], "misplaced": ["-"]}}
PUZZLES = [
    ([], "mastermind"),
    ([TURN], "mastermind"),
    ([{"guess": "a a b b", "feedback": {"Black": 1, "White": 2.0}}], "mastermind"),
    ([["AABB", 1, 2], ["A,B,C,D", [1, "1"]], ["EEFF", ""]], "mastermind"),
    ([{"guess": "AABB", "exact": 1, "common": 3}], "mastermind"),
    ([["ABCD", "X o x O"], ["ABDC", "2o2x"]], "mastermind"),
    ([["ABCD", 3, 1]], "mastermind"),
    ([["AAAA", 1, 0], ["BBBB", 2, 0], ["CCCC", 2, 0]], "mastermind"),
    ([["ABCDE", "oox"], ["FGHAB", "x"]], "super-mastermind"),
    (SIX_DIGITS, "six-digit"),
    ([{"guess": 13486, "score": 5}], "six-digit"),
    ([["0123", "1A2B"], [[4, 5, 6, 7], "1 bull, 0 cows"]], "bulls-and-cows"),
    ([{"guess": "0123", "strikes": 1, "balls": 1}], "bulls-and-cows"),
    ([["0123", "+1 -2"]], SIGNS),
    ([["0123", 0, 2]], {"preset": "bulls-and-cows", "leading_zero": False}),
    ([["crane", "--GG-"], ["SLATE", "⬛🟩🟩⬛⬛"]], "wordle"),
    ([{"guess": "eerie", "marks": "YYY-G"}], {"preset": "wordle", "scoring": "anywhere"}),
    ([["AABB", 3]], {"preset": "mastermind", "feedback": "common"}),
    ([[["red", "sea green", "blue"], 1, 2]], COLOURS),
    ([["0123", 2, 2]], "{length: 4, alphabet: 012345, repeats: false}"),
    ([["ABCG", 1, 0]], "mastermind"),
    ([["ABCD", 3, 2]], "mastermind"),
    ([["0012", 1, 0]], {"preset": "bulls-and-cows", "strict_guesses": True}),
    ([TURN, TURN], {"preset": "mastermind", "max_turns": 1}),
]
SCORES = [
    ("AFDE", "ADFE", "mastermind"),
    ("AABBC", "CABHH", "super-mastermind"),
    (13486, "175286", "six-digit"),
    ([0, 1, 2, 3], "0219", "bulls-and-cows"),
    ("5616185650518293", "3847439647293047", "number-mind"),
    ("red red blue", ["red", "blue", "sea green"], COLOURS),
    *(
        ("crane", "eerie", {"preset": "wordle", "feedback": feedback, "scoring": scoring})
        for feedback in ("pegs", "exact", "common", "positional")
        for scoring in ("standard", "anywhere")
    ),
]


def models(instances):
    rows = [instance.model_dump(mode="json") for instance in instances]
    return {"columns": list(rows[0]), "values": see.values(rows)}


def names():
    errors = (mmpipe.Error, mmpipe.ConfigError, mmpipe.LockedError, mmpipe.RunError)
    return {
        "public": {name: hasattr(mmpipe, name) for name in mmpipe.__all__},
        "errors": [issubclass(error, mmpipe.Error) for error in errors],
        "Result": {"columns": list(mmpipe.Result.model_fields)},
        "Turn": {"columns": list(mmpipe.Turn.model_fields)},
        "Summary": dict.fromkeys(mmpipe.Summary.model_fields, True),
    }


def verify(**keys):
    verified = [mmpipe.verify(history=turns, rules=rules, **keys) for turns, rules in PUZZLES]
    assert all(isinstance(result, mmpipe.Result) for result in verified)
    return models(verified)


def verify_keywords():
    keywords = [
        {"examples": 0},
        {"examples": 5},
        {"count": "exact"},
        {"count": "unique"},
        {"budget_seconds": 60},
        {"validation": "fast"},
        {"validation": "every-row"},
    ]
    return models(mmpipe.verify(SIX_DIGITS, "six-digit", **keys) for keys in keywords)


def verify_past_enumeration():
    """Past 10^8 codes the examples may be any that fit, so only their fit is held."""
    guess = "5616185650518293"
    result = mmpipe.verify([[guess, 14]], "number-mind")
    scores = [mmpipe.score(code, guess, "number-mind").exact for code in result.examples]
    return {"verdict": result.verdict, "count": result.count, "scores": scores}


def score():
    turns = [mmpipe.score(secret=s, guess=g, rules=rules) for s, g, rules in SCORES]
    assert all(isinstance(turn, mmpipe.Turn) for turn in turns)
    return models(turns) | {"as a history": mmpipe.verify(turns[:1], "mastermind").count}


def verify_table(**keys):
    games = pq.read_table("games.parquet")
    return see.table(mmpipe.verify_table(table=games, rules="mastermind", **keys))


def verify_frame(make):
    records = [
        {"id": 1, "history": [TURN], "secret": "AFDE", "expected": True, "rules": "mastermind"},
        {"id": 2, "history": [TURN], "secret": "AAAA", "expected": False, "rules": "mastermind"},
        {"id": 3, "history": [], "secret": None, "expected": None, "rules": "six-digit"},
    ]
    return see.table(mmpipe.verify_table(make(records)))["values"]


def error_codes():
    lines = [
        "[1, 2]",
        {"history": [TURN] * 40_000},
        {"id": "no history"},
        {"history": [{"exact": 1, "misplaced": 0}]},
        {"history": [], "rules": "chess"},
        {"history": [["ABC", 1, 0]]},
        {"history": [["ABCD", "oq"]]},
        {"history": [["ABCD", True, 0]]},
        {"history": [["ABCD", -1, 0]]},
        {"history": [TURN], "secret": "ABCZ"},
        {"history": 7},
        {"history": [TURN], "expected": "perhaps"},
        {"history": [TURN], "id": {"a": 1}},
    ]
    texts = [line if isinstance(line, str) else json.dumps(line) for line in lines]
    Path("bad.jsonl").write_text("\n".join([json.dumps({"history": []}), *texts]))
    Path("job.yaml").write_text(
        "{input: {path: bad.jsonl}, rules: mastermind, output: {path: out}, cluster: {workers: 0}}"
    )
    mmpipe.run("job.yaml")
    seen = see.results()["values"]
    return {name: seen[name] for name in ("verdict", "error_code", "error", "count", "history")}


def exceptions():
    return {
        "unknown preset": see.raised(mmpipe.verify, [], "chess"),
        "unknown rule": see.raised(mmpipe.verify, [], {"preset": "wordle", "lenght": 4}),
        "no code": see.raised(mmpipe.verify, [], {"length": 3, "alphabet": "ab", "repeats": False}),
        "no word list": see.raised(mmpipe.verify, [], {"preset": "wordle", "codes": "none.txt"}),
        "unknown keyword": see.raised(mmpipe.verify, [], "mastermind", exmples=1),
        "wrong keyword": see.raised(mmpipe.verify, [], "mastermind", count="roughly"),
        "bad history": see.raised(mmpipe.verify, [["?", 1]], "mastermind"),
        "table's rules": see.raised(mmpipe.verify_table, [{"history": []}], "chess"),
        "table's keyword": see.raised(mmpipe.verify_table, [], "mastermind", examples=-1),
        "bad secret": see.raised(mmpipe.score, "0011", "0123", "bulls-and-cows"),
        "bad guess": see.raised(mmpipe.score, "ABCD", "ABC", "mastermind"),
        "no config": see.raised(mmpipe.run, "none.yaml"),
    }


CASES = {
    "names": names,
    "verify": verify,
    "verify with explain": partial(verify, explain=True),
    "verify with keywords": verify_keywords,
    "verify past enumeration": verify_past_enumeration,
    "score": score,
    "table": verify_table,
    "table with keywords": partial(
        verify_table,
        examples=1,
        count="unique",
        explain=True,
        budget_seconds=60,
        validation="every-row",
    ),
    "records": partial(verify_frame, list),
    "arrow": partial(verify_frame, pa.Table.from_pylist),
    "pandas": partial(verify_frame, pd.DataFrame),
    "polars": partial(verify_frame, pl.DataFrame),
    "error codes": error_codes,
    "exceptions": exceptions,
}
