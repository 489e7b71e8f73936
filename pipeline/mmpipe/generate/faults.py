"""Generated puzzles as records, a share of them spoilt as real datasets are."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import lists, strings, structs, to_arrow
from mmpipe.engine.batch import Bytes, Flags, Ints
from mmpipe.engine.generator.kinds import Games
from mmpipe.engine.generator.random_keys import RandomKeys
from mmpipe.game.rules import EXACT, MARK_LETTERS, SCORE_FIELDS, Rules
from mmpipe.results.to_arrow import code_column, history_column

_FAULTS_FOR_EACH_MALFORMED = 50


class Damage(NamedTuple):
    """The records to be written malformed."""

    no_history: Flags
    long_guess: Flags
    large_score: Flags


def corrupt(rules: Rules, games: Games, dice: RandomKeys, share: float) -> Damage:
    """Change one score in most of the chosen games, and say how to malform the others."""
    chosen, turns = dice.chance(share), games.used.sum(axis=1)
    way = dice.to("way").below(3 * _FAULTS_FOR_EACH_MALFORMED)
    way[turns == 0] = 0  # there is no turn to spoil
    damage = Damage(*(chosen & (way == each) for each in range(3)))
    games.used[damage.no_history] = False
    if len(slipped := np.flatnonzero(chosen & (way >= 3))):
        nth = dice[slipped].to("turn").below(turns[slipped])
        place = slipped, (games.used[slipped].cumsum(axis=1) > nth[:, None]).argmax(axis=1)
        games.scores[place] = _changed(rules, games.scores[place], dice[slipped])
    return damage


def _changed(rules: Rules, scores: Bytes, dice: RandomKeys) -> Bytes:
    """Each score with one number changed. It stays in range, and is no win if that can be."""
    rows, part = np.arange(len(scores)), dice.to("part").below(rules.score_width)
    highest = np.full(len(scores), rules.length)
    if rules.feedback == "positional":
        others_exact = (scores == EXACT).sum(axis=1) - (scores[rows, part] == EXACT)
        highest[:] = EXACT - (others_exact == rules.length - 1)
    elif rules.feedback == "exact":
        highest[:] = max(rules.length - 1, 1)
    elif rules.feedback == "pegs":
        most_exact = rules.length - np.maximum(scores[:, 1], 1).astype(np.int64)
        part[most_exact == 0] = 1
        highest = np.where(part == 0, most_exact, highest - scores[:, 0])
    scores[rows, part] = (scores[rows, part] + 1 + dice.to("value").below(highest)) % (highest + 1)
    return scores


def as_table(rules: Rules, games: Games, damage: Damage, first: int) -> pa.Table:
    """The records from number `first`. A record's id is its number, from 1."""
    histories, count = games.histories(), len(games.secrets)
    first_turns = histories.starts[:-1]
    long_guess, large_score = first_turns[damage.long_guess], first_turns[damage.large_score]
    if rules.feedback != "positional":
        histories.scores[large_score, 0] = rules.length + 1
    turns = history_column(rules, histories).values
    turn = {name: turns.field(name) for name in ("guess", *SCORE_FIELDS[rules.feedback])}
    turn["guess"] = _lengthen(turn["guess"], long_guess, rules.separator + rules.alphabet[0])
    if rules.feedback == "positional":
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
    if not len(places):
        return texts
    chosen = np.zeros(len(texts), np.bool_)
    chosen[places] = True
    longer = pc.binary_join_element_wise(texts.take(to_arrow(places)), *strings([ending, ""]))
    return pc.replace_with_mask(texts, to_arrow(chosen), longer)
