"""YAML with its scalars kept as text: YAML 1.1 would load `012345` as 5349 and `no` as false."""

from typing import Any

import yaml

from mmpipe.errors import ConfigError
from mmpipe.parsing.values import printable, shown

_NULLS = ("", "~", "null", "Null", "NULL")
_MOST_NODES = 1_000_000  # aliases can make a few lines expand without bound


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
            return {_key(node, at, origin): build(pair[1]) for at, pair in enumerate(node.value)}
        is_null = node is None or (getattr(node, "style", None) is None and node.value in _NULLS)
        return None if node is None or is_null else node.value

    try:
        return build(yaml.compose(text, yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a password.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{origin}{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{origin}: not valid YAML: {printable(str(error))}") from None
    except RecursionError:
        raise ConfigError(f"{origin}: nested too deeply") from None


def _key(mapping: yaml.MappingNode, at: int, origin: str) -> str:
    key = mapping.value[at][0]
    place = f"{origin}, line {key.start_mark.line + 1}"
    if not isinstance(key, yaml.ScalarNode):
        raise ConfigError(f"{place}: a key must be plain text")
    if any(earlier.value == key.value for earlier, _ in mapping.value[:at]):
        raise ConfigError(f"{place}: the key {shown(key.value)} is repeated")
    return str(key.value)
