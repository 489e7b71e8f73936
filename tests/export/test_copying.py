"""Each format's copy holds the input's own records, and verifies as they did."""

import bz2
import codecs
import csv
import datetime
import decimal
import gzip
import io
import json
import lzma
import random
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mmpipe import export as export_stage
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.errors import ConfigError
from mmpipe.read import streams
from tests.job.runs import puzzles, rows, run, save
from tests.read.helpers import column, results, workbook

EXPORT = "export={path: clean, rejects: rejects}"
GOOD, BAD = '{"history": [["AABB", "o"]]}', '{"history": [["AABB", "ooox"]]}'
PACKERS = {".gz": gzip, ".bz2": bz2, ".xz": lzma}


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    monkeypatch.chdir(tmp_path)


def turn_rows(games):
    return [{"id": g["id"], "secret": g["secret"], **turn} for g in games for turn in g["history"]]


def write_rows(path, records):
    """Store records in the format of the path's extension."""
    nested = {"history": json.dumps}
    cells = [[nested.get(key, lambda v: v)(v) for key, v in each.items()] for each in records]
    match path.suffix:
        case ".parquet" | ".jsonl":
            save(path, records, row_group_size=7)
        case ".arrow":
            table = pa.Table.from_pylist(records)
            with pa.ipc.new_stream(path, table.schema) as writer:
                writer.write_table(table, 9)
        case ".json":
            path.write_text(json.dumps(records, indent=2))
        case ".csv":
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([list(records[0]), *cells])
        case ".xlsx":
            book = openpyxl.Workbook()
            for row in [["Games"], [], list(records[0]), *cells]:
                book.active.append(row)
            book.save(path)


def verified(folder, name, *overrides):
    """What the records of a folder are found to be."""
    run(folder, f"input.path={name}", f"output.path={name}-out", *overrides)
    return [(r["id"], r["history"], r["secret_ok"]) for r in rows(folder / f"{name}-out")]


def in_copies(side):
    """The same of an export's folder, without the cost of a run."""
    paths = sorted(Path(side).glob("*.*"))
    found = [row for path in paths for row in results(path.read_bytes(), path.name)]
    return column(found, "id", "history", "secret_ok")


def copies(folder, name):
    return [(folder / side / name).read_bytes() for side in ("clean", "rejects")]


@pytest.mark.parametrize("as_turns", [False, True], ids=["puzzles", "turns"])
@pytest.mark.parametrize("extension", ["jsonl", "parquet", "arrow", "csv", "json", "xlsx"])
def test_the_copies_verify_as_their_records_did(tmp_path, monkeypatch, extension, as_turns):
    rng = random.Random(f"{extension} {as_turns}")
    for seed in range(2):
        games = puzzles(rng.randrange(20, 40), seed)
        rng.shuffle(games)
        write_rows(tmp_path / "in" / f"a.{extension}", turn_rows(games) if as_turns else games)
        monkeypatch.setattr(export_stage, "PIECE_BYTES", rng.choice([1, 1500]) if seed else 1 << 30)
        monkeypatch.setattr(streams, "_COPIED_CHARS", rng.choice([1, 500, 1 << 20]))
        shards = f"cluster.shard_rows={rng.randrange(6, 15)}"
        before = verified(tmp_path, "in", EXPORT, shards)
        assert [id for id, *_ in before] == [game["id"] for game in games]
        assert in_copies("clean") == [each for each in before if each[2]]
        assert in_copies("rejects") == [each for each in before if not each[2]]
        is_cut = seed > 0 and not as_turns and extension in ("jsonl", "parquet")
        assert not is_cut or len(list(tmp_path.glob(f"clean/a.0*-of-0*.{extension}"))) > 1


