import csv
import io
import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmpipe.read import streams
from mmpipe.read.batch import Unreadable
from mmpipe.read.files import read_rows
from mmpipe.read.formats import csv as csv_records
from mmpipe.read.formats.csv import Lines, parse_block
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat
from tests.read.helpers import column, results, spec_of

RULES = "bulls-and-cows"
TURNS = [["id", "guess", "bulls", "cows", "secret"]]
TURNS += [["é", "0123", 0, 0, "4578"], ["é", "4567", 2, 1, ""], ["b", "0123", 1, 2, "0214"]]
HISTORY = [{"guess": "0123", "exact": 0, "misplaced": 0}, ["4567", 2, 1]]
CELLS = [["id", "history", "secret"], ["é", json.dumps(HISTORY, indent=1), "4578"]]
CELLS += [["b", repr([("0123", 1, 2)]), "0214"]]


def saved(rows, delimiter=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **dialect).writerows(rows)
    return text.getvalue()


WAYS = {
    "plain": saved,
    "tabs": lambda rows: saved(rows, "\t"),
    "semicolons": lambda rows: "sep=;\n" + saved(rows, ";"),
    "all quoted": lambda rows: saved(rows, quoting=csv.QUOTE_ALL),
    "cr": lambda rows: saved(rows).replace("\r\n", "\r"),
    "titles": lambda rows: saved([["History", "", ""], ["Exported 1, 2, 3"], [], *rows]),
    "upper case": lambda rows: saved([[f" {name.upper()} " for name in rows[0]], *rows[1:]]),
    "blank rows": lambda rows: saved([rows[0], [], rows[1], ["", ""], *rows[2:], []]),
    "header again": lambda rows: saved([*rows[:-1], rows[0], rows[-1]]),
    "index column": lambda rows: saved([["", *rows[0]], *([7, *row] for row in rows[1:])]),
    "trailing cells": lambda rows: saved([rows[0], *([*row, "", ""] for row in rows[1:])]),
    "guarded zeros": lambda rows: saved(rows).replace(",0214", ',="0214"'),
    "bom": lambda rows: saved(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: saved(rows, "\t").encode("utf-16"),
    "utf-32, unmarked": lambda rows: saved(rows).encode("utf-32-be"),
}


@pytest.mark.parametrize("rows", [TURNS, CELLS], ids=["a turn a row", "a puzzle a row"])
@pytest.mark.parametrize("way", WAYS)
def test_files_as_saved(way, rows):
    found = results(WAYS[way](rows), "a.csv", rules=RULES)
    assert column(found, "row", "id", "count", "secret", "secret_ok") == [
        (1, "é", 24, "4578", True),
        (2, "b", 216, "0214", True),
    ]


@pytest.mark.parametrize(
    ("row", "faulty", "message"),
    [
        ("b,8901,0,1,9999", ("b", "bad_field"), "line 5: secret is '9999', but was '0214'"),
        ("b,8901,0,1,,x", ("b", "malformed"), "6 cells under a header of 5"),
        ('b,"8901,0,1,', ("b", "malformed"), "line 5: a quote is out of place"),
        ("b,8901,0", ("b", "bad_feedback"), "turn 2"),
    ],
)
def test_a_bad_row_spoils_its_puzzle_and_no_other(row, faulty, message):
    rows = results(f"{saved(TURNS)}{row}\nz,0123,4,0,\n", "a.csv", rules=RULES)
    assert column([rows[0], rows[-1]], "id", "count") == [("é", 24), ("z", 1)]
    assert column(rows, "id", "error_code")[-2] == faulty
    assert message in rows[-2]["error"]
    assert rows[-2]["record"].endswith(row)


def test_blank_feedback_is_no_pegs():
    rows = results("id,guess,feedback\n1,FFFF,\n2,ADFE,ooxx\n3,FFFF", "a.csv")
    assert column(rows, "count") == [625, 6, 625]


def test_turns_need_an_id():
    text = "game,guess,feedback\n1,FFFF,\n2,ADFE,ooxx\n"
    with pytest.raises(Unreadable, match=r"input\.fields\.id to one of 'game'"):
        results(text, "a.csv")
    assert column(results(text, "a.csv", fields={"id": "Game"}), "id") == ["1", "2"]


def test_a_missing_column_lists_those_there_are():
    (row,) = results("name,turns\na,[]\n", "a.csv")
    assert "the record has 'name', 'turns'" in row["error"]
    with pytest.raises(Unreadable, match="no history or guess column"):
        results("a,[]\n", "a.csv")


def test_a_path_leads_into_a_json_cell():
    text = saved([["Hints"], ['[{"try": "AABB", "hit": 1, "near": 2}]']])
    fields = {"history": "hints[].{guess: try, exact: hit, misplaced: near}"}
    assert column(results(text, "a.csv", fields=fields), "count") == [36]


@settings(max_examples=50)
@given(st.lists(st.text() | st.text("[]{}()'\",:1AB \n"), max_size=5))
def test_any_cells_give_one_result_a_row(cells):
    text = saved([["id", "history"], *enumerate(cells)], quoting=csv.QUOTE_ALL)
    assert column(results(text, "a.csv", encoding="utf-8"), "id") == [
        str(n) for n in range(len(cells))
    ]


@settings(max_examples=50)
@given(st.sampled_from(["id,history\n", "id;guess;feedback\n"]), st.text('",;\n\r a1[]\0é'))
def test_any_text_under_a_header_is_read(header, text):
    rows = results(header + text, "a.csv", encoding="utf-8")
    assert column(rows, "row") == list(range(1, len(rows) + 1))
    assert rows or not set(text) & set("a1[]é")


@pytest.mark.parametrize("word", ["Zoë", "Łódź"])
@pytest.mark.parametrize("before", [0, 1500])
def test_a_code_page_must_be_named_wherever_it_first_shows(word, before):
    text = "id,history\n" + f"{'x' * 50},[]\n" * before + f"{word},[]\n"
    with pytest.raises(Unreadable, match=r"not UTF-8 text, near .*set input\.encoding"):
        results(text.encode("cp1250"), "a.csv")
    assert results(text.encode("cp1250"), "a.csv", encoding="cp1250")[-1]["id"] == word


def test_a_character_may_span_two_blocks(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1)
    assert column(results("id,history\n🟩é,[]\n", "a.csv"), "id") == ["🟩é"]


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        ("a,0123,1,0\nid,guess,bulls,cows\nb,0123,0,0\n", RULES),
        ("1,0,123,a\nbulls,cows,guess,id\n", RULES),
        ('Games\na,"[[""AABB"",1,0]]"\nid,history\nb,[]\n', "mastermind"),
        ("a,crane,--GG-\na,guess,-----\nb,slate,-----\n", "wordle"),
        ("a;AABB;oox\nid;guess;feedback\nb;AABB;o\n", None),
    ],
)
def test_a_record_above_the_header_is_no_title(text, rules):
    with pytest.raises(Unreadable, match="holds a turn, but lies above the header"):
        results(text, "a.csv", rules=rules)


