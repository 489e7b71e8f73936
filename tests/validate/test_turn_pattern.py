"""Turns in a column of texts are those that the model finds, and no missed turn slips by."""

import random

import pytest

from tests.read.helpers import lines
from tests.validate.test_shapes import verified

TURNS = ["AABB: 1S 2B", "CDEF: 0S 0B", "FFFF: 2B", "2. ABCD: 4S 0B"]
PROSE = ["Good luck!", "", "Each peg counts."]
ODD = ["Try ABCD, say", "AABB; 1S 2B", "AAB: 1S", "AABBB: 1S 1B", "AABB: 1S 2b", "CAFE", "CAFE: "]
ODD += ["CAFE: You win", "ÉÉAB: 0S 0B", "ABCD is an example", "CCCC: 1S 1B1", "AAAA: 1S\0"]


@pytest.mark.parametrize("as_messages", [False, True])
@pytest.mark.parametrize(
    ("pattern", "settings"),
    [
        (r"(?P<guess>[A-F]{4}): (?:(?P<exact>\d)S)? ?(?:(?P<misplaced>\d)B)?", {}),
        (r"(?P<guess>\w+)(:) (?P<feedback>(\d[SB] ?)+)", {"ignore": "example|^2"}),
        (r"(?P<guess>\w+): (?P<feedback>[^,\n]*)", {"empty_ok": True, "bad_turns": "skip"}),
        (r"(?P<guess>[A-F]{4}):.*", {"score_from_secret": True}),
    ],
)
def test_the_fast_path_equals_the_model(pattern, settings, as_messages):
    rng = random.Random(pattern)

    def record():
        said = rng.choices(TURNS * 6 + PROSE * 3 + ODD, k=rng.randrange(5))
        history = said if as_messages else rng.choice(["\n", "\n", ", "]).join(said)
        return {"history": history, "secret": rng.choice([None, "CAFE"])}

    data = lines(record() for _ in range(300)).encode()
    rules = "{preset: mastermind, notation: {exact: S, misplaced: B}}"
    settings = settings | {"pattern": pattern, "rules": rules}
    by_model, _ = verified("a.jsonl", data, verify={"validation": "every-row"}, **settings)
    rows, slow = verified("a.jsonl", data, **settings)
    assert rows == by_model
    assert 0 < slow < len(rows) - 30
