"""YAML with its scalars kept as text: YAML 1.1 would load `012345` as 5349 and `no` as false."""

import re
from typing import Any

import yaml

from mmpipe.errors import ConfigError
from mmpipe.parsing.values import printable, shown

_NULLS = ("", "~", "null", "Null", "NULL")
_MOST_NODES = 1_000_000  # aliases can make a few lines expand without bound
_MERGE = "<<"
_NAMING_PROBLEM = re.compile("found undefined (alias|tag handle)")
_MARK_ALONE = re.compile(r"[&!][^!\s]\S*")  # an anchor or a tag, on nothing
_QUOTE_IT = "put quotes around a value that starts with *, & or !"


def load_yaml(text: str, origin: str) -> Any:
    """Parse YAML into mappings, lists, text and None. `origin` names the text in errors.

    >>> load_yaml("{alphabet: 012345, repeats: no, codes: null}", "--rules")
    {'alphabet': '012345', 'repeats': 'no', 'codes': None}
    """
    nodes = 0

    def build(node: yaml.Node | None) -> Any:
        nonlocal nodes
        if (nodes := nodes + 1) > _MOST_NODES:
            raise ConfigError(f"{origin}: too large once its aliases are expanded")
        if isinstance(node, yaml.SequenceNode):
            return [build(item) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return _merged({key: build(value) for key, value in _pairs(node, origin).items()})
        if not isinstance(node, yaml.ScalarNode):
            return None
        written = text[node.start_mark.index : node.end_mark.index]
        if not node.value and _MARK_ALONE.fullmatch(written):  # it would pass for no value
            raise ConfigError(f"{origin}, line {node.start_mark.line + 1}: {_QUOTE_IT}")
        return None if node.style is None and node.value in _NULLS else node.value

    try:
        return build(yaml.compose(text, yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{origin}{line}: not valid YAML: {_problem(error)}") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{origin}: not valid YAML: {printable(str(error))}") from None
    except RecursionError:
        raise ConfigError(f"{origin}: nested too deeply") from None


def _pairs(mapping: yaml.MappingNode, origin: str) -> dict[str, yaml.Node]:
    """Return a mapping's values by key. Raises ConfigError if a key is repeated or not text."""
    pairs: dict[str, yaml.Node] = {}
    for key, value in mapping.value:
        place = f"{origin}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise ConfigError(f"{place}: a key must be plain text")
        if key.value in pairs:
            raise ConfigError(f"{place}: the key {shown(key.value)} is repeated")
        pairs[key.value] = value
    return pairs


def _merged(mapping: dict[str, Any]) -> dict[str, Any]:
    """Apply the merge key: the mapping's own keys win, and then those of the earlier source.

    >>> _merged({"<<": [{"a": 1, "b": 1}, {"b": 2, "c": 2}], "a": 0})
    {'b': 1, 'c': 2, 'a': 0}
    """
    given = mapping.get(_MERGE)
    sources = given if isinstance(given, list) else [given]
    if not all(isinstance(source, dict) for source in sources):
        return mapping
    inherited = {key: value for source in reversed(sources) for key, value in source.items()}
    return inherited | {key: value for key, value in mapping.items() if key != _MERGE}


def _problem(error: yaml.MarkedYAMLError) -> str:
    """Describe a syntax error without the text that caused it, which may be a password."""
    problem = error.problem or ""
    if named := _NAMING_PROBLEM.match(problem):
        return f"{named[0]}; {_QUOTE_IT}"
    return problem
