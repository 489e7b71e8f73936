"""Small datasets on which "Sound" is easy to say wrongly, and what mmpipe must make of each.

`rows` are the results and `summary` is part of the summary. `says` must stand in a message, and
`hides` must not stand in the report. All are made up.
"""

# ruff: noqa: E501

import bz2
import io
import json
import lzma
from dataclasses import dataclass, field
from pathlib import Path

import openpyxl
import pytest

from tests.cli.commands import mmpipe


@dataclass
class Case:
    name: str
    files: dict  # the first is the input; a value is text, bytes, or records for JSON lines
    exit: int | tuple
    rows: list | None = None
    says: str = ""
    settings: dict = field(default_factory=dict)
    rules: str = "mastermind"
    summary: dict = field(default_factory=dict)
    hides: str | None = None


def game(turns, **columns):
    return {"history": turns, **columns}


def workbook(hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.active = next(at for at, title in enumerate(sheets) if title not in hidden)
    book.save(sink := io.BytesIO())
    return sink.getvalue()


def damaged(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 0x55]) + data[middle + 1 :]


SOUND, NOT_SOUND, NOT_UNDERSTOOD, UNFINISHED, FAILS = 0, 1, 2, 3, (1, 2, 3)
INVALID, WRONG_SECRET = {"verdict": "invalid"}, {"secret_ok": False}
GOOD = {"history": [["AABB", 1, 0]]}  # ACCC fits, and FFFF does not
OTHER = {"history": [["CCDD", 1, 0]]}
BAD = {"history": [["AAAA", 1, 0], ["AAAA", 2, 0]]}
LINE = json.dumps(GOOD) + "\n"
HEAD = "id,guess,exact,misplaced\n"
COLUMNS = ["id", "guess", "exact", "misplaced"]
ARROW = {"input.pattern": r"(?<!\S)(?P<guess>\S+) ->(?P<feedback>.*)"}
PEGS = {"input.pattern": r"(?P<guess>\w+) -> (?P<exact>\d) black, (?P<misplaced>\d) white"}
SCORE_FIRST = {"input.pattern": r"(?P<feedback>\S*) <- (?P<guess>\w+)"}
PLAY = {"verify.play": "true"}
WON = ["AABB -> 1 black, 0 white", "CAFE -> That cracks it"]
LOCK, LISTED = "{length: 3, alphabet: 0123456789}", "{preset: wordle, codes: words.txt}"
CLUE, LIST = {"history": [["crane", "--GG-"]]}, "plank\nblank\nplant\nlevel\n"
FORGOTTEN = {  # the last score is missing
    "a.csv": HEAD + "a,AABB,1,0\na,CAFE,,\n",
    "a.xlsx": workbook(A=[COLUMNS, ["a", "AABB", 1, 0], ["a", "CAFE"]]),
    "a.jsonl": [game([{"guess": "AABB", "exact": 1, "misplaced": 0}, {"guess": "CAFE"}])],
}
SKIP = {"input.bad_turns": "skip"}

