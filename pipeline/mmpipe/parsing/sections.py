"""The base of every settings model, and the strict types of their keys.

YAML scalars reach these models as text, so that each key decides its own type.
"""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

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


class Section(BaseModel):
    """Settings in which a null key is an absent one and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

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


Location = Annotated[str, Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1), NUMBER]
