import jmespath
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmpipe.records.query import Query

KEYS = st.sampled_from("ab")
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, "", "x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=10,
)


@pytest.mark.parametrize(
    "expression",
    ["a", "a.b", "a[]", "a[*].b", "a[].{x: a, y: b.a}", "a[?b]", "a[?b == `1`].a | [0]", "a[][].b"],
)
@given(st.fixed_dictionaries({"a": VALUES | st.lists(st.dictionaries(KEYS, VALUES))}))
def test_compiled_steps_equal_the_library(expression, record):
    assert repr(Query(expression).find(record)) == repr(jmespath.search(expression, record))
