import random

import pyarrow as pa
import pytest

from mmpipe.validate.turn_pattern import TurnPattern


@pytest.mark.parametrize(
    "pattern",
    [
        r"(?P<guess>\w+): (?P<exact>\d)S (?P<misplaced>\d)B",
        r"(?P<guess>\w+): (?:(?P<exact>\d)S)? ?(?:(?P<misplaced>\d)B)?",
        r"(?P<guess>\w+)(:) (?P<feedback>[^,]*)",
        r"(?P<guess>\w+): (?P<feedback>[^,]*)",
        r"(?P<guess>\w+):",
    ],
)
def test_a_column_gives_the_turns_of_each_text(pattern):
    rng, turns = random.Random(0), ["AABB: 1S 2B", "ÉÉAB: 0S 0B", "CDEF: 2B", "FFFF: ", "pass"]
    texts = [", ".join(rng.choices(turns, k=rng.randrange(4))) for _ in range(200)]
    finder = TurnPattern(pattern, 1)
    found = finder.find_column(pa.array(texts), empty_ok=True).to_pylist()
    assert [tuple(tuple(turn.values()) for turn in each) for each in found] == [
        finder.find([text]) for text in texts
    ]
