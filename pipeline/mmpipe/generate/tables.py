"""Generating any slice of a seeded dataset, as tables of records."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mmpipe.config.generate import GenerateConfig
from mmpipe.errors import ConfigError
from mmpipe.game.rules import Rules

if TYPE_CHECKING:
    import pyarrow as pa


def generate_tables(
    rules: Rules, generate_config: GenerateConfig, start: int = 0, stop: int | None = None
) -> Iterator["pa.Table"]:
    """Generate records `start:stop`, in one or more tables of modest size. Raises ConfigError."""
    # Imported here, so that a process which only plans the work loads neither numba nor Arrow.
    from mmpipe.engine.generator.random_keys import RandomKeys
    from mmpipe.engine.generator.tries import batch_size, generate, plan_turns
    from mmpipe.generate.faults import as_table, corrupt

    if rules.hard_mode:
        raise ConfigError("generated guesses do not keep to rules.hard_mode; set it to false")
    least, _, most = (generate_config.turns or "").partition("-")
    turns = plan_turns(rules, generate_config.kind, (int(least), int(most)) if most else None)
    stop = generate_config.count if stop is None else stop
    step = batch_size(rules, turns)
    for first in range(start, stop, step) or [stop]:
        keys = RandomKeys.seeded(generate_config.seed, first, min(first + step, stop))
        games = generate(rules, generate_config.kind, turns, keys)
        damage = corrupt(rules, games, keys.to("faults"), generate_config.faults)
        yield as_table(rules, games, damage, first)


def generate_table(
    rules: Rules, generate_config: GenerateConfig, start: int, stop: int
) -> "pa.Table":
    """Generate records `start:stop` as one table. A record is the same in every slice."""
    import pyarrow as pa

    return pa.concat_tables(generate_tables(rules, generate_config, start, stop))
