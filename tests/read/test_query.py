import jmespath
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmpipe.columnar.distinct import distinct
from mmpipe.read.query import Query, find_column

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
        "a[].not_null(b, c)",
    ],
)
@given(st.lists(st.none() | st.lists(st.none() | ITEM, max_size=3), max_size=5), st.integers(0, 2))
def test_columns_equal_the_library(expression, values, skipped):
    records = pa.array([{"a": value} for value in values], pa.struct({"a": ITEMS}))[skipped:]
    expected = [jmespath.search(expression, record) for record in records.to_pylist()]
    column, ok = find_column(Query(expression), records)
    values, choices = distinct(column)
    assert ok.all()
    assert [values[choice] for choice in choices] == expected
