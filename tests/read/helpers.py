"""Results of some bytes, as plain dicts."""

import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from mmpipe.config.input import InputConfig
from mmpipe.config.run import VerifySpec
from mmpipe.config.sections import VerifyConfig
from mmpipe.read.wordlist import load_rules
from mmpipe.results.verify import verify_file

TURN = {"guess": "AABB", "exact": 1, "misplaced": 2}  # 36 mastermind codes fit


def spec_of(rules="mastermind", keep=(), verify=None, **reading):
    game = rules and load_rules(rules)
    return VerifySpec(game, InputConfig(**reading), VerifyConfig(**verify or {}), tuple(keep))


def results(data, name="games.jsonl", span=None, **settings):
    data = data.encode() if isinstance(data, str) else data
    rows = []
    for verified in verify_file(io.BytesIO(data), name, spec_of(**settings), span):
        verified.table.validate(full=True)
        rows += verified.table.to_pylist()
    return rows


def column(rows, *names):
    return [row[names[0]] if len(names) == 1 else tuple(row[n] for n in names) for row in rows]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def games(count):
    return [{"id": f"g{number}", "history": [TURN], "secret": "ABAC"} for number in range(count)]


def parquet(table, **options):
    pq.write_table(table, sink := io.BytesIO(), **options)
    return sink.getvalue()


def arrow(records, new):
    table = pa.Table.from_pylist(records)
    with new(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(sink := io.BytesIO())
    return sink.getvalue()