# fmt: off
CASES = [
    # Exit 0 means sound.
    Case("an infeasible record", {"a.jsonl": [GOOD, BAD]}, NOT_SOUND),
    Case("a wrong secret", {"a.jsonl": [GOOD | {"secret": "FFFF"}]}, NOT_SOUND),
    Case("a file of no bytes", {"a.jsonl": ""}, NOT_SOUND),
    Case("a header and no rows", {"a.csv": HEAD}, NOT_SOUND),
    Case("infeasible, and labelled so", {"a.jsonl": [BAD | {"expected": False}]}, SOUND),
    Case("a fault that fail_on tolerates", {"a.jsonl": [GOOD, BAD]}, SOUND,
         settings={"fail_on": "{faulty: 0.5}"}),
    Case("a test puzzle in train", {"in/train.jsonl": [GOOD, OTHER], "in/test.jsonl": [GOOD]},
         NOT_SOUND, summary={"leak": 1}),
    Case("the same, in longer names", {"in/training.jsonl": [GOOD, OTHER], "in/testset.jsonl": [GOOD]},
         NOT_SOUND, summary={"leak": 1}),
    Case("the same, with the search turned off",
         {"in/train.jsonl": [GOOD, OTHER], "in/test.jsonl": [GOOD]}, SOUND,
         settings={"verify.duplicates": "none"}),
    Case("a split that no record has", {"in/a.jsonl": [GOOD], "in/b.jsonl": [GOOD]}, NOT_UNDERSTOOD,
         says="fields.split", settings={"input.fields.split": "part"}),

    # The secret is found.
    Case("a secret in capitals", {"a.jsonl": [GOOD | {"Secret": "FFFF"}]}, NOT_SOUND, [WRONG_SECRET]),
    Case("a secret called target", {"a.jsonl": [GOOD | {"target": "FFFF"}]}, NOT_SOUND,
         [WRONG_SECRET], "target"),
    Case("a column called Secret Code",
         {"a.csv": "id,guess,exact,misplaced,Secret Code\na,AABB,1,0,FFFF\n"}, NOT_SOUND,
         [WRONG_SECRET]),
    Case("a worked solution beside the answer",
         {"a.jsonl": [GOOD | {"solution": "One A or B is in place.", "answer": "ACCC"}]}, SOUND,
         [{"secret": "ACCC", "secret_ok": True}]),
    Case("an answer that is a player's", {"a.jsonl": [GOOD | {"answer": "FFFF"}]}, SOUND,
         [{"secret": None, "answer_verdict": "wrong"}], settings={"input.fields.answer": "answer"}),
    Case("no secret, by request", {"a.jsonl": [GOOD | {"answer": "FFFF"}]}, SOUND,
         [{"secret": None}], settings={"input.fields.secret": "none"}),
    Case("a misspelt mapping", {"a.jsonl": [GOOD | {"hidden": "FFFF"}]}, NOT_UNDERSTOOD,
         says="fields.secret", settings={"input.fields.secret": "hiden"}),
    Case("a winning turn to drop that is not the secret",
         {"a.jsonl": [game([["AABB", 1, 0], ["ACCC", 4, 0]], secret=s) for s in ("ADDD", "ACCC")]},
         NOT_SOUND, [game("AABB=1,0 ACCC=4,0", secret_ok=False), game("AABB=1,0", secret_ok=True)],
         settings=PLAY | {"input.drop_winning_turn": "true"}),
    Case("rules in capitals", {"a.jsonl": [GOOD | {"Rules": {"alphabet": "ABC"}}]}, SOUND,
         [{"count": 4}]),

    # Every turn of a text is read.
    Case("a typo in one arrow", {"a.jsonl": [game("AAAA -> o\nAAAA - > oo\nBBBB -> o")]}, NOT_SOUND,
         [INVALID], "AAAA - > oo", ARROW),
    *(Case(f"a typo after a score that comes first {at}", {"a.jsonl": [game(text)]}, NOT_SOUND,
           [INVALID], "<=", SCORE_FIRST, rules) for at, (rules, text) in enumerate([
        ("mastermind", "o <- AAAA\noo <= AAAA"), ("mastermind", "oo <= AAAA\no <- AAAA"),
        ("wordle", "--GG- <- crane\nG-Y-- <= plant"), ("bulls-and-cows", "1A0B <- 1234\n0A2B <= 5678"),
    ])),
    Case("prose among scores that come first",
         {"a.jsonl": [game("Write a guess such as ABCD.\no <- AABB\nGood luck!")]}, SOUND,
         [game("AABB=1,0")], settings=SCORE_FIRST),
    Case("a typo in one heading",
         {"a.md": "## 1: ACCC\nAABB -> o\n\n##2: ACCC\nAAAA -> oooo\n\n## 3: ACCC\nCCCC -> ooo\n"},
         FAILS, says="AAAA -> oooo",
         settings=ARROW | {"input.format": "text",
                           "input.records": r"## (?P<id>\d+): (?P<secret>\w+)[^#]*"}),
    Case("a sentence that the pattern lacks",
         {"a.jsonl": [game("507: 1 in its slot\n314: not a single one")]}, NOT_SOUND, [INVALID],
         "314", {"input.pattern": r"(?P<guess>\d{3}): (?:(?P<exact>\d) in its|(?P<misplaced>\d) in a)"},
         LOCK),
    Case("prose that mentions a code",
         {"a.jsonl": [game("Write a guess such as ABCD.\nAABB -> o\nGood luck!")]}, SOUND,
         [game("AABB=1,0")], settings=ARROW),
    Case("prose that begins with a word of five letters",
         {"a.jsonl": [game("Think hard.\ncrane -> --GG-\nThree tries are left.")]}, SOUND,
         [game("crane=--GG-")], settings=ARROW, rules="wordle"),
    Case("a line that is declared to be no turn",
         {"a.jsonl": [game("ABCD is an example\nAABB -> o")]}, SOUND, [game("AABB=1,0")],
         settings=ARROW | {"input.ignore": "is an example"}),
    Case("scores in sentences",
         {"a.jsonl": [game([["293", "Two digits are correct but wrongly placed"],
                            ["064", "One number is correct but in the wrong place."],
                            ["314", "Nothing is correct"],
                            ["507", "One digit is right and well placed"]])]}, SOUND,
         [game("293=0,2 064=0,1 314=0,0 507=1,0", examples=["902"])], rules=LOCK),
    Case("a win in words, with the secret", {"a.jsonl": [game(WON, secret="CAFE")]}, SOUND,
         [{"won": True}], settings=PEGS | PLAY),
    Case("words that may be a win or a score", {"a.jsonl": [game(WON)]}, NOT_SOUND, [INVALID],
         "notation.win", PEGS | PLAY),
    Case("a last guess with no reply", {"a.jsonl": [game([WON[0], "CAFE"])]}, SOUND,
         [game("AABB=1,0", won=None)], settings=PEGS | PLAY),
    Case("a win in the notation's words", {"a.jsonl": [game("AABB -> o\nCAFE -> That cracks it")]},
         SOUND, [game("AABB=1,0 CAFE=4,0", won=True)], settings=ARROW | PLAY,
         rules="{preset: mastermind, notation: {exact: [o], misplaced: [x], win: [that cracks it]}}"),
    Case("every turn skipped", {"a.jsonl": [game([["crane", "22222"]], secret="pious")]},
         NOT_UNDERSTOOD, says="22222", settings={"input.bad_turns": "skip"}, rules="wordle"),
    Case("a pattern that matches nothing", {"a.jsonl": [game("AABB: o")]}, FAILS,
         settings=ARROW | {"input.empty_ok": "true"}),

    # Outside a text, only the secret may end a game with no score.
    *(Case(f"a forgotten last score in {name}", {name: content}, NOT_SOUND, [INVALID],
           "input.bad_turns: skip") for name, content in FORGOTTEN.items()),
    *(Case(f"a last turn skipped in {name}", {name: content}, SOUND,
           [game("AABB=1,0", won=None, skipped_turns=[2])], settings=SKIP | PLAY)
      for name, content in FORGOTTEN.items()),
    Case("a last score that is mistyped and skipped",
         {"a.jsonl": [game([["AABB", "o"], ["CAFE", "4 blak"]])]}, SOUND, [{"won": None}],
         settings=SKIP | PLAY),
    Case("a last row that is the secret",
         {"a.csv": "id,guess,exact,misplaced,secret\na,AABB,1,0,CAFE\na,CAFE,,,CAFE\n"}, SOUND,
         [game("AABB=1,0", won=True)], settings=PLAY),

    # A game of turn rows is whole.
    Case("games that are played side by side",
         {"a.csv": HEAD + "a,AAAA,1,0\nb,CCDD,1,0\na,BBBB,2,0\nb,EEFF,0,0\n"}, SOUND,
         [game("AAAA=1,0 BBBB=2,0", id="a"), game("CCDD=1,0 EEFF=0,0", id="b")]),
    Case("an id in the middle of two files",
         {"in/1.csv": HEAD + "a,AABB,1,0\ng7,AAAA,1,0\nb,AABB,1,0\n",
          "in/2.csv": HEAD + "c,AABB,1,0\ng7,AAAA,2,0\nd,AABB,1,0\nd,CCDD,1,0\n"},
         NOT_UNDERSTOOD, says="id_scope"),
    Case("ids that begin again in each file",
         {"in/1.csv": HEAD + "1,AAAA,1,0\n1,BBBB,1,0\n", "in/2.csv": HEAD + "1,AAAA,2,0\n1,BBBB,1,0\n"},
         SOUND, [{"verdict": "feasible"}] * 2, settings={"input.id_scope": "file"}),
    Case("a no-break space in one row's id", {"a.csv": HEAD + "g 1,AAAA,1,0\ng\xa01,BBBB,1,0\n"},
         SOUND, [game("AAAA=1,0 BBBB=1,0")]),
    Case("an id in another case",
         {"a.csv": HEAD + "g1,AAAA,1,0\ng1,BBBB,1,0\nG1,AAAA,2,0\n"}, FAILS, says="G1"),
    Case("an id typed only on a game's first row",
         {"a.csv": HEAD + "a,AAAA,1,0\n,BBBB,1,0\nb,CCDD,1,0\n"}, SOUND,
         [game("AAAA=1,0 BBBB=1,0"), game("CCDD=1,0")]),
    Case("a turn column, newest first",
         {"a.csv": "id,turn,guess,exact,misplaced\na,2,ACCC,4,0\na,1,AABB,1,0\n"}, SOUND,
         [game("AABB=1,0 ACCC=4,0", won=True)], settings=PLAY),
    Case("an id that numbers the rows",
         {"a.csv": "id,table,guess,exact,misplaced\n1,a,AAAA,1,0\n2,a,AAAA,2,0\n"}, FAILS),
    Case("numbers of three digits under rules of four",
         {"a.jsonl": [game([[guess, 0, 0]]) for guess in range(120, 150)]}, NOT_UNDERSTOOD,
         says="length", rules="bulls-and-cows"),

    # Every sheet and file is read.
    Case("a second sheet",
         {"a.xlsx": workbook(May=[COLUMNS, ["a", "AABB", 1, 0], ["a", "CCDD", 1, 0]],
                             June=[COLUMNS, ["b", "AAAA", 1, 0], ["b", "AAAA", 2, 0]])},
         NOT_SOUND, [{"id": "a"}, {"id": "b", "verdict": "infeasible"}]),
    Case("a cover sheet",
         {"a.xlsx": workbook(About=[["Club night"]], Games=[COLUMNS, ["a", "AABB", 1, 0]])}, SOUND,
         [game("AABB=1,0")]),
    Case("a hidden sheet",
         {"a.xlsx": workbook(["Old"], Old=[COLUMNS, ["old", "AABB", 1, 0]],
                             New=[COLUMNS, ["new", "AABB", 1, 0]])}, SOUND, [{"id": "new"}], "Old"),
    Case("an error cell", {"a.xlsx": workbook(A=[["id", "guess", "feedback"], ["a", "AABB", "#N/A"]])},
         NOT_SOUND, [INVALID], "#N/A"),
    Case("a formula that was never calculated",
         {"a.xlsx": workbook(A=[["id", "guess", "feedback"], ["a", "AABB", '="o"&"x"']])}, FAILS,
         says="formula"),
    Case("ids of sixteen digits",
         {"a.xlsx": workbook(A=[COLUMNS, *([1767000000000000 + 10**6 * n, guess, 2, 0]
                                           for n in (1, 2) for guess in ("AAAA", "BBBB"))])},
         SOUND, [{"id": "1767000001000000"}, {"id": "1767000002000000"}]),
    Case("records in a file with no extension", {"in/a.jsonl": [GOOD], "in/part-00001": [BAD]},
         NOT_SOUND, summary={"rows": 2}),
    Case("a dataset's own papers",
         {"in/a.jsonl": [GOOD], "in/README.md": "# Games\n", "in/LICENSE": "Free to use.\n",
          "in/dataset_info.json": '{"citation": "", "features": {}}',
          "in/state.json": '{"_data_files": [], "_fingerprint": "0f"}'}, SOUND, summary={"rows": 1}),
    Case("xz streams with padding between them",
         {"a.jsonl.xz": bytes(4).join([lzma.compress(LINE.encode())] * 3)}, SOUND, summary={"rows": 3}),
    Case("a damaged second stream of bzip2",
         {"a.jsonl.bz2": bz2.compress(LINE.encode()) + damaged(bz2.compress(LINE.encode()))},
         UNFINISHED),
    Case("a code page that was not named", {"a.csv": (HEAD + "Łódź,AABB,1,0\n").encode("cp1250")},
         FAILS, says="input.encoding"),
    Case("a code page that was named", {"a.csv": (HEAD + "Zoë,AABB,1,0\n").encode("cp1252")}, SOUND,
         [{"id": "Zoë"}], settings={"input.encoding": "cp1252"}),

    # A word list is the one that was meant.
    Case("a record that names the preset", {"a.jsonl": [CLUE | {"rules": "wordle"}], "words.txt": LIST},
         SOUND, [{"count": 3}], rules=LISTED),
    Case("a header that is a word", {"a.jsonl": [game([["plank", "-----"]])], "words.txt": "Words\nfuzzy\n"},
         SOUND, [{"count": 1}], rules=LISTED),
    Case("a comment after a word", {"a.jsonl": [CLUE], "words.txt": "plank # day 4\nblank\n"}, SOUND,
         [{"count": 2}], rules=LISTED),
    Case("words as the keys of an object", {"a.jsonl": [CLUE], "w.json": '{"plank": 4, "level": 9}'},
         SOUND, [{"count": 1}], rules="{preset: wordle, codes: w.json}"),

    # What is said is true, and no more is shown.
    Case("a wrong count", {"a.jsonl": [GOOD | {"n": 5}]}, NOT_SOUND, says="256",
         settings={"input.fields.expected_count": "n"}),
    Case("a field that is not read", {"a.jsonl": [{"history": 7, "email": "someone@example.org"}]},
         NOT_SOUND, hides="someone@example.org"),
]
# fmt: on


