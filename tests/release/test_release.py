"""What the release d93e0d3 gave its users still holds, seen through the public surface alone.

A later release may add columns, keys, flags and warnings, and may reword messages.
"""

import pytest

from tests.release.cases import GROUPS, expectations, observe
from tests.release.observations import differences


@pytest.mark.parametrize(("group", "name"), [(g, name) for g in GROUPS for name in GROUPS[g]])
def test_the_release_still_holds(group, name, tmp_path):
    assert list(differences(observe(group, name, tmp_path), expectations(group)[name])) == []


@pytest.mark.parametrize("group", GROUPS)
def test_every_expectation_has_its_case(group):
    assert expectations(group).keys() == GROUPS[group].keys()


@pytest.mark.parametrize(
    ("new", "holds"),
    [
        ({"columns": ["a", "added", "b"], "counts": [1, 2], "added": 0}, True),
        ({"columns": ["b", "a"], "counts": [1, 2]}, False),
        ({"columns": ["a"], "counts": [1, 2]}, False),
        ({"columns": ["a", "b"], "counts": [1, 3]}, False),
        ({"columns": ["a", "b"], "counts": [True, 2]}, False),
        ({"columns": ["a", "b"], "counts": [1, 2, 3]}, False),
        ({"columns": ["a", "b"]}, False),
    ],
)
def test_only_additions_are_allowed(new, holds):
    assert any(differences(new, {"columns": ["a", "b"], "counts": [1, 2]})) != holds
