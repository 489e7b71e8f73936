"""The JSON fast path gives what the plain parser gives, or leaves the record to it."""

import json
import random

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmpipe.columnar.distinct import distinct
from mmpipe.game.history import TURN_NAMES
from mmpipe.parsing.json_text import Repeats, load_json
from mmpipe.read import json_columns
from mmpipe.read.batch import Batch
from mmpipe.read.formats.jsonl import JsonDecoder
from mmpipe.read.json_columns import parse_cells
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


def wanted_part(value, tree, in_list=False):
    """What a tree keeps of a value, with a missing member as good as a null one."""
    if tree is not None and isinstance(value, list):
        whole = tree == TURNS and in_list
        return value if whole else [wanted_part(item, tree, True) for item in value]
    if tree is None or not isinstance(value, dict) or (tree == TURNS and not in_list):
        return value
    if tree == TURNS:
        tree = dict.fromkeys(name for name in value if name.lower() in TURN_NAMES)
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
    batch, found = Batch.numbered(JsonDecoder(texts), 0, len(texts)), []
    for positions, table in batch.tables(tree):
        table.validate(full=True)
        columns = {name: python_values(table[name].chunk(0)) for name in table.column_names}
        for at, plain in enumerate(batch.load(positions)):
            assert isinstance(plain, dict), plain
            fast = {name: values[at] for name, values in columns.items()}
            assert exactly(wanted_part(fast, tree)) == exactly(wanted_part(plain, tree))
        found += positions.tolist()
    assert sum(batch.declined.values()) == len(texts) - len(found)
    return found


@pytest.mark.parametrize("copies", [3, 80], ids=["msgspec", "arrow"])
@pytest.mark.parametrize(
    ("old", "new", "is_taken"),
    [
        ('"id": "a"', '"id": "a", "id": "b"', False),
        ('"id": "a"', '"id": "a", "\\u0069d": "b"', False),
        ('"id": "a"', '"id": "a", "id": "b", "\\u003a": 0', False),
        ('"exact": 1', '"exact": 1, "exact": 2', False),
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
        ('"id": "a"', '"id": "NaN", "x": NaN', False),
        ('"id": "a"', '"id": "\\ud800"', False),
        ('"history": [', '"history": [null, ', True),
        ('"history": [', '"history":\r\n[\n', True),
        ("}}", "}} {}", False),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_an_odd_record_changes_no_other(old, new, is_taken, copies):
    odd = GOOD.replace(old, new, 1).encode(errors="surrogateescape")
    assert odd != GOOD.encode()
    found = taken([GOOD, odd, *[GOOD] * copies])
    assert found == [0, *[1] * is_taken, *range(2, copies + 2)]


def test_arrow_reads_turns_and_messages(monkeypatch):
    sizes, opened = [], json_columns._lists
    monkeypatch.setattr(json_columns, "_lists", lambda *a: sizes.append(len(a[0])) or opened(*a))
    assert len(taken([GOOD] * 500)) == 500
    assert len(sizes) == 2
    assert max(sizes) < 50  # only the samples were opened in Python


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
KEYS = st.sampled_from([*TREE, *TURN, "role", "text", "Guess", "other", "a:b"])
VALUES = st.recursive(
    SCALARS | st.just(TURN),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=10,
)


@settings(max_examples=100)
@given(VALUES, st.sampled_from([1, 70]), st.booleans())
def test_records_of_any_one_shape_are_all_taken(value, copies, escaped):
    record = {"id": "a", "history": [value] * 2, "chat": [value], "rules": value}
    text = json.dumps(record, ensure_ascii=escaped)
    found = taken([text] * copies)
    odd_ones_out = "Infinity" in text or isinstance(value, list)  # whose items may be mixed
    assert len(found) == copies or (odd_ones_out and not found)


@settings(max_examples=60)
@given(st.lists(st.dictionaries(KEYS, VALUES), max_size=6), st.sampled_from([40, 70]))
def test_any_records_among_plain_ones(records, copies):
    found = taken([GOOD] * copies + list(map(json.dumps, records)))
    assert found[:copies] == list(range(copies))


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
    found = results(data)
    assert found == results(data, verify={"validation": "every-row"})
    assert 30 < sum(row["verdict"] == "invalid" for row in found) < 100


@pytest.mark.parametrize("copies", [1, 70])
def test_cells_of_json(copies):
    good = json.dumps([TURN])
    odd = [None, f" {good}\n", "7", '"[]"', "[", f'{good}, "v": []', "", '[{"exact":1,"exact":2}]']
    cells = [*odd, *[good] * copies]
    values, ok = parse_cells(pa.array(cells), TURNS)
    assert ok.tolist() == [True, True, *[False] * 6, *[True] * copies]
    found = [value for value, is_ok in zip(python_values(values), ok, strict=True) if is_ok]
    assert found == [None, *[load_json(good)] * (copies + 1)]


@pytest.mark.parametrize(
    "odd", ["null", "[]}\n{", '[]}{"v": []', '[], "v": []', '[], "w": 1', "[] []", "[{},]", "[{}"]
)
def test_arrow_takes_no_cell_that_is_not_one_list(odd):
    good = json.dumps([TURN])
    values, ok = parse_cells(pa.array([good, odd, *[good] * 70]), TURNS)
    assert ok.tolist() == [True, False, *[True] * 70]
    assert values[2:].to_pylist() == [[TURN]] * 70
