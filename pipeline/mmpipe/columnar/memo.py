"""Remember what a function gave for each text, from one batch to the next."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

_MOST_BYTES = 4 << 20


class Memo:
    """Wraps a function from an array of strings to an array of results, one for each.

    The function sees only the distinct strings that it has not seen lately.
    """

    def __init__(self, compute: Callable[[pa.Array], pa.Array]) -> None:
        self._compute = compute
        self._known: tuple[pa.Array, pa.Array] | None = None  # replaced whole, so threads may share

    def __call__(self, column: pa.Array) -> pa.Array:
        encoded = pc.dictionary_encode(column, null_encoding="encode")
        texts, results = self._known or (column[:0], self._compute(column[:0]))
        places = pc.index_in(encoded.dictionary, texts)
        if places.null_count:
            new = encoded.dictionary.filter(places.is_null())
            texts = pa.concat_arrays([texts, new])
            results = pa.concat_arrays([results, self._compute(new)])
            places = pc.index_in(encoded.dictionary, texts)
            self._known = (texts, results) if texts.nbytes + results.nbytes < _MOST_BYTES else None
        return results.take(places.take(encoded.indices))
