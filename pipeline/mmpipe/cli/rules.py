"""The option `--rules`. This is apart so that `mmpipe score` starts without the engine."""

from mmpipe.cli.exits import complain
from mmpipe.game.rules import Rules
from mmpipe.read.wordlist import load_rules


def rules_from_option(written: str) -> Rules:
    """Load the rules, and warn of what their word list left out. Raises ConfigError."""
    rules = load_rules(written)
    for warning in rules.warnings:
        complain(f"warning: {warning}")
    return rules
