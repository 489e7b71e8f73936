"""Keep what a run did not read out of its report, which people pass on."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from mmpipe.game.faults import ErrorCode
from mmpipe.game.record import FIELDS
from mmpipe.game.turns import TURN_NAMES
from mmpipe.parsing.expressions import field_names, parse_expression
from mmpipe.parsing.json_text import dump_json, load_cell

_LONGEST_RECORD = 1 << 16
_OMITTED = "..."
#: A message quotes an object as Python or JSON does, perhaps cut short.
_QUOTED_OBJECT = re.compile(r"""\{\\?['"](?:.*(?:\}|\.\.\.)|.*)""", re.DOTALL)
_QUOTED_VALUE = re.compile(r"""(?<=, not )[^;]*|(?<!\w)['"].*['"]""", re.DOTALL)


def shareable(row: Mapping[str, Any], mapped: Mapping[str, str]) -> dict[str, Any]:
    """Return a result with only the fields that are read in its `record` and `error`.

    `mapped` is `input.fields`. A record whose fields cannot be told apart, such as a broken line
    or a row of CSV, is not shown.

    >>> row = {"record": '{"History": [{"guess": 7, "by": "A"}], "to": "B"}', "error_code": "x"}
    >>> shareable(row | {"error": "{'by': 'A'} is wrong"}, {})
    {'record': '{"History": [{"guess": 7}]}', 'error_code': 'x', 'error': '... is wrong'}
    """
    if row["error"] is None:
        return dict(row)
    named: set[str] = set()
    for expression in mapped.values():
        with suppress(ValueError):  # it may have been redacted
            named |= {name.lower() for name in field_names(parse_expression(expression))}
    outer, inner = named | (set(FIELDS) - set(mapped)), named | TURN_NAMES
    text = (row["record"] or "")[:_LONGEST_RECORD]
    shown = []
    for record in [whole] if (whole := _decoded(text)) else map(_decoded, text.split("\n")):
        if isinstance(record, dict):
            is_turn = "guess" in (str(name).lower() for name in record)
            shown.append(dump_json(_only(record, outer | inner if is_turn else outer, inner)))
    quoted = _QUOTED_VALUE if row["error_code"] == ErrorCode.MALFORMED else _QUOTED_OBJECT
    return {**row, "record": " ".join(shown), "error": quoted.sub(_OMITTED, row["error"])}


def _decoded(text: str) -> Any:
    with suppress(ValueError):
        return load_cell(text)
    return None


def _only(value: Any, names: Collection[str], inner: Collection[str]) -> Any:
    """Return a value whose objects have only these names, and those within them only `inner`."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{", "(")):
        value = _decoded(value) or _OMITTED
    if isinstance(value, list):
        return [_only(item, names, inner) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: item if name == "rules" else _only(item, inner, inner)
        for key, item in value.items()
        if (name := str(key).lower()) in names
    }
