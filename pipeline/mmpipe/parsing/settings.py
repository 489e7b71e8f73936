"""Read settings: the base of their models, the strict types of their keys, and YAML."""

import ast
import inspect
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from itertools import pairwise
from textwrap import dedent
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    ValidationError,
    model_validator,
)

from mmpipe.errors import ConfigError
from mmpipe.parsing.values import absent, printable, shown, to_int, truth

Model = TypeVar("Model", bound=BaseModel)


def _integer(value: object) -> int:
    if (number := to_int(value)) is None:
        raise ValueError(f"must be a whole number, not {shown(value)}")
    return number


def _flag(value: object) -> bool:
    if (flag := truth(value)) is None:
        raise ValueError(f"must be true or false, not {shown(value)}")
    return flag


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {shown(value)}")
    return value


def listed(value: object) -> object:
    """Wrap a single string or integer in a list."""
    return [value] if isinstance(value, str | int) else value


# Put these after any Field(...) bounds, so that the bounds reach the JSON Schema.
WHOLE = BeforeValidator(_integer)
NUMBER = BeforeValidator(_number)
Location = Annotated[str, Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1), NUMBER]
Flag = Annotated[bool, BeforeValidator(_flag)]
Names = Annotated[tuple[str, ...], BeforeValidator(listed, json_schema_input_type=list[str] | str)]


def suggestion(name: object, known: Iterable[str]) -> str:
    """Suggest the known name nearest to an unknown one, or else list them all.

    >>> suggestion("lenght", ["length", "alphabet"])
    "did you mean 'length'?"
    """
    known = list(known)
    nearest = get_close_matches(name[:100].lower(), known, n=1) if isinstance(name, str) else []
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"


class Documented(BaseModel):
    """A model whose JSON Schema describes each field by the string that follows it in the source.

    pydantic's `use_attribute_docstrings` would parse the source on every import, which is slow.
    """

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: GetJsonSchemaHandler) -> Any:
        schema = handler(core)
        properties = handler.resolve_ref_schema(schema).get("properties", {})
        for model in cls.__mro__[: cls.__mro__.index(Documented)]:
            source: Any = ast.parse(dedent(inspect.getsource(model)))
            for pair in pairwise(source.body[0].body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        properties.get(name, {}).setdefault("description", inspect.cleandoc(text))
        return schema


class Section(Documented):
    """Settings in which a null key is an absent one and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, cls):
            return given
        if not isinstance(given, Mapping):
            raise ValueError(f"must be a mapping of {', '.join(cls.model_fields)}")
        given = {key: value for key, value in given.items() if not absent(value)}
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {shown(key)}; {suggestion(key, cls.model_fields)}")
        return given


def describe(error: ValidationError, prefix: str = "") -> str:
    """Format each problem as `dotted.key: cause`, without values, which may be credentials."""
    problems = []
    for problem in error.errors(include_input=False):
        place = ".".join(str(step) for step in (prefix, *problem["loc"]) if step != "")
        cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
        cause = "is required" if problem["type"] == "missing" else cause
        problems.append(printable(f"{place}: {cause}" if place else cause))
    return "; ".join(problems)


def checked(model: type[Model], given: object, prefix: str = "") -> Model:
    """Validate settings, or raise a ConfigError that names each wrong key."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise ConfigError(describe(error, prefix)) from None


# YAML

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
        nodes += 1
        if nodes > _MOST_NODES:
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
        problem = error.problem or ""
        if named := _NAMING_PROBLEM.match(problem):  # it quotes text, which may be a password
            problem = f"{named[0]}; {_QUOTE_IT}"
        raise ConfigError(f"{origin}{line}: not valid YAML: {problem}") from None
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
