"""`mmpipe init` understands common layouts with no help."""

import pytest

from tests.draft.layouts import LAYOUTS, outcome


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.name)
def test_a_layout_is_read_rightly(layout, tmp_path):
    found, printed = outcome(layout, tmp_path)
    assert found == "right", printed
