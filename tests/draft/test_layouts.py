"""`mmpipe init` understands common layouts with no help, whatever their fields are called."""

import codecs
import io
import json
import re
from dataclasses import replace

import openpyxl
import pyarrow.parquet as pq
import pytest

from tests.draft.layouts import LAYOUTS, outcome, table
from tests.draft.more_layouts import FIFTH, FIRST, FOURTH, SECOND, THIRD
from tests.read.helpers import workbook

each_layout = pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.name)


def scrambled(value):
    """Give each field a name that means nothing."""
    if isinstance(value, dict):
        return {codecs.encode(key, "rot13"): scrambled(each) for key, each in value.items()}
    return list(map(scrambled, value)) if isinstance(value, list) else value


def renamed(content, extension):
    match extension:
        case "jsonl":
            return scrambled(content)
        case "json":
            return json.dumps(scrambled(json.loads(content)))
        case "parquet":
            return table(scrambled)(pq.read_table(io.BytesIO(content)).to_pylist())
        case "csv":
            return re.sub("^.*", lambda header: codecs.encode(header[0], "rot13"), content)
        case "xlsx":
            header, *rows = openpyxl.load_workbook(io.BytesIO(content)).active.values
            return workbook(Sheet=[[codecs.encode(name, "rot13") for name in header], *rows])
    return content.replace("Game", "Tnzr").replace("secret", "frperg")


@each_layout
def test_a_layout_is_read_rightly(layout, tmp_path):
    found, printed = outcome(layout, tmp_path)
    assert found == "right", printed


@pytest.mark.parametrize("layout", [*FIRST, *SECOND, *THIRD], ids=lambda layout: layout.name)
def test_so_is_a_rarer_one(layout, tmp_path):
    found, printed = outcome(layout, tmp_path, count=60)
    assert found == "right", printed


@each_layout
def test_so_is_another_seed_under_names_that_mean_nothing(layout, tmp_path):
    def save(games):
        return renamed(layout.save(games), layout.file.partition(".")[2])

    found, printed = outcome(replace(layout, save=save), tmp_path, seed="another", count=60)
    assert found == "right", printed


REFUSED = {
    "a database's export",
    "a row for each letter",
    "a survey's columns",
    "arrays padded with minus one",
    "a chat room's log",
    "the board so far in each row",
    "words and squares in two cells",
}


@pytest.mark.parametrize("layout", [*FOURTH, *FIFTH], ids=lambda layout: layout.name)
def test_one_that_is_not_understood_is_refused(layout, tmp_path):
    found, printed = outcome(layout, tmp_path, count=60)
    assert found == ("refused" if layout.name in REFUSED else "right"), printed
