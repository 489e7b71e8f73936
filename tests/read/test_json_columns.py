"""The JSON fast path gives what the plain parser gives, or leaves the record to it."""

import json
import random

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmpipe.columnar.distinct import distinct
from mmpipe.parsing.json_text import Repeats
from mmpipe.read import json_columns
from mmpipe.read.batch import Batch
from mmpipe.read.formats.jsonl import JsonDecoder
from mmpipe.read.json_columns import open_cells
from mmpipe.read.query import TURNS
from tests.read.helpers import TURN, games, lines, results

TREE = {"id": None, "history": TURNS, "chat": {"role": None, "text": None}, "rules": None}
RECORD = {
    "id": "a",
    "history": [TURN, TURN | {"guess": "CDEF"}],
    "chat": [{"role": "user", "text": 'say "é"\n', "at": 1.5}],
    "rules": {"length": 4},
    "note": {"k": [1, "x"]},
}
GOOD = json.dumps(RECORD)


def wanted_part(value, tree):
    """What a tree keeps of a value, with a missing member as good as a null one."""
    if tree in (None, TURNS) or not isinstance(value, list | dict):
        return value
    if isinstance(value, list):
        return [wanted_part(item, tree) for item in value]
    found = {name: value.get(name) for name in sorted(tree)}  # raises if a key is in conflict
    return {k: wanted_part(v, tree[k]) for k, v in found.items() if v is not None}


def exactly(value):
    """A form in which 1, 1.0 and true differ, and a repeated key shows."""
    if isinstance(value, dict):
        pairs = value.pairs if isinstance(value, Repeats) else value.items()
        return [(key, exactly(item)) for key, item in pairs], "object"
    return list(map(exactly, value)) if isinstance(value, list) else repr(value)


def python_values(array):
    values, choices = distinct(array)
    return [values[choice] for choice in choices]


def taken(texts, tree=TREE):
    """The positions that the fast path takes, each checked against the plain parser."""
    texts = [text.encode() if isinstance(text, str) else text for text in texts]
    batch = Batch.numbered(JsonDecoder(texts), 0, len(texts))
    arrays, usable, why_not = batch.columns(tree)
    assert usable.all() or why_not
    if usable.any():
        table = pa.table(arrays).filter(usable)
        table.validate(full=True)
        columns = {name: python_values(table[name].chunk(0)) for name in table.column_names}
        for at, plain in enumerate(batch.load(usable.nonzero()[0])):
            assert isinstance(plain, dict), plain
            fast = {name: values[at] for name, values in columns.items()}
            assert exactly(wanted_part(fast, tree)) == exactly(wanted_part(plain, tree))
    return usable.nonzero()[0].tolist()


