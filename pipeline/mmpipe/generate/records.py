"""Generate any slice of a seeded dataset as tables of records, with faults planted in some."""

from collections.abc import Iterator
from typing import NamedTuple, assert_never

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import lists, strings, structs, to_arrow
from mmpipe.config.input import GenerateConfig
from mmpipe.engine.batch import Bytes, Flags, Ints
from mmpipe.engine.feedback import revealed
from mmpipe.engine.random_keys import RandomKeys
from mmpipe.game.rules import EXACT, MARK_LETTERS, SCORE_FIELDS, Rules
from mmpipe.generate.puzzles import Games, batch_size, generate, plan_turns
from mmpipe.results.columns import code_column, history_column

_FAULTS_FOR_EACH_MALFORMED = 50


class Damage(NamedTuple):
    """The records to be written malformed."""

    no_history: Flags
    long_guess: Flags
    large_score: Flags


def generate_tables(
    rules: Rules, config: GenerateConfig, start: int = 0, stop: int | None = None
) -> Iterator[pa.Table]:
    """Generate records `start:stop`, in one or more tables of modest size. Raises ConfigError."""
    least, _, most = (config.turns or "").partition("-")
    turns = plan_turns(rules, config.kind, (int(least), int(most)) if most else None)
    stop = config.count if stop is None else stop
    step = batch_size(rules, turns)
    for first in range(start, stop, step) or [stop]:
        keys = RandomKeys.seeded(config.seed, first, min(first + step, stop))
        games = generate(rules, config.kind, turns, keys)
        damage = _corrupt(rules, games, keys.to("faults"), config.faults)
        yield _as_table(rules, games, damage, first)


def generate_table(rules: Rules, config: GenerateConfig, start: int, stop: int) -> pa.Table:
    """Generate records `start:stop` as one table. A record is the same in every slice."""
    return pa.concat_tables(generate_tables(rules, config, start, stop))


def _corrupt(rules: Rules, games: Games, keys: RandomKeys, share: float) -> Damage:
    """Change one score in most of the chosen games, and say how to malform the others."""
    chosen, turns = keys.chance(share), games.used.sum(axis=1)
    way = keys.to("way").below(3 * _FAULTS_FOR_EACH_MALFORMED)
    way[turns == 0] = 0  # there is no turn to corrupt
    damage = Damage(*(chosen & (way == each) for each in range(3)))
    games.used[damage.no_history] = False
    if len(misscored := np.flatnonzero(chosen & (way >= 3))):
        nth = keys[misscored].to("turn").below(turns[misscored])
        place = misscored, (games.used[misscored].cumsum(axis=1) > nth[:, None]).argmax(axis=1)
        games.scores[place] = _wrong_scores(rules, games.scores[place], keys[misscored])
    return damage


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


def _as_table(rules: Rules, games: Games, damage: Damage, first: int) -> pa.Table:
    """Write games as a table of records, whose ids count up from `first + 1`."""
    histories, count = games.histories(), len(games.secrets)
    first_turns = histories.starts[:-1]
    long_guess, large_score = first_turns[damage.long_guess], first_turns[damage.large_score]
    if not revealed(rules).marks:
        histories.scores[large_score, 0] = rules.length + 1
    turns = history_column(rules, histories).values
    turn = {name: turns.field(name) for name in ("guess", *SCORE_FIELDS[rules.feedback])}
    turn["guess"] = _lengthen(turn["guess"], long_guess, rules.separator + rules.alphabet[0])
    if revealed(rules).marks:
        turn["marks"] = _lengthen(turn["marks"], large_score, MARK_LETTERS[EXACT])
    return pa.table(
        {
            "id": to_arrow(np.arange(first + 1, first + count + 1)).cast(pa.string()),
            "history": lists(structs(turn), histories.starts, ~damage.no_history),
            "secret": code_column(games.secrets, rules),
            "rules": pa.repeat(strings([rules.json])[0], count),
        }
    )


def _lengthen(texts: pa.Array, places: Ints, ending: str) -> pa.Array:
    """Append `ending` to the texts at these places."""
    if not len(places):
        return texts
    chosen = np.zeros(len(texts), np.bool_)
    chosen[places] = True
    longer = pc.binary_join_element_wise(texts.take(to_arrow(places)), *strings([ending, ""]))
    return pc.replace_with_mask(texts, to_arrow(chosen), longer)
