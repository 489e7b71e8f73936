"""Small files as people really have them, and what `mmpipe verify` must make of each.

`rows` are the results. `says` must stand in a warning or an error. All the files are made up.
"""

# ruff: noqa: E501, RUF001

import bz2
import json
import lzma
from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from mmpipe.cli.main import app
from tests.read.helpers import arrow, lines, parquet, workbook


@dataclass
class Case:
    name: str
    files: dict  # the first is the input; a value is text, bytes, or records for JSON lines
    rules: str
    settings: dict = field(default_factory=dict)
    rows: list | None = None
    says: str | None = None
    exit: int | None = None


def game(turns, **columns):
    return {"history": turns, **columns}


def flipped(data, at):
    return data.replace(at, bytes([at[0] ^ 2]) + at[1:], 1)


INVALID = {"verdict": "invalid"}
BULLS, ONE, TWO = "bulls-and-cows", "0456=1,0", "0456=1,0 0132=2,2"
RECORD = {"id": "a", "history": [{"guess": "0456", "exact": 1, "misplaced": 0}]}
LINE = json.dumps(RECORD) + "\n"
STEPS = [
    {"id": "a", "guess": "0456", "bulls": 1, "cows": 0},
    {"id": "a", "guess": "0132", "bulls": 2, "cows": 2},
    {"id": "b", "guess": "0456", "bulls": 1, "cows": 0},
]
WORDS = ["crane", "slate", "plank", "blank", "plant", "level", "lever"]
LIST = "\n".join(WORDS)
LISTED = "{preset: wordle, codes: words.txt}"
CLUE = [{"history": [["crane", "--GG-"]]}]
THREE = [game("crane=--GG-", count=3)]
PLANK = "crane=--GG- slate=-GG--"
NAMED = "{preset: wordle, notation: {exact: [placed], misplaced: [elsewhere], absent: [missing]}}"
INDEXED = pa.Table.from_pandas(
    pd.DataFrame({"history": [RECORD["history"]] * 4}, pd.RangeIndex(100, 104, name="id"))
)
META = pa.array([[("answer", "9876")]], pa.map_(pa.string(), pa.string()))

