"""The file by which Hugging Face's `datasets` finds the results in an output folder."""

from __future__ import annotations

from typing import TYPE_CHECKING

import yaml

from mmpipe.config.output import OutputFormat
from mmpipe.config.spec import VerifySpec

if TYPE_CHECKING:
    import pyarrow as pa

DATASET_CARD = ".huggingface.yaml"


def dataset_card(spec: VerifySpec, format: OutputFormat) -> bytes:
    """Name the parts and, for JSON lines, the columns' types.

    Without them, `datasets` takes the summary for data, guesses splits from words in the parts'
    names, and fails on a column of JSON lines whose first values are all null.
    """
    card: dict[str, object] = {"configs": [{"config_name": "default", "data_files": "part-*"}]}
    if format == "jsonl":
        from mmpipe.results.schema import result_schema

        card["dataset_info"] = {"features": _features(result_schema(spec))}
    return yaml.safe_dump(card, sort_keys=False).encode()


def _features(fields: pa.Schema | pa.StructType) -> list[dict[str, object]]:
    return [{"name": field.name, **_feature(field.type)} for field in fields]


def _feature(arrow_type: pa.DataType) -> dict[str, object]:
    import pyarrow as pa

    if pa.types.is_struct(arrow_type):
        return {"struct": _features(arrow_type)}
    if pa.types.is_list(arrow_type):
        (item,) = _feature(arrow_type.value_type).values()
        return {"list": item}
    return {"dtype": str(arrow_type)}