@pytest.mark.parametrize("rules", [RULES, "wordle", "mastermind"])
def test_titles_with_words_and_numbers_are_titles(rules):
    titles = "Games,March,2024\nExported,2024-03-01,Alice\nPage,1,2\n[draft]\n"
    assert len(results(titles + "id,history\na,[]\n", "a.csv", rules=rules)) == 1


def random_sheet(rng, escape):
    """Rows that are mostly regular, with every kind of cell."""
    cells = [
        "a",
        "",
        " b ",
        "é",
        '"x,y"',
        '"two\nlines"',
        f'"say {escape}"hi{escape}""',
        '""',
        "\t",
    ]
    cells += ['"\r\n"', "Guess", "\\", "\u00a0c"]
    odd = ['"', 'a"b', '"a"b', ' "a"', '="01"', "a,b", "\r", "\udcff"]
    rows = ["id,history,note"]
    for _ in range(40):
        row = ",".join(rng.choice(odd if rng.random() < 0.01 else cells) for _ in range(3))
        rows.append(rng.choices([row, "", "ID,History,Note", "note,id,history"], [60, 3, 2, 1])[0])
    return rng.choice(["\n", "\r\n"]).join(rows).encode(errors="surrogateescape")


def stored_rows(data, **options):
    projection = Projection(spec_of(csv=options))
    found = []
    for batch in read_rows(io.BytesIO(data), FileFormat("csv"), projection, None, 1000):
        for at, record in enumerate(batch.load(np.arange(len(batch)))):
            fault = str(getattr(record, "fault", ""))
            found.append((batch.rows[at], batch.lines[at], record, fault, batch.text(at, record)))
    return found


@pytest.mark.parametrize("escape", ['"', "\\"])
@pytest.mark.parametrize("block_bytes", [60, 4000])
def test_arrow_reads_a_block_as_the_plain_parser_does(monkeypatch, escape, block_bytes):
    sheets = [random_sheet(random.Random(seed), escape) for seed in range(25)]
    parsed = []
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(Lines, "peek", lambda self: ["id,history,note"])  # holds no more back
    monkeypatch.setattr(
        csv_records, "parse_block", lambda *a: parsed.append(parse_block(*a)) or parsed[-1]
    )
    fast = [stored_rows(data, escape=escape) for data in sheets]
    assert sum(map(bool, parsed)) > len(parsed) / 5
    monkeypatch.setattr(csv_records, "parse_block", lambda *_: None)
    assert fast == [stored_rows(data, escape=escape) for data in sheets]


def test_a_stray_byte_in_declared_utf_8_costs_only_its_row():
    data = "id,history\né,[]\n".encode() + b"\xe9,[]\nz,[]\n"
    rows = results(data, "a.csv", encoding="utf-8")
    assert column(rows, "id", "count")[::2] == [("é", 1296), ("z", 1296)]
    assert "input.encoding" in rows[1]["error"]


def test_escaped_quotes_name_their_setting_and_keep_other_backslashes():
    text = 'id,history\n"a\\\\b\\n","[[\\"AABB\\",1,2]]"\n'
    assert "set input.csv.escape to \\" in results(text, "a.csv")[0]["error"]
    rows = results(text, "a.csv", csv={"escape": "\\"})
    assert column(rows, "id", "count") == [("a\\b\\n", 36)]


def test_columns_and_delimiter_can_be_given():
    options = {"columns": ["id", "guess", "feedback"]}
    assert column(results("a;AABB;oxx\n", "a.txt", csv=options), "count") == [36]
    rows = results("a:AABB:oxx\n", "a.csv", csv=options | {"delimiter": ":"})
    assert column(rows, "count") == [36]


def test_two_columns_of_one_name_must_agree():
    rows = results("id,history,secret,secret\na,[],AAAA,AAAA\nb,[],AAAA,BBBB\n", "a.csv")
    assert column(rows, "error_code") == [None, "malformed"]


def test_a_word_that_is_a_column_name_is_no_header():
    rows = results(
        "secret,guess,marks\nscore,guess,--YY-\n", "a.csv", rules="wordle", turn_rows=False
    )
    assert column(rows, "secret", "secret_ok") == [("score", True)]
