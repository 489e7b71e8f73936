"""The functions that mmpipe adds to JMESPath. Each gives null for a null first argument."""

from typing import Any

import regex
from jmespath.functions import Functions, signature

from mmpipe.parsing.patterns import Deadline, compile_pattern, find_all
from mmpipe.parsing.values import shown, to_count

_LONGEST_SEQUENCE = 10_000

_TEXT_OR_NULL: Any = {"types": ["string", "null"]}
_TEXT: Any = {"types": ["string"]}
_COUNT: Any = {"types": ["number", "string", "null"]}
_LISTS: Any = {"types": ["array", "null"], "variadic": True}


class MappingFunctions(Functions):
    deadline: Deadline  # shared by the patterns of one evaluation

    @signature(_LISTS)
    def _func_zip(self, *lists: Any) -> list[list[Any]] | None:
        if all(items is None for items in lists):
            return None
        for items in lists:
            if not isinstance(items, list):
                raise ValueError(f"zip takes lists, not {shown(items)}")
        if len(set(map(len, lists))) > 1:
            lengths = " and ".join(str(len(items)) for items in lists)
            raise ValueError(f"zip takes lists of one length, not of {lengths}")
        return list(map(list, zip(*lists, strict=True)))

    @signature(_TEXT_OR_NULL, _TEXT)
    def _func_regexp_extract(self, text: str | None, pattern: str) -> str | None:
        if text is None:
            return None
        match = compile_pattern(pattern).search(text, timeout=self.deadline.left())
        return None if match is None else _extracted(match)

    @signature(_TEXT_OR_NULL, _TEXT)
    def _func_regexp_extract_all(self, text: str | None, pattern: str) -> list[str | None] | None:
        if text is None:
            return None
        return list(map(_extracted, find_all(compile_pattern(pattern), [text], self.deadline)))

    @signature(_TEXT_OR_NULL, _TEXT, _TEXT)
    def _func_regexp_replace(self, text: str | None, pattern: str, replacement: str) -> str | None:
        if text is None:
            return None
        try:
            return compile_pattern(pattern).sub(replacement, text, timeout=self.deadline.left())
        except (regex.error, IndexError) as error:
            raise ValueError(f"the replacement {shown(replacement)} is wrong: {error}") from None

    @signature(_TEXT_OR_NULL, _TEXT)
    def _func_split(self, text: str | None, separator: str) -> list[str] | None:
        if text is None:
            return None
        return text.split(separator) if separator and text else list(text)

    @signature(_COUNT, _COUNT)
    def _func_sequence(self, first: Any, last: Any) -> list[int] | None:
        if first is None or last is None:
            return None
        start, stop = to_count(first), to_count(last)
        if start is None or stop is None:
            raise ValueError(f"sequence takes whole numbers, not {shown(first)} and {shown(last)}")
        if stop - start >= _LONGEST_SEQUENCE:
            raise ValueError(f"a sequence has at most {_LONGEST_SEQUENCE:,} numbers")
        return list(range(start, stop + 1))


def _extracted(match: regex.Match[str]) -> str | None:
    return match[1 if match.re.groups else 0]
