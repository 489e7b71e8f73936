"""Load a run's rules, and the word list that `rules.codes` names."""

import io
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmpipe.errors import ConfigError
from mmpipe.game.codes import read_code
from mmpipe.game.faults import Invalid
from mmpipe.game.rulebook import RulesSpec, record_rules, with_words
from mmpipe.game.rules import Rules
from mmpipe.parsing.sections import checked
from mmpipe.parsing.text import decode_text
from mmpipe.parsing.values import shown
from mmpipe.parsing.yaml_text import load_yaml


def written_rules(text: str) -> Any:
    """Decode rules given as YAML or JSON text. A preset's name is returned unchanged."""
    return load_yaml(text, "rules") if ":" in text or "{" in text else text


def load_rules(written: RulesSpec | str | Mapping[str, Any], folder: Path = Path()) -> Rules:
    """Resolve rules, or raise ConfigError. A relative `codes` path starts at `folder`."""
    if isinstance(written, str):
        written = written_rules(written)
    if isinstance(written, str | dict):
        with suppress(Invalid):  # cached; but it reads no word list
            return record_rules(written, None)
    spec = checked(RulesSpec, written, "rules")
    try:
        rules = spec.resolve()
        if spec.codes is None:
            return rules
        return with_words(rules, _read_words(folder / Path(spec.codes).expanduser(), rules))
    except ValueError as error:
        raise ConfigError(f"rules: {error}") from None


def _read_words(path: Path, rules: Rules) -> bytes:
    try:
        text = decode_text(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"rules.codes: cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"rules.codes: {path} is not UTF-8 at byte {error.start + 1}") from None
    words = set()
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if word := line.strip():
            try:
                words.add(read_code(word, rules))
            except ValueError as error:
                cause = f"{path}, line {number}: {shown(word)} {error}"
                raise ConfigError(f"rules.codes: {cause}") from None
    return b"".join(sorted(words))
