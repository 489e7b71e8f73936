"""The settings that decide a run's results: loading them, and hashing them for checkpoints."""

from dataclasses import replace

from mmpipe.config.run import Config
from mmpipe.config.spec import VerifySpec
from mmpipe.read.wordlist import load_rules
from mmpipe.storage.digests import fingerprint, rules_fingerprint


def load_spec(config: Config) -> VerifySpec:
    """Return the config's `VerifySpec`, with its word list read. Raises ConfigError."""
    return config.spec(None if config.rules is None else load_rules(config.rules))


def spec_fingerprint(spec: VerifySpec) -> str:
    """Hash the settings, less the budget, which matters only to a shard that ran out of it."""
    verify = spec.verify.model_copy(update={"budget_seconds": None})
    return fingerprint(rules_fingerprint(spec.rules), replace(spec, rules=None, verify=verify))