@pytest.mark.parametrize(
    ("old", "new", "is_taken"),
    [
        ('"id": "a"', '"id": "a", "id": "b"', False),
        ('"id": "a"', '"id": "a", "\\u0069d": "b"', False),
        ('"id": "a"', '"id": "a", "id": "b", "\\u003a": 0', False),
        ('"exact": 1', '"exact": 1, "exact": 2', True),  # a turn stays text
        ('"role": "user"', '"role": "user", "role": null', False),
        ('"length": 4', '"length": 4, "length": 5', True),  # as its text
        ('"exact": 1', '"exact": 1, "Black": 2', True),
        ('"exact": 1', '"exact": 1, "thought": {"a": [null]}', True),
        ('"k": [1, "x"]', '"k": 1, "k": 2, "id": {"history": 3}', True),
        ('"k": [1, "x"]', '"k": [NaN, -Infinity]', True),
        ('"k": [1, "x"]', '"k": [' + "[], " * 99 + "0]", True),
        ('"k": [1, "x"]', '"k": ' + "[" * 70 + "]" * 70, False),
        ('"k": [1, "x"]', '"k": ' + "1" * 5000, False),
        ('"k": [1, "x"]', '"k": [1,]', False),
        ('"k": [1, "x"]', '"k": 1NaN', False),
        ('"k": [1, "x"]', '"k": "\udcff"', False),
        ('"id": "a"', '"id": NaN', False),
        ('"id": "a"', '"id": "NaN", "x": NaN', True),
        ('"id": "a"', '"id": "\\ud800"', False),
        ('"history": [', '"history": [null, ', True),
        ('"history": [', '"history":\r\n[\n', True),
        ("}}", "}} {}", False),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_an_odd_record_changes_no_other(old, new, is_taken):
    odd = GOOD.replace(old, new, 1).encode(errors="surrogateescape")
    assert odd != GOOD.encode()
    found = taken([GOOD, odd, GOOD, GOOD])
    assert found == [0, *[1] * is_taken, 2, 3]


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
KEYS = st.sampled_from([*TREE, *TURN, "role", "text", "Guess", "other", "a:b"])
VALUES = st.recursive(
    SCALARS | st.just(TURN),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=10,
)


@settings(max_examples=60)
@given(VALUES, st.sampled_from([None, 0, "\t"]), st.booleans())
def test_records_of_any_one_shape_are_all_taken(value, indent, escaped):
    record = {"id": "a", "history": [value] * 2, "chat": [value], "rules": value}
    found = taken([json.dumps(record, ensure_ascii=escaped, indent=indent)] * 2)
    assert found == [0, 1] or (isinstance(value, list) and not found)  # its items may be mixed


@settings(max_examples=40)
@given(st.lists(st.dictionaries(KEYS, VALUES), max_size=6))
def test_any_records_among_plain_ones(records):
    assert taken([GOOD] * 40 + list(map(json.dumps, records)))[:40] == list(range(40))


def test_strings_and_escapes_may_span_the_pieces_that_are_searched(monkeypatch):
    texts = [json.dumps(RECORD | {"id": '\\"}],:\\' * n}) for n in range(9)]
    for size in range(1, 12):
        monkeypatch.setattr(json_columns, "_PIECE_BYTES", size)
        assert taken(texts) == list(range(9))


def test_whole_records_are_taken_only_if_they_have_the_same_keys():
    assert taken([GOOD] * 2, None) == [0, 1]
    assert taken([GOOD, json.dumps(dict(reversed(RECORD.items())))], None) == []
    assert taken([f'{{"k{n}": 1}}' for n in range(20_000)], None) == []  # not 20,000 columns


@pytest.mark.parametrize("seed", range(6))
def test_damaged_lines_give_the_same_results_on_both_paths(seed):
    rng = random.Random(seed)
    texts = lines(games(300)).encode().splitlines()
    scraps = [b"", b'"', b"{", b"}", b"[", b"]", b",", b"\\", b"\xff", b"null", b"1", b".0", b"-"]
    scraps += [b'"id": 1, ', b'"exact": 0, ', b'"guess": "FFFF", ', b"NaN", b"\t", b"\r"]
    for at in rng.sample(range(1, len(texts)), 100):
        text = texts[at]
        place = rng.choice([rng.randrange(len(text)), text.index(b'"guess"'), 1])
        texts[at] = text[:place] + rng.choice(scraps) + text[place + rng.randrange(2) :]
    data = b"\n".join(texts)
    found = results(data, encoding="utf-8")  # unless that is set, a stray byte fails the file
    assert found == results(data, encoding="utf-8", verify={"validation": "every-row"})
    assert 30 < sum(row["verdict"] == "invalid" for row in found) < 100


def test_a_cell_is_opened_only_if_it_is_one_list_or_object():
    good = json.dumps([TURN])
    odd = ["7", '"[]"', "[", f'{good}, "v": []', "", "null", "[]}\n{", "[] []", "[{},]", "[{}"]
    values, ok = open_cells(pa.array([good, *odd, None, f" {good}\n"]), TURNS)
    assert ok.tolist() == [True, *[False] * len(odd), True, True]
    assert python_values(values) == [[TURN], *[None] * len(odd), None, [TURN]]


def test_cells_that_are_cut_between_objects_hold_what_the_parser_gives():
    draw, cut = random.Random(0), 0
    pieces = ["}, {", "},{", "{", "}", "[", "]", '"', ",", " ", "\\", '{"a": [{}, {}]}', "1"]
    for _ in range(1500):
        turns = draw.choices([TURN, {}, {"guess": "A"}], k=draw.randint(1, 3))
        cell = json.dumps(turns, separators=draw.choice([(",", ":"), (", ", ": ")]))
        at = draw.randrange(len(cell))
        cell = cell[:at] + "".join(draw.choices(pieces, k=draw.randrange(3))) + cell[at:]
        if (found := json_columns._cut_between_objects(pa.array([cell]))) is not None:
            assert python_values(found) == [json.loads(cell)]
            cut += 1
    assert 500 < cut < 1000
