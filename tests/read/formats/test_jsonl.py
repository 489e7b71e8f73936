import bz2
import gzip
import json
import lzma

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmpipe.read.batch import Unreadable
from tests.read.helpers import TURN, column, games, lines, results

TEXT = lines(games(120)).replace('"g1"', '"é\u2028"')
GOOD = json.dumps(games(1)[0])
SAVED = {
    "bom": TEXT.encode("utf-8-sig"),
    "joined with marks": TEXT.replace("\n{", "\n\ufeff{").encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16-be without a mark": TEXT.encode("utf-16-be"),
    "utf-32": TEXT.encode("utf-32"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no final newline": TEXT.rstrip(),
    "padded": TEXT.replace("\n{", " \n\t{") + " \n\n",
    "two gzip members": gzip.compress(TEXT[:99].encode()) + gzip.compress(TEXT[99:].encode()),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
    "zstd": pa.compress(TEXT.encode(), "zstd", asbytes=True),
    "gzip of utf-16": gzip.compress(TEXT.encode("utf-16")),
    "an array": json.dumps([json.loads(line) for line in TEXT.split("\n")[:-1]], indent=1),
    "pretty": "\n".join(json.dumps(json.loads(line), indent=1) for line in TEXT.split("\n")[:-1]),
}


@pytest.mark.parametrize("name", ["a.jsonl", "a.NDJSON.gz", "a.json", "stdin"])
@pytest.mark.parametrize("way", SAVED)
def test_files_as_saved(way, name):
    expected = results(TEXT, name)
    assert column(expected, "id", "count")[:2] == [("g0", 36), ("é\u2028", 36)]
    assert results(SAVED[way], name) == expected


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "stdin"])
def test_an_empty_file_has_no_records(name):
    assert results(b"", name) == []
    assert results(b"\xef\xbb\xbf", name) == results("\n \r\n", name) == []


def test_row_is_the_line_number():
    assert column(results(f"\n{GOOD}\n  \n\n{GOOD}"), "row") == [2, 5]


@pytest.mark.parametrize(
    ("bad", "code"),
    [
        (GOOD[:-9].encode(), "malformed"),
        ((GOOD + GOOD).encode(), "malformed"),
        (GOOD.replace("g0", "g\xe9").encode("latin-1"), "malformed"),
        (GOOD.replace('"secret"', '"id"').encode(), "malformed"),
        (b"[1, 2]", "malformed"),
        (b"null", "malformed"),
        (b'{"id": "x"}', "missing_field"),
        (GOOD.replace('"exact": 1', '"exact": true').encode(), "bad_feedback"),
        (GOOD.replace('"exact": 1', '"exact": 1, "black": 2').encode(), "bad_feedback"),
        (GOOD.replace('"exact": 1', '"exact": 18446744073709551617').encode(), "score_range"),
        (GOOD.replace("[{", "[null, {").encode(), "bad_history"),
        (b"[" * 100_000, "too_large"),
        (b'{"id": ' + b"1" * 5000 + b"}", "too_large"),
    ],
)
def test_a_bad_line_is_kept_and_moves_no_neighbour(bad, code):
    rows = results(TEXT.encode() + bad + b"\n" + TEXT.encode(), encoding="utf-8")
    assert column(rows, "row") == list(range(1, 242))
    assert column(rows, "count") == [36] * 120 + [None] + [36] * 120
    assert column(rows, "id")[121:] == column(rows, "id")[:120]
    assert (rows[120]["error_code"], rows[120]["record"]) == (
        code,
        bad.decode(errors="backslashreplace"),
    )


def test_an_object_over_two_lines_cannot_hide_behind_two_on_one():
    rows = results(TEXT + GOOD.replace(', "secret"', '\n, "secret"') + f"\n{GOOD}{GOOD}\n")
    assert column(rows, "error_code")[119:] == [None, "malformed", "malformed", "malformed"]


@pytest.mark.parametrize("codec", ["gzip", "zstd", "bz2", "xz"])
def test_a_damaged_archive_is_unreadable(codec):
    text = lines(games(2000)).encode()
    compress = {"xz": lzma.compress, "bz2": bz2.compress}.get(codec)
    data = compress(text) if compress else pa.compress(text, codec, asbytes=True)
    for damaged in (data[:-5], data[:12] + bytes(40) + data[52:]):
        with pytest.raises(Unreadable, match="damaged or truncated"):
            results(damaged)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("padding", [0, 4, 1 << 17])
def test_every_stream_of_an_archive_is_read_or_reported(compress, padding):
    stream, gap = compress(lines(games(2)).encode()), bytes(padding)
    assert len(results(stream + gap + compress(b"") + stream + gap)) == 4
    for later in (b"X" + stream[1:], stream[:3], stream[:-1], stream[:12] + bytes(9) + stream[21:]):
        with pytest.raises(Unreadable, match="damaged or truncated"):
            results(stream + gap + later)


def test_another_encoding_is_named_by_a_setting():
    data = GOOD.replace("g0", "игра").encode("cp1251")
    with pytest.raises(Unreadable, match=r"input\.encoding"):
        results(data)
    assert results(data, encoding="cp1251")[0]["id"] == "игра"


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
KEYS = st.sampled_from(
    ["id", "history", "rules", "secret", "expected", "length", *TURN, "feedback"]
)
VALUES = st.recursive(
    SCALARS | st.sampled_from(["AABB", "mastermind", 1, 2, TURN]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(KEYS | st.text(), inner, max_size=4)
    ),
    max_leaves=12,
)


@settings(max_examples=60)
@given(st.lists(VALUES | st.dictionaries(KEYS, VALUES), max_size=5), st.sampled_from([1, 50]))
def test_any_json_gives_one_result_each(records, copies):
    rows = results(lines(records * copies), format="jsonl", turn_rows=False, keep=["secret"])
    assert column(rows, "row") == list(range(1, len(records) * copies + 1))
    document = json.dumps({"games": records})
    assert column(
        results(document, "a.json", records="games", turn_rows=False), "verdict"
    ) == column(rows[: len(records)], "verdict")


@settings(max_examples=100)
@given(st.lists(st.binary(max_size=20).map(lambda line: line.replace(b"\n", b"")), max_size=6))
def test_any_bytes_give_one_result_a_line(junk):
    rows = results(b"\n".join([GOOD.encode(), GOOD.encode(), *junk]), encoding="utf-8")
    assert column(rows, "row")[2:] == [n for n, line in enumerate(junk, 3) if line.strip(b" \t\r")]