def compact(history):
    scores = ("marks", "exact", "misplaced", "common")
    told = (",".join(str(turn[s]) for s in scores if turn[s] is not None) for turn in history)
    return " ".join(f"{turn['guess']}={score}" for turn, score in zip(history, told, strict=True))


def write(folder, files):
    for name, content in files.items():
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def results(output):
    parts = sorted(output.glob("part-*.jsonl"))
    rows = [json.loads(line) for part in parts for line in part.read_text().split("\n") if line]
    return [row | {"history": compact(row["history"] or [])} for row in rows]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name.replace(" ", "_"))
def test_case(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, case.files)
    settings = {"cluster.workers": 0, "output.format": "jsonl"} | case.settings
    arguments = ["verify", next(iter(case.files)).split("/")[0], "--rules", case.rules, "-o", "out"]
    arguments += [f"--set={key}={value}" for key, value in settings.items()]
    ran = mmpipe(*arguments, code=None)

    assert ran.exit_code in (case.exit if isinstance(case.exit, tuple) else [case.exit]), ran.stderr
    rows = results(Path("out"))
    texts = {path.name: path.read_text() for path in Path("out").glob("_*") if path.is_file()}
    assert ("_SUCCESS" in texts) == (ran.exit_code in (SOUND, NOT_SOUND))
    assert case.says in " ".join([*ran.stderr.split(), *(row["error"] or "" for row in rows)])
    if case.rows is not None:
        pairs = zip(case.rows, rows, strict=True)
        assert [{name: row[name] for name in want} for want, row in pairs] == case.rows
    summary = json.loads(texts.get("_summary.json", "{}"))
    assert {name: summary[name] for name in case.summary} == case.summary
    if case.hides:
        assert case.hides not in texts["_report.html"]
