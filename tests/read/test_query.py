import jmespath
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmpipe.read.query import Query

KEYS = st.sampled_from("ab")
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, "", "x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=10,
)


@pytest.mark.parametrize(
    "expression",
    [
        *("a", "a.b", "a[]", "a[*].b", "a[].{x: a, y: b.a}", "a[][].b"),
        *("a[?b]", "a[?b == `1`].a | [0]", "a[?a != b]", "a[?b >= b]"),
    ],
)
@given(st.fixed_dictionaries({"a": VALUES | st.lists(st.dictionaries(KEYS, VALUES))}))
def test_compiled_steps_equal_the_library(expression, record):
    assert repr(Query(expression).find(record)) == repr(jmespath.search(expression, record))


TEXT = st.sampled_from([None, "", "x", "y"])
ITEM = st.fixed_dictionaries({"on": st.none() | st.booleans(), "b": TEXT, "c": TEXT})
ITEMS = pa.list_(pa.struct({"on": pa.bool_(), "b": pa.string(), "c": pa.string()}))


@pytest.mark.parametrize(
    "expression",
    [
        "a[]",
        "a[*].b",
        "a[].{x: b, y: 'z'}",
        "a[?on]",
        "a[?on].{x: b}",
        "a[?b == 'x'].c",
        "a[?b != 'x'].{x: c}",
        "a[?b == c]",
    ],
)
@given(st.lists(st.none() | st.lists(st.none() | ITEM, max_size=3), max_size=5), st.integers(0, 2))
def test_columns_equal_the_library(expression, values, skipped):
    records = pa.array([{"a": value} for value in values], pa.struct({"a": ITEMS}))[skipped:]
    expected = [jmespath.search(expression, record) for record in records.to_pylist()]
    assert Query(expression).column(records).to_pylist() == expected