@pytest.mark.parametrize("packed", ["", *PACKERS])
def test_json_lines_are_copied_byte_for_byte(tmp_path, packed):
    kept = [
        b'{ "history":[["aabb","o"]] , "n": 1.50e0, "n": 100000000000000000000001}\r\n',
        b'\t{"history": [], "note": "\\u00e9 \xc3\xa9 \xe2\x80\xa8 \xc2\x85"}  \n',
        GOOD.encode(),
    ]
    rejected = [b'{"history": [["AA\n', b'{"id": "\xff"}\n', b"\xa0\n", f"{BAD}\n".encode()]
    data = b"".join([b"\n", kept[0], *rejected[:2], b" \r\n", kept[1], *rejected[2:], kept[2]])
    packer = PACKERS.get(packed)
    (tmp_path / "in" / f"a.jsonl{packed}").write_bytes(packer.compress(data) if packer else data)
    assert dict(run(tmp_path, EXPORT, "input.encoding=utf-8").export) == {"kept": 3, "rejected": 4}
    found = copies(tmp_path, f"a.jsonl{packed}")
    assert [packer.decompress(each) if packer else each for each in found] == [
        b"".join(kept),
        b"".join(rejected),
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_encodings_marks_and_line_endings_stay(tmp_path, encoding, newline):
    def stored(*texts):
        return ("\ufeff" + "".join(text + newline for text in texts)).encode(encoding)

    odd = '{"history": [], "note": "\u0a0a\u0d0a"}'  # its bytes look like line endings
    (tmp_path / "in" / "a.jsonl").write_bytes(stored(BAD, odd, GOOD))
    run(tmp_path, EXPORT)
    assert copies(tmp_path, "a.jsonl") == [stored(odd, GOOD), stored(BAD)]


def test_an_oversize_line_is_rejected_whole(tmp_path):
    giant = f'{{"note": "{"x" * (2 * MAX_RECORD_BYTES + 5)}"}}\n'
    (tmp_path / "in" / "a.jsonl").write_text(f"{GOOD}\n{giant}{GOOD}\n")
    run(tmp_path, EXPORT)
    assert copies(tmp_path, "a.jsonl") == [f"{GOOD}\n{GOOD}\n".encode(), giant.encode()]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_csv_keeps_its_titles_headers_dialect_and_cells(tmp_path, encoding):
    top = "Games of May;;;\r\n\r\nID;Guess;Feedback;Note\r\n"
    good = '007;AABB;o;"café; two\r\n\r\nlines"\r\n007; aabb ;o;="1"\r\n'
    bad = 'b;AABB;oo;"a\rb"\r\nb;AABB;o;\r\n'
    other, last = "Note;ID;Guess;Feedback\r\n", ";c;CCCC;\r\n"
    (tmp_path / "in" / "a.csv").write_bytes((top + good + bad + other + last).encode(encoding))
    summary = run(tmp_path, EXPORT, "input.encoding=cp1252")  # a byte-order mark overrules it
    assert dict(summary.export) == {"kept": 2, "rejected": 1}
    expected = top + good + other + last, top + bad + other
    assert copies(tmp_path, "a.csv") == [text.encode(encoding) for text in expected]


@pytest.mark.parametrize("name", ["a.parquet", "a.feather"])
def test_tables_keep_their_columns_types_and_metadata(tmp_path, name):
    columns = {
        "small": pa.array(range(14), pa.int8()),
        "large": pa.array(list("abcdefghijklmn"), pa.large_string()),
        "view": pa.array(list("abcdefghijklmn"), pa.string_view()),
        "category": pa.array(list("xy" * 7)).dictionary_encode(),
        "when": pa.array([datetime.datetime(2024, 5, 1)] * 14, pa.timestamp("ns", "Asia/Tokyo")),
        "price": pa.array([decimal.Decimal("1.50")] * 14),
        "map": pa.array([[("k", 1)]] * 14, pa.map_(pa.string(), pa.int16())),
        "vector": pa.array([[1.0, 2.0]] * 14, pa.list_(pa.float32(), 2)),
        "uuid": pa.array([bytes(16)] * 14, pa.uuid()),
        "nothing": pa.nulls(14),
    }
    table = pa.Table.from_pylist(puzzles(14), metadata={"huggingface": "{}"})
    for key, values in columns.items():
        table = table.append_column(key, values)
    path = tmp_path / "in" / name
    if is_parquet := name.endswith("parquet"):
        pq.write_table(table, path, compression="zstd", row_group_size=5)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, 5)
    read = pq.read_table if is_parquet else lambda path: pa.ipc.open_file(path).read_all()
    run(tmp_path, EXPORT)
    table = read(path)
    for side, slices in (
        ("clean", [table[:6], table[7:13]]),
        ("rejects", [table[6:7], table[13:]]),
    ):
        assert read(tmp_path / side / name).equals(pa.concat_tables(slices), check_metadata=True)
    if is_parquet:
        footer = pq.read_metadata(tmp_path / "clean" / name)
        assert footer.row_group(0).column(0).compression == "ZSTD"


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_a_file_from_polars_comes_back_the_same(tmp_path, name):
    frame = pl.DataFrame(puzzles(14)).with_columns(
        note=pl.format("a text too long to lie in its view: {}", pl.int_range(14)),
        level=pl.lit("easy", pl.Categorical),
        pair=pl.lit(["a", "b"], pl.Array(pl.String, 2)),
    )
    is_parquet = name.endswith("parquet")
    (frame.write_parquet if is_parquet else frame.write_ipc)(tmp_path / "in" / name)
    run(tmp_path, EXPORT)
    copy = tmp_path / "clean" / name
    kept = (pl.read_parquet if is_parquet else pl.read_ipc)(copy)
    assert kept.equals(pl.concat([frame[:6], frame[7:13]]))
    assert b"view: 6" not in copy.read_bytes()


