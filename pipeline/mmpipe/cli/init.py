"""`mmpipe init`, and the draft that `mmpipe verify` makes of files that it cannot read."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmpipe.cli.exits import Exit, complain
from mmpipe.config.credentials import redact, redacted_errors
from mmpipe.config.run import Config, config_from
from mmpipe.draft.sample import Refusal
from mmpipe.draft.search import draft_config, reads_as_it_is
from mmpipe.draft.writing import Draft
from mmpipe.errors import ConfigError, RunError
from mmpipe.parsing.values import printable
from mmpipe.read.wordlist import load_spec, written_rules
from mmpipe.storage.inputs import InputFile, find_input


def write_draft(
    paths: Sequence[str], rules: str | None, sets: Sequence[str], file: Path | None
) -> Exit:
    """Print a config for these files, or write it to a new file."""
    if file is not None and (file.exists() or file.is_symlink()):
        raise ConfigError(f"{file} exists already; remove it, or name another file")
    folder = Path() if file is None else file.parent
    name = "".join(filter(str.isprintable, Path(paths[0].partition("?")[0]).name.partition(".")[0]))
    settings: dict[str, Any] = {
        "input": {"path": list(paths)},
        "rules": rules and written_rules(rules),
        "output": {"path": str(folder / "out" / (name if name.isidentifier() else "results"))},
    }
    config = config_from(settings, Path(), sets)
    check_rules(config)
    with redacted_errors(config):
        try:
            text = draft_config(config, find_input(config).files).text(folder)
        except Refusal as refusal:
            _explain(refusal, config)
            return Exit.WRONG_CALL
    if file is None:
        print(text, end="")
        return Exit.FINISHED
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as sink:
            sink.write(text)
    except OSError as error:
        raise ConfigError(f"cannot write {file}: {error.strerror}") from None
    print(printable(f"Wrote {file}. Read it, and then: mmpipe run {file}"), file=sys.stderr)
    return Exit.FINISHED


def check_rules(config: Config) -> None:
    """Raise ConfigError for wrong rules. Those that a draft may complete are checked later."""
    if _has_whole_rules(config):
        load_spec(config)


def _has_whole_rules(config: Config) -> bool:
    rules = config.rules
    return bool(rules and (rules.preset or (rules.length and rules.alphabet)))


def draft_if_needed(config: Config, files: Sequence[InputFile]) -> Draft | Exit | None:
    """Print and return a draft, unless the files can be read as they are.

    If there is none, a run says what is wrong with each record. With no rules it could say
    nothing else, so an exit code is returned.
    """
    try:
        if reads_as_it_is(config, files):
            return None
        draft = draft_config(config, files)
    except Refusal as refusal:
        _explain(refusal, config)
        return None if _has_whole_rules(config) else Exit.WRONG_CALL
    except (RunError, OSError):  # the run reports a file that cannot be read
        return None
    print(draft.text(), file=sys.stderr)
    return draft


def _explain(refusal: Refusal, config: Config) -> None:
    first, *rest = (redact(line, config) for line in refusal.lines)
    complain(first)
    for line in rest:
        print(f"  {printable(line)}", file=sys.stderr)
