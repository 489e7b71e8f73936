"""Write JSON again without losing a repeated key, which may be a repeated guess or a conflict."""

import json
from typing import Any

from mmpipe.parsing.json_text import Repeats


class _AllPairs(Repeats):
    def items(self) -> Any:  # what the JSON encoder writes
        return self.pairs


def keeping_pairs(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return an object that `dump_json` writes with all these members."""
    if len(plain := dict(pairs)) == len(pairs):
        return plain
    repeats = _AllPairs(plain)
    repeats.pairs = pairs
    return repeats


DECODER = json.JSONDecoder(object_pairs_hook=keeping_pairs)
