"""Load what a config names for verifying records."""

from mmpipe.config.run import Config
from mmpipe.config.spec import VerifySpec
from mmpipe.read.wordlist import load_rules


def load_spec(config: Config) -> VerifySpec:
    """Return the config's `VerifySpec`, with its word list read. Raises ConfigError."""
    return config.spec(None if config.rules is None else load_rules(config.rules))
