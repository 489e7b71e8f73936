"""The Arrow types of a result table, derived from the annotations of `Result`."""

from functools import lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import pyarrow as pa
from pydantic import BaseModel

from mmpipe.config.spec import VerifySpec
from mmpipe.results.result import Result, Turn, columns_for

_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


def result_schema(spec: VerifySpec) -> pa.Schema:
    """Return the columns that a run with these settings writes."""
    return _schema(tuple(columns_for(spec)), spec.keep)


@lru_cache(maxsize=64)
def _schema(names: tuple[str, ...], keep: tuple[str, ...]) -> pa.Schema:
    types = _field_types(Result, keep)
    return pa.schema((name, types[name]) for name in names)


def _field_types(model: type[BaseModel], keys: tuple[str, ...] = ()) -> dict[str, pa.DataType]:
    return {name: _arrow_type(info.annotation, keys) for name, info in model.model_fields.items()}


def _arrow_type(annotation: Any, keys: tuple[str, ...] = ()) -> pa.DataType:
    """Return the Arrow type of an annotation. A dict is a struct of texts with these keys.

    >>> print(_arrow_type(list[Annotated[int, "int16"]] | None))
    list<item: int16>
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        (inner,) = (argument for argument in arguments if argument is not NoneType)
        return _arrow_type(inner, keys)
    if origin is Annotated:
        return pa.type_for_alias(arguments[1])
    if origin is list:
        return pa.list_(_arrow_type(arguments[0]))
    if origin is dict:
        return pa.struct(dict.fromkeys(keys, pa.string()))
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return pa.struct(_field_types(annotation))
    return _SCALARS.get(annotation, pa.string())


TURN = _arrow_type(Turn)
