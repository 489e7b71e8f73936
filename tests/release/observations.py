"""What a user can see of a table, a run or an error, as JSON, less what a release may change."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import mmpipe

TURN_FIELDS = ("guess", "marks", "exact", "misplaced", "common")


def differences(new, old, path=""):
    """Yield each place where `new` lost or changed something of `old`. It may add to it."""
    if path.endswith(".columns"):
        new = [column for column in new if column in old]
    if isinstance(new, dict) and isinstance(old, dict):
        for key, value in old.items():
            if key in new:
                yield from differences(new[key], value, f"{path}.{key}")
            else:
                yield f"{path}.{key} is gone"
    elif isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        for index, pair in enumerate(zip(new, old, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif type(new) is not type(old) or new != old:
        yield f"{path} was {old!r} and is {new!r}"


def typed_columns(fields, prefix=""):
    """Yield `name: type` for each column, and for each field nested in one."""
    for field in fields:
        name, kind = prefix + field.name, field.type
        if pa.types.is_list(kind):
            name, kind = f"{name}[]", kind.value_type
        if pa.types.is_struct(kind):
            yield from typed_columns(kind, f"{name}.")
        else:
            yield f"{name}: {kind}"


def turn_text(turn):
    return ",".join("" if turn.get(name) is None else str(turn[name]) for name in TURN_FIELDS)


def cell(column, value):
    if value is None:
        return None
    if column in ("error", "explanation"):  # their wording may improve
        return "a sentence" if value else value
    if column == "history":
        return " | ".join(map(turn_text, value))
    return json.loads(value) if column == "rules" and isinstance(value, str) else value


def values(rows):
    """The rows by column. A column of one value throughout is given once."""
    seen = {"rows": len(rows)}
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [cell(name, row.get(name, "(left out)")) for row in rows]
        seen[name] = {"all": cells[0]} if cells.count(cells[0]) == len(cells) else cells
    return seen


def table(arrow):
    return {"columns": list(typed_columns(arrow.schema)), "values": values(arrow.to_pylist())}


def json_lines(text):
    rows = [json.loads(line) for line in text.split("\n") if line]
    return {"columns": list(rows[0]), "values": values(rows)}


def files(paths):
    """The records of Parquet or JSON-lines files, in name order."""
    paths = sorted(map(Path, paths))
    if paths[0].suffix == ".parquet":
        return table(pa.concat_tables(map(pq.read_table, paths)))
    return json_lines("".join(path.read_text("utf-8") for path in paths))


def results(folder="out"):
    return files(Path(folder).glob("part-*"))


def summary(folder="out"):
    """A run's `_summary.json`. What varies from run to run is reduced to its type."""
    text = Path(folder, "_summary.json").read_text("utf-8")
    seen = json.loads(text.replace(str(Path.cwd()), "."))
    for key in ("format_version", "mmpipe_version", "seconds", "warnings"):
        seen[key] = type(seen[key]).__name__
    for key in ("errors", "solution_counts", "turn_counts"):  # as lists, which cannot gain a key
        seen[key] = sorted(f"{name}: {count}" for name, count in seen[key].items())
    seen["shards"] = {name: type(count).__name__ for name, count in seen["shards"].items()}
    seen["tripped"], seen["failures"] = len(seen["tripped"]), len(seen["failures"])
    if seen.get("diagnosis"):
        seen["diagnosis"] = [best | {"advice": "a sentence"} for best in seen["diagnosis"][:1]]
    return seen


def markers(folder="out"):
    names = ("_SUCCESS", "_summary.json", "_report.html")
    return [name for name in names if Path(folder, name).exists()]


def raised(function, *arguments, **keys):
    """The name of the public exception that a call raises, or None."""
    try:
        function(*arguments, **keys)
    except mmpipe.Error as error:
        names = ("ConfigError", "LockedError", "RunError", "Error")
        return next(name for name in names if isinstance(error, getattr(mmpipe, name)))
    return None
