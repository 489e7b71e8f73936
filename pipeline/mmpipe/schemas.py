"""The JSON Schemas of what users write and read: `python -m mmpipe.schemas DIR`."""

import json
import sys
from pathlib import Path

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from mmpipe.config.run import Config
from mmpipe.game.record import Record
from mmpipe.game.rulebook import RulesSpec
from mmpipe.results.result import Result
from mmpipe.summary.summary import Summary

_MODELS: dict[str, type[BaseModel]] = {
    "record": Record,
    "rules": RulesSpec,
    "config": Config,
    "result": Result,
    "summary": Summary,
}


def schema_files() -> dict[str, str]:
    """Each file's name and text."""
    dialect = {"$schema": GenerateJsonSchema.schema_dialect}
    return {
        f"{name}.schema.json": json.dumps(dialect | model.model_json_schema(), indent=2) + "\n"
        for name, model in _MODELS.items()
    }


if __name__ == "__main__":
    for name, text in schema_files().items():
        Path(sys.argv[1], name).write_text(text)
