"""Grade each puzzle's answer, and check its multiple-choice options against their key."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import get_args

import numpy as np

from mmpipe.columnar.values import Categories, Lists, Scalars
from mmpipe.engine.batch import Flags, Ints, code_array, starts_of
from mmpipe.engine.rescore import score_all
from mmpipe.game.codes import read_secret
from mmpipe.game.rules import Code
from mmpipe.game.verdicts import AnswerVerdict, Invalid
from mmpipe.parsing.json_text import load_json
from mmpipe.parsing.values import absent, to_int
from mmpipe.validate.puzzles import Puzzles, per_puzzle

_VERDICTS: tuple[AnswerVerdict, ...] = get_args(AnswerVerdict)
_RIGHT, _WRONG, _ILLEGAL, _MISSING = range(4)
_LETTER = re.compile(r"\s*[(\[]?([A-Za-z])[)\].:]?\s*")
_LABEL = re.compile(r"\s*\(?([A-Za-z])[).:]\s+")

Options = list[Code | None]  # None: no legal secret


class Answering:
    """The answers, options and keys of some puzzles, each distinct one read once."""

    def __init__(
        self, puzzles: Puzzles, fields: Mapping[str, Sequence[str | None]], pad_zeros: bool
    ) -> None:
        """`fields` has the JSON text of each puzzle's `answer`, `options` and `key`, if mapped."""
        self._puzzles, self._fields, self._pad_zeros = puzzles, fields, pad_zeros
        self._code_of_text = cache(self._read_code)

    @property
    def verdicts(self) -> Categories:
        """Whether each answer is a legal secret that fits every turn."""
        answers = self._values("answer")
        codes = list(map(self._answered_code, answers, self._options))
        verdicts = np.where(self._fit(codes, np.arange(len(codes))), _RIGHT, _WRONG)
        verdicts[[code is None for code in codes]] = _ILLEGAL
        verdicts[[answer is None for answer in answers]] = _MISSING
        return Categories(_VERDICTS, verdicts)

    @cached_property
    def options_fit(self) -> Lists:
        lengths = np.array([len(options or ()) for options in self._options], np.int64)
        codes = [code for options in self._options for code in options or ()]
        fit = self._fit(codes, np.repeat(np.arange(len(lengths)), lengths))
        known = np.array([options is not None for options in self._options], bool)
        return Lists(Scalars(fit), starts_of(lengths), known)

    @property
    def key_ok(self) -> Scalars:
        """Whether each key names the only option that fits. A key that names none is wrong."""
        keys, options = self._values("key"), self.options_fit
        assert isinstance(options.items, Scalars)
        fit, starts = options.items.values, options.starts
        indices = np.array([_key_index(key) for key in keys], np.int64)
        ok = (indices >= 0) & (indices < np.diff(starts)) & (per_puzzle(fit, starts) == 1)
        ok[ok] = fit[(starts[:-1] + indices)[ok]]
        return Scalars(ok, np.array([key is not None for key in keys], bool))

    @cached_property
    def _options(self) -> list[Options | None]:
        return list(map(self._read_options, self._values("options")))

    def _values(self, field: str) -> list[object]:
        texts = self._fields.get(field) or [None] * len(self._puzzles)
        values = {text: _decoded(text) for text in set(texts)}
        return [values[text] for text in texts]

    def _read_options(self, written: object) -> Options | None:
        """Read a list of codes, which may be labelled as in `B) 1234`, or a map from letters."""
        if isinstance(written, Mapping):
            by_index = {_letter_index(letter): option for letter, option in written.items()}
            if -1 in by_index:
                return None
            written = [by_index.get(index) for index in range(max(by_index, default=-1) + 1)]
        if not isinstance(written, list):
            return None
        return [
            self._code(option) or self._code(_unlabelled(option, index))
            for index, option in enumerate(written)
        ]

    def _answered_code(self, answer: object, options: Options | None) -> Code | None:
        if options and 0 <= (index := _letter_index(answer)) < len(options):
            return options[index]
        return None if answer is None else self._code(answer)

    def _code(self, written: object) -> Code | None:
        return self._code_of_text(written) if isinstance(written, str) else self._read_code(written)

    def _read_code(self, written: object) -> Code | None:
        with suppress(Invalid):
            return read_secret(written, self._puzzles.rules, self._pad_zeros)
        return None

    def _fit(self, codes: Sequence[Code | None], owners: Ints) -> Flags:
        """Flag the codes that fit every turn of the puzzle that owns them."""
        rules, histories = self._puzzles.rules, self._puzzles.histories
        lengths = np.diff(histories.starts)[owners]
        starts = starts_of(lengths)
        turns = np.arange(starts[-1]) + np.repeat(histories.starts[owners] - starts[:-1], lengths)
        secrets = code_array([code or bytes(rules.length) for code in codes], rules.length)
        scores = score_all(rules, secrets, starts, histories.guesses[turns])
        differs = np.any(scores != histories.scores[turns], axis=1)
        fit = np.array([code is not None for code in codes], bool)
        fit[per_puzzle(np.asarray(differs), starts) > 0] = False
        return fit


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
