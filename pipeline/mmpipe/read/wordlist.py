"""Load a run's rules, and the word lists that `rules.codes` and `rules.guesses` name."""

import io
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import regex

from mmpipe.config.input import InputConfig
from mmpipe.config.run import Config, VerifySpec
from mmpipe.errors import ConfigError, RunError
from mmpipe.game.codes import PAD_ZEROS_ADVICE, read_code
from mmpipe.game.rulebook import Codes, RulesSpec, record_rules, with_words
from mmpipe.game.rules import Code, Rules
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.json_text import dump_json, load_cell
from mmpipe.parsing.phrases import agreeing
from mmpipe.parsing.settings import checked, load_yaml
from mmpipe.parsing.text import decode_text
from mmpipe.parsing.values import absent, listing, shown

_LISTS = ("codes", "guesses")
_STRAYS_SHOWN = 5
_HEADING = re.compile(r"(word|code|answer|guess|secret|solution|target|term|vocab)(e?s)?", re.I)
_COMMENT = re.compile(r"#|//")
_SEPARATORS = re.compile(r"[\s,;|]+")
#: What may cling to a word: punctuation, and characters that cannot be seen.
_MARKS = regex.compile(r"^[\p{P}\p{S}]+|[\p{P}\p{S}]+$|\p{Cf}")
_FOR_A_TABLE = "for a table, write {path: ..., column: ...}"
_CLOCK_TICK = 0.01  # seconds; two writes within one can leave a file the same time stamp


class WordList(NamedTuple):
    codes: frozenset[Code]
    left_out: tuple[str, ...]  # a phrase for each kind of entry that is no code


def load_spec(config: Config) -> VerifySpec:
    """Return the config's `VerifySpec`, with its word lists read. Raises ConfigError."""
    return config.spec(None if config.rules is None else load_rules(config.rules))


def written_rules(text: str) -> Any:
    """Decode rules given as YAML or JSON text. A preset's name is returned unchanged."""
    return load_yaml(text, "rules") if ":" in text or "{" in text else text


def load_rules(written: RulesSpec | str | Mapping[str, Any], folder: Path = Path()) -> Rules:
    """Resolve rules, or raise ConfigError. A word list's relative path starts at `folder`.

    Every step is cached, as `mmpipe.verify` comes here for each puzzle. A word list is read again
    only when its file has changed. The result's `warnings` say what was left out of it.
    """
    if isinstance(written, dict) and written.keys().isdisjoint(_LISTS):
        with suppress(Invalid):
            return record_rules(written, None)
    spec = _from_text(written) if isinstance(written, str) else checked(RulesSpec, written, "rules")
    try:
        rules = record_rules(spec.model_dump(exclude={*_LISTS, "word_list"}), None)
        lists = [_word_list(key, getattr(spec, key), rules, folder) for key in _LISTS]
        rules = _with_lists(rules, *lists)
        spec.check_word_list(rules)
    except Invalid as fault:
        raise ConfigError(fault.message) from None
    except ValueError as error:
        raise ConfigError(f"rules: {error}") from None
    return rules


@lru_cache(maxsize=64)
def _from_text(text: str) -> RulesSpec:
    return checked(RulesSpec, written_rules(text), "rules")


@lru_cache(maxsize=64)
def _with_lists(rules: Rules, codes: WordList | None, guesses: WordList | None) -> Rules:
    if codes:
        rules = with_words(rules, b"".join(sorted(codes.codes)))
    if guesses:
        allowed = guesses.codes.union(codes.codes if codes else ())
        rules = replace(rules, guesses=b"".join(sorted(allowed)))
    lists = [(key, each) for key, each in zip(_LISTS, (codes, guesses), strict=True) if each]
    warnings = tuple(f"rules.{key}: {phrase}" for key, each in lists for phrase in each.left_out)
    return replace(rules, warnings=warnings)