def test_a_pandas_range_index_keeps_its_values(tmp_path):
    frame = pd.DataFrame(puzzles(9), index=pd.RangeIndex(10, 19, name="id")).drop(columns="id")
    frame.to_parquet(tmp_path / "in" / "a.parquet")
    run(tmp_path, EXPORT)
    kept = [10, 11, 12, 13, 14, 15, 17, 18]
    assert pd.read_parquet(tmp_path / "clean").index.tolist() == kept
    assert [id for id, *_ in verified(tmp_path, "clean")] == list(map(str, kept))


def test_a_documents_records_carry_the_header_that_the_mapping_reads(tmp_path):
    games = [{"history": [["0123", 1, 0]]}, {"history": [["0123", 3, 1]]}]
    text = json.dumps({"games": games, "game": "bulls-and-cows"}, indent=1)
    (tmp_path / "in" / "a.json.gz").write_bytes(gzip.compress(text.encode()))
    mapping = "input.fields.rules=_document.game"
    before = verified(tmp_path, "in", EXPORT, mapping, "input.records=games")
    kept = json.loads(gzip.decompress(copies(tmp_path, "a.jsonl.gz")[0]))
    assert kept == games[0] | {"_document": {"game": "bulls-and-cows"}}
    assert verified(tmp_path, "clean", mapping) == before[:1]


def test_matches_in_a_text_become_lines_even_if_they_share_one(tmp_path):
    (tmp_path / "in" / "a.log").write_text(
        "a:AABB=o a:CCCC=o b:AABB=o b:AABB=x\nb:DDDD=o c:ABCD=x\n"
    )
    pattern = r"input.records=(?P<id>\w):(?P<guess>\w+)=(?P<feedback>\w+)"
    before = verified(tmp_path, "in", EXPORT, "input.format=text", pattern)
    kept, rejected = (
        [json.loads(line) for line in io.BytesIO(c)] for c in copies(tmp_path, "a.jsonl")
    )
    assert [line["text"] for line in kept] == ["a:AABB=o", "a:CCCC=o", "c:ABCD=x"]
    assert [line["id"] for line in rejected] == ["b"] * 3
    assert verified(tmp_path, "clean") == before[::2]


def test_sheets_that_share_an_id_are_not_merged_into_one_game(tmp_path):
    def sheet(id, exact):
        return [["id", "guess", "exact", "misplaced"], *[[id, "AABB", exact, 0]] * 2]

    (tmp_path / "in" / "a.xlsx").write_bytes(workbook(A=sheet(1, 0), B=sheet(1, 1)))
    with pytest.raises(ConfigError, match=r"a\.xlsx.*one id in two sheets"):
        run(tmp_path, EXPORT, "input.id_scope=file")
    assert not list(tmp_path.glob("clean/*.*"))
    (tmp_path / "in" / "a.xlsx").write_bytes(workbook(A=sheet(1, 0), B=sheet(2, 1)))
    assert run(tmp_path, EXPORT, "input.id_scope=file").export.kept == 2


def test_no_copy_is_left_without_records(tmp_path):
    """An empty split stops Hugging Face's `datasets`, in any format."""
    names = ["a.jsonl", "b.parquet", "c.csv", "d.json", "e.arrow"]
    for count, rejected in ((7, 5), (3, 0)):
        for name in names:
            write_rows(tmp_path / "in" / name, puzzles(count))
        (tmp_path / "in" / "f.jsonl").write_bytes(codecs.BOM_UTF8)
        run(tmp_path, EXPORT)
        assert len(list(tmp_path.glob("clean/*.*"))) == 5
        assert len(list(tmp_path.glob("rejects/*.*"))) == rejected
