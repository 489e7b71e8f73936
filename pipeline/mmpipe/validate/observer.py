"""Collect the `Observations` of a validated batch."""

import re
from collections.abc import Sequence
from itertools import islice
from string import ascii_lowercase

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import is_valid, to_arrow, to_numpy
from mmpipe.config.spec import VerifySpec
from mmpipe.game.faults import Invalid
from mmpipe.parsing.json_text import encodable
from mmpipe.parsing.phrases import clipped
from mmpipe.parsing.values import shown
from mmpipe.read.batch import Batch
from mmpipe.validate.mapping import Mapper
from mmpipe.validate.observations import Observations
from mmpipe.validate.puzzles import Puzzles

_MOST_FIELDS, _MOST_REREAD = 100, 20


def observe(
    batch: Batch, mapper: Mapper, games: Sequence[Puzzles], ids: pa.Array, slow: dict[str, int]
) -> Observations:
    """Return a batch's observations. `slow` counts the records that the model read, by reason."""
    rules = {f"input.fields.rules ({shown(key)})": has for key, has in mapper.found_rules.items()}
    seen = Observations(slow_path=sum(slow.values()), slow_reasons=slow, found=mapper.found | rules)
    if not all(seen.found.values()):
        seen.fields = [encodable(clipped(n)) for n in islice(batch.field_names, _MOST_FIELDS)]
    for puzzles in games:
        _observe_puzzles(seen, puzzles, batch, ids)
    if games and not seen.turns:
        seen.lost_turns = _lost_turns(batch, mapper, games[0])
    return seen


def _observe_puzzles(seen: Observations, puzzles: Puzzles, batch: Batch, ids: pa.Array) -> None:
    rules, guesses = puzzles.rules, puzzles.histories.guesses
    lengths = np.diff(puzzles.histories.starts)
    turns = np.maximum(lengths, puzzles.won)  # a game that is won at once may keep no turn
    seen.puzzles += len(puzzles)
    seen.turns += int(turns.sum())
    seen.larger_counts += int(np.count_nonzero(puzzles.expected_counts > 1))
    is_of_letters = "".join(sorted(rules.alphabet)).lower() == ascii_lowercase
    if is_of_letters and rules.feedback == "positional" and rules.words is None:
        seen.unlisted += len(puzzles)
    if _are_padded(puzzles, batch):
        seen.padded_turns += int(turns.sum())
        seen.padded_guesses += len(np.unique(guesses, axis=0))
    if not batch.turn_rows and ids.null_count < len(ids):
        seen.continued_id = seen.continued_id or _continued_id(puzzles, ids)


def _continued_id(puzzles: Puzzles, ids: pa.Array) -> str | None:
    """Return an id that two neighbours share, unless they are plainly copies or separate games."""
    own = ids if len(ids) == len(puzzles) else ids.take(to_arrow(puzzles.positions))
    same = pc.equal(own[1:], own[:-1])
    for at in np.flatnonzero(is_valid(same) & to_numpy(same) & ~puzzles.won[:-1]).tolist():
        first, second = puzzles.histories.history(at), puzzles.histories.history(at + 1)
        secrets = {puzzles.secrets[n].tobytes() for n in (at, at + 1) if puzzles.has_secret[n]}
        if first and second[: len(first)] != first and len(secrets) < 2:
            return clipped(own[at].as_py())
    return None


def _are_padded(puzzles: Puzzles, batch: Batch) -> bool:
    """Whether every guess begins with 0, though the first was written without it."""
    rules, histories = puzzles.rules, puzzles.histories
    if not len(histories.guesses) or rules.length == 1 or "0" not in rules.alphabet:
        return False
    if (histories.guesses[:, 0] != rules.alphabet.index("0")).any():
        return False
    first = puzzles.positions[np.flatnonzero(np.diff(histories.starts))[:1]]
    written = batch.text(int(first[0]), batch.load(first)[0])
    rest = [re.escape(rules.alphabet[symbol]) for symbol in histories.guesses[0, 1:]]
    return not re.search(r"0(\W{0,8})" + r"(?:\1)".join(rest), written)


def _lost_turns(batch: Batch, mapper: Mapper, puzzles: Puzzles) -> str | None:
    """Say why these puzzles have no turn, unless their histories were written empty."""
    settings = mapper.input
    lenient = "input.empty_ok" if settings.bad_turns == "invalid" else "input.bad_turns: skip"
    strict = settings.model_copy(update={"bad_turns": "invalid", "empty_ok": False})
    if settings.pattern or settings.bad_turns == "skip":
        reader = Mapper(VerifySpec(mapper.context.rules, strict), mapper.source)
        for at in puzzles.positions[:_MOST_REREAD].tolist():
            if isinstance(fault := reader.understand(batch.part(at, at + 1))[0], Invalid):
                cause = clipped(fault.message.partition("; if that is right")[0], 500)
                return f"{lenient} passed over all of it. In row {batch.rows[at]}, {cause}"
    if "[" in (settings.fields.history or ""):
        return f"input.fields.history ({shown(settings.fields.history)}) selects none"
    return None
