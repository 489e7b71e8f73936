"""Picking rows by slices gives what Arrow's own `take` does."""

import random
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest

from mmpipe.columnar import arrays


@pytest.mark.parametrize(("moved", "by_slices"), [(0, True), (1, True), (5, True), (900, False)])
def test_rows_are_those_that_arrow_takes(moved, by_slices):
    rng, rows = random.Random(moved), 3000
    turns = [[{"guess": str(n), "marks": None}] * rng.randrange(3) or None for n in range(rows)]
    words = [rng.choice(["a", "b", None]) if n < 2000 else "c" for n in range(rows)]
    table = pa.concat_tables(
        pa.table(
            {"turns": pa.array(turns)[part], "word": pa.array(words[part]).dictionary_encode()}
        )
        for part in (slice(2000), slice(2000, None))
    )
    positions = list(range(rows - moved))
    for row in range(rows - moved, rows):
        positions.insert(rng.randrange(len(positions)), row)
    with patch.object(pa, "concat_tables", wraps=pa.concat_tables) as slices:
        found = arrays.rows_at(table, np.array(positions))
    assert found.to_pylist() == table.take(positions).to_pylist()
    assert [column.num_chunks for column in found.columns] == [1, 1]
    assert slices.called == by_slices
