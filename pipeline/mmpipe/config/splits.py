"""Tell a file's split from the words of its path, as in `data/test-00000.parquet`."""

import re
from collections.abc import Collection, Sequence

#: The value of `input.fields.split` that stands for the split in each file's path.
FROM_PATH = "_path"
#: Every pair of splits is compared, and has an entry in the summary.
MOST_SPLITS = 256

_SPLITS = {
    "train": "train",
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "eval"), "test"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def shared_words(paths: Sequence[str]) -> tuple[str, ...]:
    """Return the split words that all the paths have, and which so tell none of them apart.

    >>> shared_words(["train/test_cases.csv", "val/test_cases.csv"])
    ('test',)
    """
    each = list(map(_words, paths))
    counts = {word: min((words.count(word) for words in each), default=0) for word in _SPLITS}
    return tuple(word for word, count in counts.items() for _ in range(count))


def split_of(path: str, shared: Collection[str] = ()) -> str | None:
    """Return the split that a path names last, apart from the `shared` words.

    >>> [split_of(path) for path in ("games_val2.csv", "eval/TrainSet.csv", "latest.csv")]
    ['validation', 'train', None]
    """
    words = _words(path)
    for word in shared:
        if word in words:
            words.remove(word)
    return _SPLITS[words[-1]] if words else None


def _words(path: str) -> list[str]:
    return [word for word in map(str.lower, _WORD.findall(path)) if word in _SPLITS]
