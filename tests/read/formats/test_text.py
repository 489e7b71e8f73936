import pytest

from mmpipe.read.batch import Unreadable
from mmpipe.read.formats import text
from tests.read.helpers import column, results

PATTERN = r"(?P<guess>[A-F]{4}) (?P<feedback>[ox]+)"
NOTES = "Notes\n\nGame é\nAABB oxx\n\nGame b\nAABB oxx\nABAC oooo\n"


def read(data, **settings):
    return results(data, "a.txt", format="text", **settings)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_each_match_is_a_record_however_the_text_is_saved(encoding, newline):
    data = NOTES.replace("\n", newline).encode(encoding)
    rows = read(data, records=r"Game (?P<id>\w+)\n(.+\n)+", pattern=PATTERN)
    assert column(rows, "row", "id", "count") == [(3, "é", 36), (6, "b", 1)]


def test_a_line_with_no_turn_is_kept_as_it_came():
    rows = read("AABB oxx\r\n \r\nno turn\r\n", pattern=PATTERN)
    assert column(rows, "row", "count", "record") == [(1, 36, None), (3, None, "no turn")]


def test_matches_may_be_turn_rows():
    rows = read("1 AABB oxx; 1 ABAC oooo; 2 AABB oxx", records=rf"(?P<id>\d) {PATTERN}")
    assert column(rows, "id", "count") == [("1", 1), ("2", 36)]


def test_an_id_that_returns_within_one_line_continues_its_game():
    rows = read("1 AABB oxx; 2 AABB oxx; 1 ABAC oooo", records=rf"(?P<id>\d) {PATTERN}")
    assert [(row["id"], len(row["history"])) for row in rows] == [("1", 2), ("2", 1)]


def test_an_expression_that_finds_nothing_or_backtracks_fails_the_file(monkeypatch):
    with pytest.raises(Unreadable, match=r"matches nothing.*\(\?m\)"):
        read(NOTES, records="^Game.*$", pattern=PATTERN)
    monkeypatch.setattr(text, "_SEARCH_SECONDS", 0.05)
    with pytest.raises(Unreadable, match="backtracks"):
        read("a" * 60 + "!", records="(a|aa)+$", pattern=PATTERN)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (NOTES + "\nGme c\nAAAA oo\n", {"records": r"Game \w+\n(.+\n)+", "pattern": PATTERN}),
        (NOTES + "\nAAAA: oo\n", {"records": r"Game \w+\n(.+\n)+", "pattern": PATTERN}),
        ("1 AABB oxx\n1 AAAA: oo\n2 AABB oxx\n", {"records": rf"(?P<id>\d) {PATTERN}"}),
        ("1 AABB oxx\n2 AABB oxx\nb AAAA oo", {"records": rf"(?P<id>\d) {PATTERN}"}),
        ("1 AABB oxx\n2 AABB oxx\n2 AAAA", {"records": rf"(?P<id>\d) {PATTERN}"}),
        ("1 AABB oxx\n1 AAAA o0\n2 AABB oxx", {"records": rf"(?P<id>\d) {PATTERN}"}),
    ],
)
def test_a_turn_in_no_record_fails_the_file_unless_it_is_ignored(text, settings):
    line = text.count("\n", 0, text.index("AAAA")) + 1
    with pytest.raises(Unreadable, match=f"line {line}: .*AAAA.*input.ignore"):
        read(text, **settings)
    assert column(read(text, ignore="AAAA", **settings), "verdict") == ["feasible"] * 2


def test_an_ignored_line_is_no_record():
    rows = read("# May\nAABB oxx\n", pattern=PATTERN, ignore="^#")
    assert column(rows, "row", "count") == [(2, 36)]
