"""Grade each puzzle's answer, and check its multiple-choice options against their key."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import get_args

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import chosen, lists, strings, to_arrow
from mmpipe.config.run import VerifySpec
from mmpipe.engine.batch import Flags, Ints, code_array, starts_of
from mmpipe.engine.rescore import fits
from mmpipe.game.codes import read_secret
from mmpipe.game.rules import Code, Rules, is_listed
from mmpipe.game.verdicts import AnswerVerdict, Invalid
from mmpipe.parsing.json_text import load_json
from mmpipe.parsing.values import absent, to_int
from mmpipe.validate.puzzles import Puzzles

_VERDICTS: tuple[AnswerVerdict, ...] = get_args(AnswerVerdict)
_RIGHT, _WRONG, _ILLEGAL, _MISSING = range(4)
_LETTER = re.compile(r"\s*[(\[]?([A-Za-z])[)\].:]?\s*")
_LABEL = re.compile(r"\s*\(?([A-Za-z])[).:]\s+")

Options = list[Code | None]  # None: no legal secret
ReadCode = Callable[[object], Code | None]


def answer_columns(
    puzzles: Puzzles, fields: Mapping[str, Sequence[str | None]], spec: VerifySpec
) -> dict[str, pa.Array]:
    """Return `answer_verdict`, `options_fit` and `key_ok`, each if its field is mapped.

    `fields` has the JSON text of each puzzle's `answer`, `options` and `key`, if mapped.
    """
    if not fields:
        return {}
    read = _code_reader(puzzles.rules, spec.input.pad_zeros)
    values = {name: list(map(cache(_decoded), texts)) for name, texts in fields.items()}
    options = [_read_options(each, read) for each in values.get("options", [None] * len(puzzles))]
    lengths = np.array([len(each or ()) for each in options], np.int64)
    codes = [code for each in options for code in each or ()]
    fit, starts = _fit(puzzles, codes, np.arange(len(puzzles)).repeat(lengths)), starts_of(lengths)
    columns = {}
    if "answer" in values:
        columns["answer_verdict"] = _verdicts(puzzles, values["answer"], options, read)
    if "options" in values:
        columns["options_fit"] = lists(to_arrow(fit), starts, _given(options))
    if "key" in values:
        columns["key_ok"] = _keys_ok(values["key"], fit, starts)
    return columns


def _verdicts(
    puzzles: Puzzles, answers: list[object], options: list[Options | None], read: ReadCode
) -> pa.Array:
    """Say whether each answer, a code or an option's letter, is a secret that fits every turn."""

    def answered(answer: object, choices: Options | None) -> Code | None:
        if choices and 0 <= (index := _letter_index(answer)) < len(choices):
            return choices[index]
        return read(answer)

    codes = list(map(answered, answers, options))
    verdicts = np.where(_fit(puzzles, codes, np.arange(len(codes))), _RIGHT, _WRONG)
    verdicts[~_legal(puzzles, codes, np.arange(len(codes)))] = _ILLEGAL
    verdicts[~_given(answers)] = _MISSING
    return chosen(strings(_VERDICTS), verdicts)


def _keys_ok(keys: list[object], fit: Flags, starts: Ints) -> pa.Array:
    """Say whether each key names the only option that fits. A key that names none is wrong."""
    indices = np.array([_key_index(key) for key in keys], np.int64)
    fitting = np.diff(starts_of(fit.astype(np.int64))[starts])
    ok = (indices >= 0) & (indices < np.diff(starts)) & (fitting == 1)
    ok[ok] = fit[(starts[:-1] + indices)[ok]]
    return to_arrow(ok, _given(keys))


def _fit(puzzles: Puzzles, codes: Sequence[Code | None], owners: Ints) -> Flags:
    """Flag the codes that fit every turn of the puzzle that owns them."""
    rules, starts = puzzles.rules, puzzles.histories.starts
    array = code_array([code or bytes(rules.length) for code in codes], rules.length)
    fitting = fits(rules, array, puzzles.histories, starts[owners], starts[owners + 1])
    return _legal(puzzles, codes, owners) & fitting


def _legal(puzzles: Puzzles, codes: Sequence[Code | None], owners: Ints) -> Flags:
    """Flag the codes that were read and, where puzzles have their own lists, are in the owner's."""
    if puzzles.own_codes is None:
        return _given(codes)
    pairs = zip(codes, puzzles.own_codes[owners], strict=True)
    return np.array([code is not None and is_listed(code, words) for code, words in pairs], bool)


def _given(values: Sequence[object]) -> Flags:
    return np.array([value is not None for value in values], bool)


# Reading what was written


def _code_reader(rules: Rules, pad_zeros: bool) -> ReadCode:
    """Return a function that reads a legal secret, or gives None. It reads each text once."""

    def read(written: object) -> Code | None:
        with suppress(Invalid):
            return None if written is None else read_secret(written, rules, pad_zeros)
        return None

    read_text = cache(read)
    return lambda written: read_text(written) if isinstance(written, str) else read(written)


def _read_options(written: object, read: ReadCode) -> Options | None:
    """Read a list of codes, which may be labelled as in `B) 1234`, or a map from letters."""
    if isinstance(written, Mapping):
        by_index = {_letter_index(letter): option for letter, option in written.items()}
        if -1 in by_index:
            return None
        written = [by_index.get(index) for index in range(max(by_index, default=-1) + 1)]
    if not isinstance(written, list):
        return None
    return [read(each) or read(_unlabelled(each, index)) for index, each in enumerate(written)]


def _decoded(text: str | None) -> object:
    """Return the value of a JSON text, or None if it is null or blank."""
    value = None if text is None else load_json(text)
    return None if absent(value) or (isinstance(value, str) and not value.strip()) else value


def _letter_index(written: object) -> int:
    """Return the option that a letter names, from 0, or -1 if it is no letter.

    >>> [_letter_index(written) for written in ("A", "(c)", "B.", "AB", 1)]
    [0, 2, 1, -1, -1]
    """
    letter = _LETTER.fullmatch(written) if isinstance(written, str) else None
    return ord(letter[1].upper()) - ord("A") if letter else -1


def _key_index(key: object) -> int:
    """Return the option that a letter or an index names, or -1."""
    index = to_int(key)
    return index if index is not None and 0 <= index < 2**31 else _letter_index(key)


def _unlabelled(option: object, index: int) -> str | None:
    """Return an option without its own letter, if it begins with that."""
    label = _LABEL.match(option) if isinstance(option, str) else None
    return label.string[label.end() :] if label and _letter_index(label[1]) == index else None
