"""Choose records whose puzzles are distinct, and deal them into splits."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from hashlib import sha256
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from mmpipe.config.sections import DuplicateLevel, VerifyConfig
from mmpipe.engine.batch import Ints
from mmpipe.errors import ConfigError
from mmpipe.generate.records import Dataset, Numbers
from mmpipe.results.solving import keys_at_level

#: The keys seen so far are held in memory, at about 100 bytes each.
MOST_DISTINCT = 10_000_000
#: A request is refused once it is bound to take more tries than this.
_TRIES_FOR_EACH, _SPARE_TRIES = 20, 20_000


def for_splits(dataset: Dataset, names: Iterable[str]) -> Dataset:
    """Return a dataset with a seed and ids of its own, so that several calls can be combined.

    Otherwise one seed would give every kind the same secrets and guesses, and all the same ids.
    """
    config = dataset.config
    settings = [config.seed, dataset.rules.json, config.kind, config.turns, sorted(names)]
    digest = sha256(json.dumps(settings).encode()).hexdigest()
    config = config.model_copy(update={"seed": int(digest[:16], 16)})
    return replace(dataset, config=config, id_prefix=f"{digest[:8]}-")


def deal(dataset: Dataset, sizes: Mapping[str, int], level: DuplicateLevel) -> dict[str, Numbers]:
    """Return the numbers of each split's records, in order. Raises ConfigError if too few differ.

    Puzzles are dealt in the order of their keys, which are hashes. So all splits are equally hard,
    and calls with the same proportions nearly always put a puzzle that they share in one split.
    """
    names = sorted(sizes)
    ends = [0, *accumulate(sizes[name] for name in names)]
    bounds = dict(zip(names, pairwise(ends), strict=True))
    if level == "none":
        return {name: range(*each) for name, each in bounds.items()}
    numbers, keys = _first_distinct(dataset, ends[-1], level)
    numbers = numbers[keys.argsort()]
    return {name: np.sort(numbers[start:stop]) for name, (start, stop) in bounds.items()}


def _first_distinct(
    dataset: Dataset, wanted: int, level: DuplicateLevel
) -> tuple[Ints, NDArray[np.uint64]]:
    """Return the numbers and keys of the first records that differ from all before them."""
    if level == "secret" and wanted > dataset.rules.size:
        raise _too_few(wanted, level, f"the game has only {dataset.rules.size:,} secrets")
    if wanted > MOST_DISTINCT:
        raise ConfigError(f"{wanted:,} is past the limit of {MOST_DISTINCT:,} distinct puzzles")
    first: dict[int, int] = {}  # the first record with each key
    repeated: set[int] = set()
    tries = 0
    while (missing := wanted - len(first)) > 0:
        # Good-Turing: the chance of a new key is the share of tries whose key came only once.
        chance = (len(first) - len(repeated) + 1) / (tries + 1)
        if tries + missing / chance > _TRIES_FOR_EACH * wanted + _SPARE_TRIES:
            about, kind = int(float(f"{len(first) / (1 - chance):.3g}")), dataset.config.kind
            found = f"{len(first):,} were found in {tries:,} tries"
            raise _too_few(wanted, level, f"the game has about {about:,} of kind {kind} ({found})")
        stop = tries + min(max(missing, tries // 4), max(tries, 1024), dataset.batch_size)
        for number, key in enumerate(_keys(dataset, np.arange(tries, stop), level), tries):
            if first.setdefault(key, number) != number:
                repeated.add(key)
        tries = stop
    return np.fromiter(first.values(), np.int64, wanted), np.fromiter(first, np.uint64, wanted)


def _keys(dataset: Dataset, numbers: Ints, level: DuplicateLevel) -> list[int]:
    """Return 64 bits of each record's `puzzle_key`. A collision would only skip a puzzle."""
    games = dataset.games(numbers)
    dataset.corrupt(games, numbers)
    secrets = games.secrets, np.ones(len(numbers), np.bool_)
    config = VerifyConfig(duplicates=level)
    keys = keys_at_level(dataset.rules, games.histories(), *secrets, config)
    return list(keys.digests.view("<u8")[:, 0].tolist())


def _too_few(wanted: int, level: DuplicateLevel, reason: str) -> ConfigError:
    return ConfigError(
        f"cannot make {wanted:,} puzzles that are distinct at the level {level}: {reason}; "
        "ask for fewer, or for a larger game"
    )