def _word_list(key: str, given: Codes | None, rules: Rules, folder: Path) -> WordList | None:
    """Read the list that one key of the rules gives or names. Raises ConfigError."""
    if given is None:
        return None
    name = "the list"
    try:
        if isinstance(given, tuple):
            return _inline_list(dump_json(given), rules)
        name, column = (given, None) if isinstance(given, str) else (given.path, given.column)
        name = str(path := folder / Path(name).expanduser())
        stat = path.stat()
        version = (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        return _file_list(path, column, rules, version)
    except OSError as error:
        cause = f"cannot read {name}: {error.strerror}"
    except UnicodeDecodeError as error:
        cause = f"{name} is not UTF-8 at byte {error.start + 1}; save it as UTF-8"
    except RunError as error:
        is_encoding = isinstance(error.__context__, UnicodeError)  # input.encoding cannot help
        cause = f"{name} is not UTF-8; save it as UTF-8" if is_encoding else f"{name}: {error}"
    except ValueError as error:
        cause = f"{name} {error}"
    raise ConfigError(f"rules.{key}: {cause}")


@lru_cache(maxsize=8)
def _inline_list(entries_json: str, rules: Rules) -> WordList:
    return _from_entries(load_cell(entries_json), rules, "the list")


@lru_cache(maxsize=8)
def _file_list(path: Path, column: str | None, rules: Rules, _version: object) -> WordList:
    if time.time() - path.stat().st_ctime < _CLOCK_TICK:
        time.sleep(_CLOCK_TICK)  # so that any write after our read makes a new version
    if column is not None:
        return _from_entries(_column_entries(path, column), rules, str(path))
    text = decode_text(path.read_bytes())
    if text.lstrip().startswith(("[", "{")):
        try:
            document = load_cell(text)
        except ValueError:  # each line may be a code in brackets
            pass
        else:
            return _from_entries(_json_entries(document, rules), rules, str(path))
    lines = [
        line for each in io.StringIO(text, newline=None) if (line := _uncommented(each, rules))
    ]
    heading = lines.pop(0) if lines and _is_heading(lines[0], rules) else None
    entries = (entry for line in lines for entry in _line_entries(line, rules))
    return _from_entries(entries, rules, str(path), heading)


def _json_entries(document: Any, rules: Rules) -> Iterable[object]:
    """Return a list's items, an object's keys, or those of the one list within an object."""
    if not isinstance(document, dict):
        return list(document)
    nested = [name for name, value in document.items() if isinstance(value, list | dict)]
    words = [name for name in nested if _code(name, rules) and not _HEADING.fullmatch(name)]
    if not nested or len(words) > len(nested) / 2:
        return document
    if len(nested) > 1:
        raise RunError(f"it holds several lists, {listing(nested)}; keep only that of the secrets")
    return _json_entries(document[nested[0]], rules)


def _uncommented(line: str, rules: Rules) -> str:
    """Return a line less its comment. `#` may be a symbol of the game."""
    if not (starts := [match.start() for match in _COMMENT.finditer(line)]):
        return line.strip()
    ends = (at for at in [*starts, len(line)] if _code(line[:at], rules))
    return line[: next(ends, starts[0])].strip()


def _is_heading(line: str, rules: Rules) -> bool:
    """Whether a list's first line names it, though "words" may be a code of the game."""
    pieces = _SEPARATORS.split(line.strip("\"',;:"))
    codes = [piece for piece in pieces if _code(piece, rules) and not _HEADING.fullmatch(piece)]
    return not codes and any(map(_HEADING.fullmatch, pieces))


def _line_entries(line: str, rules: Rules) -> list[str]:
    """Return a line's codes, or else the line. Raises RunError for a code among other text."""
    pieces = list(filter(None, _SEPARATORS.split(line)))
    if len(pieces) == 1 or _code(line, rules):
        return [line]
    codes = [piece for piece in pieces if _code(piece, rules)]
    if codes and len(codes) < len(pieces):
        cause = f"the line {shown(line)} has a code among other text"
        raise RunError(f"{cause}; put # before a comment, or {_FOR_A_TABLE}")
    return codes or [line]


def _column_entries(path: Path, column: str) -> Iterator[object]:
    """Yield one column of a table, in any format that an input may have."""
    # Imported here, as Arrow is slow to load and `mmpipe score` does without it.
    import numpy as np

    from mmpipe.read.batch import OBJECT_ROWS, Refused
    from mmpipe.read.files import detect_format, read_batches
    from mmpipe.read.projection import Projection

    settings = {"fields": {"history": dump_json(column)}, "turn_rows": False}
    projection = Projection(VerifySpec(input=checked(InputConfig, settings)))
    with path.open("rb") as file:
        file_format = detect_format(file, path.name, projection.input)
        for batch in read_batches(file, file_format, projection, None, OBJECT_ROWS):
            for row, record in zip(batch.rows, batch.load(np.arange(len(batch))), strict=True):
                record = record.fault if isinstance(record, Refused) else record
                if not isinstance(record, dict):
                    raise RunError(f"row {row} cannot be read: {record}")
                if row == 1 and column not in record:
                    raise RunError(f"no column {shown(column)}; it has {listing(record)}")
                yield record.get(column)


def _code(entry: object, rules: Rules) -> Code | None:
    with suppress(ValueError):
        return read_code(entry, rules)
    return None


def _from_entries(
    entries: Iterable[object], rules: Rules, name: str, heading: str | None = None
) -> WordList:
    """Return the entries that are codes, and say what else there was. Raises ValueError."""
    words, strays = set(), []
    for entry in entries:
        if code := _code(entry, rules):
            words.add(code)
        elif isinstance(entry, str) and _code(_MARKS.sub("", entry), rules):
            raise ValueError(f"has the entry {shown(entry)}, a code with a stray mark; mend it")
        elif not absent(entry) and entry != "":
            strays.append(entry)
    if not words:
        why = f": {_why(strays[0], rules)}" if strays else ""
        raise ValueError(f"has no code of the game{why}")
    left_out = [f"the heading {shown(heading)}"] if heading else []
    if strays:
        count = agreeing(len(strays), "entry that is no code", "entries that are no code")
        more = ", ..." if len(strays) > _STRAYS_SHOWN else ""
        left_out.append(f"{count} of the game: {listing(strays[:_STRAYS_SHOWN])}{more}")
    return WordList(frozenset(words), tuple(f"{name}: left out {each}" for each in left_out))


def _why(stray: object, rules: Rules) -> str:
    """Say why an entry is no code."""
    cause = ""
    try:
        read_code(stray, rules)
    except ValueError as error:
        cause = f"{shown(stray)} {error}".removesuffix(PAD_ZEROS_ADVICE)
    is_row = isinstance(stray, dict) or any(mark in str(stray) for mark in ",;\t")
    return f"{cause}; {_FOR_A_TABLE}" if is_row else cause