# fmt: off
CASES = [
    # Files that are easy to misread in silence
    Case("a path into a JSON cell, inside braces",
         {"a.csv": 'id,history,config\na,"[[""0011"",1,2]]","{""repeats"": true}"\n'}, BULLS,
         {"input.fields.rules": "{repeats: config.repeats}"}, [game("0011=1,2", count=68)]),
    Case("a path into a JSON cell, before ||", {"a.csv": 'id,turns\na,"[[""0456"",1,0]]"\n'}, BULLS,
         {"input.fields.history": "turns[*] || `[]`"}, [game(ONE, count=480)]),
    Case("a flag that CSV holds as the text False",
         {"a.csv": "id,guess,bulls,cows,parsed\na,0456,1,0,True\na,0456,0,0,False\n"}, BULLS,
         {"input.fields.history": "history[?parsed]"}, [game(ONE)]),
    Case("a field in another letter case", {"a.jsonl": [RECORD | {"Secret": "9876"}]}, BULLS,
         rows=[{"secret": "9876"}]),
    Case("a mapping that finds nothing", {"a.jsonl": [RECORD | {"config": {}}]}, BULLS,
         {"input.fields.rules": "confg"}, says="fields.rules"),
    Case("a rule that is null in every record", {"a.jsonl": [{"history": [["123", 1, 0]]}]}, BULLS,
         {"input.fields.rules": "{length: size}"}, says="length"),
    Case("a decimal comma", {"a.csv": "id;guess;bulls;cows;secret\na;0456;1;0;123,0\n"}, BULLS,
         rows=[game(ONE, secret="0123")]),
    Case("joined sheets whose columns differ in order",
         {"a.csv": "id,guess,bulls,cows\na,0123,0,0\nid,guess,cows,bulls\na,0456,0,1\n"}, BULLS,
         rows=[game("0123=0,0 0456=1,0")]),
    Case("one game's rows cut across two files",
         {"in/1.csv": "id,guess,bulls,cows\ng7,0123,0,0\n",
          "in/2.csv": "id,guess,bulls,cows\ng7,0132,2,2\n"},
         BULLS, rows=[], says="g7", exit=2),
    Case("steps of one episode, taken for puzzles",
         {"a.jsonl": [{"id": "e7", "history": [["AABB", n, 0]]} for n in (2, 0)]}, "mastermind",
         says="e7"),
    Case("an id that numbers the rows",
         {"a.csv": "id,game_id,guess,bulls,cows\n1,a,0123,0,0\n2,a,0132,2,2\n"}, BULLS,
         says="fields.id"),
    Case("an emoji with a variation selector", {"a.jsonl": [{"history": [["💛💛💚💚", 1, 0]]}]},
         "{length: 4, alphabet: \u2764\ufe0f💛💚💙}", rows=[{"count": 32}]),
    Case("Korean letters that would compose", {"a.jsonl": [{"history": []}]},
         '{preset: wordle, length: 3, alphabet: "\u1100\u1112\u1161\u116e\u11ab"}',
         rows=[{"count": 125}]),
    Case("a pandas index note that no longer fits",
         {"a.parquet": parquet(INDEXED.take([1, 3]))}, BULLS, rows=[{"id": None}] * 2),
    Case("a Parquet map",
         {"a.parquet": parquet(pa.Table.from_pylist([RECORD]).append_column("meta", META))}, BULLS,
         {"input.fields.secret": "meta.answer"}, [game(ONE, secret="9876", secret_ok=True)]),
    Case("a Parquet page that fails its checksum",
         {"a.parquet": flipped(parquet(pa.Table.from_pylist([RECORD]), write_page_checksum=True,
                                       write_statistics=False), b"0456")}, BULLS, exit=3),
    Case("a Parquet file of no bytes", {"a.parquet": b""}, BULLS, says="a.parquet", exit=3),
    Case("a gzip file of no bytes", {"a.jsonl.gz": b""}, BULLS, says="a.jsonl.gz", exit=3),
    Case("a Cyrillic code page",
         {"a.csv": "id,guess,bulls,cows\nПривет,0456,1,0\nСпасибо,0456,1,0\n".encode("cp1251")},
         BULLS, rows=[], says="input.encoding", exit=3),

    # Files that look like another kind
    Case("a log line before the first record", {"a.jsonl": "[INFO] started\n" + LINE * 2}, BULLS,
         rows=[INVALID, game(ONE), game(ONE)]),
    Case("one JSON record with a turn on each line",
         {"a.json": '{"id": "a", "history": [\n{"guess": "0456", "bulls": 1, "cows": 0},\n'
                    '{"guess": "0132", "bulls": 2, "cows": 2}\n]}'}, BULLS, rows=[game(TWO)]),
    Case("a title row that holds the word History",
         {"a.csv": "History,March\nid,guess,bulls,cows\na,0456,1,0\n"}, BULLS, rows=[game(ONE)]),
    Case("an encoding spelt in capitals", {"a.jsonl": LINE.encode() + b"\xff\n"}, BULLS,
         {"input.encoding": "UTF-8"}, [game(ONE), INVALID]),
    Case("text, with no format given", {"a.txt": "crane --GG- slate -GG--\n"}, "wordle",
         says="format"),
    Case("a JSON object of columns",
         {"a.json": pd.DataFrame([RECORD, RECORD]).to_json()}, BULLS,
         rows=[game(ONE)] * 2),

    # Formats
    Case("text, a game a line", {"a.txt": "crane --GG- slate -GG--\n\ncrane --GG-\n"}, "wordle",
         {"input.format": "text", "input.pattern": r"(?P<guess>[a-z]{5}) (?P<feedback>\S{5})"},
         [game(PLANK, row=1), game("crane=--GG-", row=3)]),
    Case("text, games of several lines among other text",
         {"a.md": "# Notes\n\n## 7: plank\ncrane --GG-\nslate -GG--\n\n## 8: blank\ncrane --GG-\n"},
         "wordle",
         {"input.format": "text", "input.records": r"## (?P<id>\d+): (?P<secret>\w+)[^#]*",
          "input.pattern": r"(?P<guess>[a-z]{5}) (?P<feedback>[GY-]{5})"},
         [game(PLANK, id="7", secret_ok=True), game("crane=--GG-", id="8", secret="blank")]),
    Case("CSV with no header, a puzzle a row", {"a.csv": "crane,eerie,--Y-G\nlevel,lever,GGGG-\n"},
         "wordle", {"input.csv.columns": "[secret, guess, feedback]", "input.turn_rows": "false"},
         [game("eerie=--Y-G", secret_ok=True), game("lever=GGGG-", secret_ok=True)]),
    Case("CSV with backslash escapes", {"a.csv": 'id,history\na,"[[\\"0456\\",1,0]]"\n'}, BULLS,
         {"input.csv.escape": "\\"}, [game(ONE)]),
    Case("a row that leaves off its blank last cell",
         {"a.csv": "id,guess,feedback\na,AABB\na,CCDD,ox\n"}, "mastermind",
         rows=[game("AABB=0,0 CCDD=1,1", count=56)]),
    Case("a history cell as NumPy prints it",
         {"a.csv": "id,history\na,\"[{'guess': '0456', 'exact': 1, 'misplaced': 0}\n"
                   " {'guess': '0132', 'exact': 2, 'misplaced': 2}]\"\n"}, BULLS,
         rows=[INVALID], says="NumPy", exit=1),
    Case("an Arrow file", {"a.feather": arrow([RECORD], pa.ipc.new_file)}, BULLS, rows=[game(ONE)]),
    Case("an Arrow stream", {"a.arrow": arrow([RECORD], pa.ipc.new_stream)}, BULLS,
         rows=[game(ONE)]),
    Case("a workbook, whose numbers lost their zeros",
         {"a.xlsx": workbook(Games=[["Games of May"], [], ["ID", "Guess", "Bulls", "Cows"],
                                    ["a", 456, 1, 0], ["a", "0132", 2, 2]])}, BULLS,
         rows=[game(TWO)]),
    Case("bzip2", {"a.jsonl.bz2": bz2.compress(LINE.encode())}, BULLS, rows=[game(ONE)]),
    Case("xz", {"a.jsonl.xz": lzma.compress(LINE.encode())}, BULLS, rows=[game(ONE)]),

    # Shapes
    Case("turn rows in JSON lines", {"a.jsonl": STEPS}, BULLS, rows=[game(TWO), game(ONE)]),
    Case("turn rows in Parquet, across row groups",
         {"a.parquet": parquet(pa.Table.from_pylist(STEPS), row_group_size=1)}, BULLS,
         {"cluster.shard_rows": "1"}, [game(TWO), game(ONE)]),
    Case("turn rows under other names", {"a.csv": "id,attempt,hits,blows\na,0456,1,0\na,0132,2,2\n"},
         BULLS, {"input.turn_rows": "true",
                 "input.fields.history": "history[].{guess: attempt, exact: hits, misplaced: blows}"},
         [game(TWO, count=3)]),
    Case("turn rows of text",
         {"a.jsonl": [{"episode": 1, "obs": text} for text in ("Begin.", "AABB: oo", "CCDD: x")]},
         "mastermind", {"input.turn_rows": "true", "input.fields.id": "episode",
                        "input.fields.history": "history[].obs",
                        "input.pattern": r"(?P<guess>[A-F]{4}): (?P<feedback>[ox]*)"},
         [game("AABB=2,0 CCDD=0,1")]),
    Case("turn rows, newest first", {"a.csv": "id,step,guess,bulls,cows\na,10,0123,4,0\na,9,0456,1,0\n"},
         BULLS, {"input.fields.turn": "step", "input.drop_winning_turn": "true"}, [game(ONE)]),
    Case("a history that is an object of lists",
         {"a.jsonl": [{"history": {"guess": ["0456", "0132"], "exact": [1, 2], "misplaced": [0, 2]}}]},
         BULLS, rows=[game(TWO)]),
    Case("guesses and scores in two lists",
         {"a.jsonl": [{"guesses": ["0456", "0132"], "told": ["1A0B", "2A2B"]}]}, BULLS,
         {"input.fields.history": "zip(guesses, told)"}, [game(TWO)]),
    Case("two lists of different lengths", {"a.jsonl": [{"guesses": ["0456", "0132"], "told": ["1A"]}]},
         BULLS, {"input.fields.history": "zip(guesses, told)"}, [INVALID], "length"),
    Case("rules in a document's header",
         {"a.json": json.dumps({"setup": {"digits": 3}, "games": [{"history": [["012", 1, 0]]}]})},
         BULLS, {"input.records": "games", "input.fields.rules": "{length: _document.setup.digits}"},
         [game("012=1,0", count=126)]),
    Case("an alphabet given as a number", {"a.jsonl": [{"n": 6, "history": [[[1, 1, 2, 2], 0, 0]]}]},
         "mastermind", {"input.fields.rules": "{alphabet: sequence(`1`, n)}"}, [{"count": 256}]),
    Case("rules in the prompt, and scores in words",
         {"a.jsonl": [{"prompt": "Find the two-peg code. Colours: red, teal, pink.\n"
                                 "Try [red, teal]: one in place.\nTry [teal, pink]: two out of place."}]},
         "mastermind",
         {"input.fields.history": "prompt",
          "input.fields.rules": "{length: regexp_extract(prompt, '(\\w+)-peg'), "
                                "alphabet: split(regexp_extract(prompt, 'Colours: ([^.]+)'), ', ')}",
          "input.pattern": r"Try (?P<guess>\[.*?\]): (?:(?P<exact>\w+) in place)?"
                           r"(?:(?P<misplaced>\w+) out of place)?"},
         [game("red teal=1,0 teal pink=0,2", examples=["pink teal"])]),
    Case("a sentence for each letter",
         {"a.jsonl": [{"history": [{"guess": "crane", "told": "c is missing. r is missing. "
                                    "a is placed. n is placed. e is missing."}]}]}, NAMED,
         {"input.fields.history": "history[].[guess, regexp_extract_all(told, 'is (\\w+)')]"},
         [game("crane=--GG-")]),
    Case("marks by letter case", {"a.jsonl": [{"history": [["crane", "..AN."], ["loyal", "l..a."]]}]},
         "{preset: wordle, notation: {exact: [G], misplaced: [y], absent: ['.']}}",
         {"input.fields.history":
          "history[*].[[0], regexp_replace(regexp_replace([1], '[a-z]', 'y'), '[A-Z]', 'G')]"},
         [game("crane=--GG- loyal=Y--Y-")]),
    Case("guesses and the secret, with no scores",
         {"a.csv": "w1,w2,w3,answer\nCRANE,SLATE,,PLANK\n"}, "wordle",
         {"input.score_from_secret": "true", "input.fields.secret": "answer",
          "input.fields.history": "[w1, w2, w3][?@]"}, [game(PLANK, secret_ok=None)]),
    Case("a turn that is no guess", {"a.jsonl": [{"history": [["pla--", "GGG--"], ["crane", "--GG-"]]}]},
         "wordle", {"input.bad_turns": "skip"}, [game("crane=--GG-", skipped_turns=[1])]),
    Case("a claimed count", {"a.jsonl": [RECORD | {"n": 480}, RECORD | {"n": 5}]}, BULLS,
         {"input.fields.expected_count": "n"}, [{"expected_ok": True}, {"expected_ok": False}]),

    # Symbols and rules
    Case("a lone +1", {"a.jsonl": [{"history": [["0456", "+1"]]}]},
         '{preset: bulls-and-cows, notation: {exact: ["+"], misplaced: ["-"]}}', rows=[game(ONE)]),
    Case("full-width digits", {"a.csv": "id,guess,feedback\na,０４５６,１Ａ０Ｂ\n"}, BULLS,
         rows=[game(ONE)]),
    Case("high-contrast squares", {"a.jsonl": [{"history": [["crane", "🟦⬛🟧🟧⬛"]]}]}, "wordle",
         rows=[game("crane=Y-GG-")]),
    Case("Turkish capitals", {"a.jsonl": [{"history": [["SARKA", "GGGG-"]]}]},
         "{preset: wordle, alphabet: aıikrs}", rows=[game("sarka=GGGG-", count=5)]),
    Case("accents that count as the plain letter",
         {"a.jsonl": [{"secret": "avião", "history": [["pisao", "-Y-GG"]]}]},
         "{preset: wordle, aliases: {ã: a}}", rows=[game("pisao=-Y-GG", secret_ok=True)]),
    Case("hard mode",
         {"a.jsonl": [{"history": [["speed", "--YG-"], [guess, marks]]}
                      for guess, marks in (("slate", "-Y--Y"), ("lever", "GGGG-"))]},
         "{preset: wordle, hard_mode: true}",
         rows=[INVALID | {"error_code": "bad_guess"}, game("speed=--YG- lever=GGGG-")], says="turn 2"),

    # Word lists
    Case("a word list with a comment", {"a.jsonl": CLUE, "words.txt": "# answers\n" + LIST}, LISTED,
         rows=THREE),
    Case("a word list with a header and strays",
         {"a.jsonl": CLUE, "words.txt": f"Word\n{LIST}\nplanet\ncaféx"}, LISTED,
         rows=THREE, says="planet"),
    Case("a word list in JSON", {"a.jsonl": CLUE, "words.json": json.dumps(WORDS)},
         "{preset: wordle, codes: words.json}", rows=THREE),
    Case("a word list in a column",
         {"a.jsonl": CLUE, "w.csv": "day,answer\n" + "".join(f"1,{word}\n" for word in WORDS)},
         "{preset: wordle, codes: {path: w.csv, column: answer}}", rows=THREE),
    Case("a word list in the rules", {"a.jsonl": CLUE},
         "{preset: wordle, codes: [plank, blank, plant, level]}", rows=THREE),
]
# fmt: on


def compact(history):
    scores = ("marks", "exact", "misplaced", "common")
    told = (",".join(str(turn[s]) for s in scores if turn[s] is not None) for turn in history)
    return " ".join(f"{turn['guess']}={score}" for turn, score in zip(history, told, strict=True))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_file(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in case.files.items():
        content = lines(content) if isinstance(content, list) else content
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    source = next(iter(case.files)).split("/")[0]
    settings = [f"--set={key}={value}" for key, value in case.settings.items()]
    arguments = ["verify", source, "--rules", case.rules, *settings]
    ran = CliRunner().invoke(app, arguments, catch_exceptions=False)

    rows = [json.loads(line) for line in ran.stdout.split("\n") if line]
    rows = [row | {"history": compact(row["history"] or [])} for row in rows]
    told = " ".join([ran.stderr, *(row["error"] or "" for row in rows)])
    reads = case.rows is None or (
        len(rows) == len(case.rows)
        and all(want.items() <= row.items() for want, row in zip(case.rows, rows, strict=True))
    )
    assert reads, (rows, told)
    assert case.says is None or case.says in told, told
    assert case.exit in (None, ran.exit_code)
