"""A seeded dataset: any of its records as tables, with faults planted in some, and its splits."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import accumulate, pairwise
from typing import NamedTuple, assert_never

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mmpipe.columnar.arrays import lists, strings, structs, to_arrow
from mmpipe.config.input import GenerateConfig
from mmpipe.config.sections import DuplicateLevel, VerifyConfig
from mmpipe.engine.batch import Bytes, Flags, Ints
from mmpipe.engine.feedback import revealed
from mmpipe.engine.random_keys import RandomKeys
from mmpipe.errors import ConfigError
from mmpipe.game.rules import EXACT, MARK_LETTERS, SCORE_FIELDS, Rules
from mmpipe.generate.puzzles import Games, TurnRange, batch_size, generate, make_options, plan_turns
from mmpipe.results.columns import code_column, history_column
from mmpipe.results.solving import keys_at_level

_FAULTS_FOR_EACH_MALFORMED = 50
#: The keys seen so far are held in memory, at about 100 bytes each.
MOST_DISTINCT = 10_000_000
#: A request is refused once it is bound to take more tries than this.
_TRIES_FOR_EACH, _SPARE_TRIES = 20, 20_000

#: Which records of a dataset, counted from 0.
Numbers = range | Ints


class Damage(NamedTuple):
    """The records to be written malformed."""

    no_history: Flags
    long_guess: Flags
    large_score: Flags


@dataclass(frozen=True)
class Dataset:
    """An endless sequence of records. Each depends only on these settings and its number."""

    rules: Rules
    config: GenerateConfig
    options: int = 0  # how many each record has
    id_prefix: str = ""

    def __post_init__(self) -> None:
        if self.options and self.config.kind == "infeasible":
            raise ConfigError("--options: no option is right in an infeasible puzzle")

    @property
    def turns(self) -> TurnRange:
        """The turns of a history. Raises ConfigError if no such puzzles can be made."""
        least, _, most = (self.config.turns or "").partition("-")
        return plan_turns(self.rules, self.config.kind, (int(least), int(most)) if most else None)

    @property
    def batch_size(self) -> int:
        return batch_size(self.rules, self.turns)

    def tables(self, numbers: Numbers) -> Iterator[pa.Table]:
        """Generate these records, in one or more tables of modest size. Raises ConfigError."""
        for at in range(0, len(numbers) or 1, self.batch_size):
            yield self.table(numbers[at : at + self.batch_size])

    def table(self, numbers: Numbers) -> pa.Table:
        """Generate these records all at once. More than `batch_size` take much memory."""
        if isinstance(numbers, range):
            numbers = np.arange(numbers.start, numbers.stop)
        rules, games, count = self.rules, self.games(numbers), len(numbers)
        choices = self._option_columns(games, numbers) if self.options else {}
        ids = to_arrow(numbers + 1).cast(pa.string())
        if self.id_prefix:
            ids = pc.utf8_replace_slice(ids, 0, 0, self.id_prefix)
        columns = {
            "id": ids,
            "history": _history_column(rules, games, self.corrupt(games, numbers)),
            "secret": code_column(games.secrets, rules),
            "rules": pa.repeat(strings([rules.json])[0], count),
        }
        return pa.table(columns | choices)

    def games(self, numbers: Ints) -> Games:
        """Generate the puzzles of at most `batch_size` records, without faults."""
        return generate(self.rules, self.config.kind, self.turns, self._keys(numbers))

    def corrupt(self, games: Games, numbers: Ints) -> Damage:
        """Choose the faulty records. Change a score in most, and say how to malform the others."""
        keys, turns = self._keys(numbers).to("faults"), games.used.sum(axis=1)
        chosen = keys.chance(self.config.faults)
        way = keys.to("way").below(3 * _FAULTS_FOR_EACH_MALFORMED)
        way[turns == 0] = 0  # there is no turn to corrupt
        damage = Damage(*(chosen & (way == each) for each in range(3)))
        games.used[damage.no_history] = False
        if len(rows := np.flatnonzero(chosen & (way >= 3))):
            nth = keys[rows].to("turn").below(turns[rows])
            place = rows, (games.used[rows].cumsum(axis=1) > nth[:, None]).argmax(axis=1)
            games.scores[place] = _wrong_scores(self.rules, games.scores[place], keys[rows])
        return damage

    def _keys(self, numbers: Ints) -> RandomKeys:
        return RandomKeys(np.full(1, self.config.seed, np.uint64)).each(numbers)

    def _option_columns(self, games: Games, numbers: Ints) -> dict[str, pa.Array]:
        rules, keys = self.rules, self._keys(numbers).to("options")
        options, key = make_options(rules, games, keys, self.options)
        codes = code_column(options.reshape(-1, rules.length), rules)
        starts = np.arange(len(numbers) + 1) * self.options
        return {"options": lists(codes, starts), "key": to_arrow(key)}


def _wrong_scores(rules: Rules, scores: Bytes, keys: RandomKeys) -> Bytes:
    """Change one number of each score. It stays in range and, where possible, is not a win."""
    rows, part = np.arange(len(scores)), keys.to("part").below(rules.score_width)
    highest = np.full(len(scores), rules.length)
    match rules.feedback:
        case "positional":
            others_exact = (scores == EXACT).sum(axis=1) - (scores[rows, part] == EXACT)
            highest[:] = EXACT - (others_exact == rules.length - 1)
        case "exact":
            highest[:] = max(rules.length - 1, 1)
        case "pegs":
            most_exact = rules.length - np.maximum(scores[:, 1], 1).astype(np.int64)
            part[most_exact == 0] = 1
            highest = np.where(part == 0, most_exact, highest - scores[:, 0])
        case "common":
            pass  # no count of common symbols is a win
        case _:
            assert_never(rules.feedback)
    scores[rows, part] = (scores[rows, part] + 1 + keys.to("value").below(highest)) % (highest + 1)
    return scores


def _history_column(rules: Rules, games: Games, damage: Damage) -> pa.Array:
    """Return the histories, with only the fields that the game has, and some of them malformed."""
    histories = games.histories()
    first_turns = histories.starts[:-1]
    long_guess, large_score = first_turns[damage.long_guess], first_turns[damage.large_score]
    if not revealed(rules).marks:
        histories.scores[large_score, 0] = rules.length + 1
    turns = history_column(rules, histories).values
    turn = {name: turns.field(name) for name in ("guess", *SCORE_FIELDS[rules.feedback])}
    turn["guess"] = _lengthen(turn["guess"], long_guess, rules.separator + rules.alphabet[0])
    if revealed(rules).marks:
        turn["marks"] = _lengthen(turn["marks"], large_score, MARK_LETTERS[EXACT])
    return lists(structs(turn), histories.starts, ~damage.no_history)


def _lengthen(texts: pa.Array, places: Ints, ending: str) -> pa.Array:
    """Append `ending` to the texts at these places."""
    if not len(places):
        return texts
    chosen = np.zeros(len(texts), np.bool_)
    chosen[places] = True
    longer = pc.binary_join_element_wise(texts.take(to_arrow(places)), *strings([ending, ""]))
    return pc.replace_with_mask(texts, to_arrow(chosen), longer)


# Distinct puzzles, and splits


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
        keys = _puzzle_keys(dataset, np.arange(tries, stop), level)
        for number, key in enumerate(keys, tries):
            if first.setdefault(key, number) != number:
                repeated.add(key)
        tries = stop
    return np.fromiter(first.values(), np.int64, wanted), np.fromiter(first, np.uint64, wanted)


def _puzzle_keys(dataset: Dataset, numbers: Ints, level: DuplicateLevel) -> list[int]:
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
