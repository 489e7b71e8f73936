"""Results, `row` and the export are the same wherever a file is cut."""

import gzip
import json
import random

import pyarrow as pa
import pytest

import mmpipe
from mmpipe.errors import Misunderstood
from mmpipe.job.run import preview_job
from mmpipe.job.scan import Scan, cut, scan_file
from mmpipe.read import streams
from mmpipe.read.batch import most_pieces
from mmpipe.read.formats import json as json_format
from mmpipe.storage.inputs import find_input
from mmpipe.summary.summary import Unfinished
from tests.job.runs import configured, puzzles, rows, run
from tests.read.helpers import arrow, lines, parquet, spec_of

NOTES = ["", "é", "two\nlines", 'a "quote",\r\n\r\nand more', "lone\rreturn", "],{"]


def records(rng, as_turns):
    games = [game | {"level": rng.choice(NOTES)} for game in puzzles(30, rng.random())]
    if not as_turns:
        return games
    return [
        {"id": game["id"] if not at or rng.random() < 0.7 else None, "level": game["level"], **turn}
        for game in games
        for at, turn in enumerate(game["history"])
    ]


def as_csv(rng, records):
    """With a title, blank and broken rows, and headers that change the order of the columns."""

    def cell(value):
        text = json.dumps(value, indent=1) if isinstance(value, list) else str(value)
        return "" if value is None else '"' + text.replace('"', '""') + '"'

    names = list(records[0])
    found = ["\ufeffGames of May", ",".join(names)]
    for record in records:
        if rng.random() < 0.05:
            found.append(",".join(names := rng.sample(names, len(names))))
        broken = f',"{len(found)} never closed', "," * 9 + "x"
        found += rng.choices([(), [""], broken], [30, 2, 1])[0]
        found.append(",".join(cell(record[name]) for name in names))
    return rng.choice(["\n", "\r\n"]).join(found)


def as_lines(rng, records):
    before = ["", "\n", "\ufeff", '{"id": "cut\n', "7\n"]
    return "".join(rng.choices(before, [30, 2, 1, 1, 1])[0] + lines([each]) for each in records)


def as_json(rng, records):
    """Arrays and bare objects, one after another."""
    values = [records[:20], *records[20:25], [], [*records[25:], 7]]
    return "".join(json.dumps(value, indent=rng.choice([None, 1])) for value in values)


def as_documents(rng, records):
    return lines({"n": 1, "a": {"b": some, "c": []}} for some in (records[:20], records[20:]))


SAVERS = {
    "a.csv": lambda *given: as_csv(*given).encode(),
    "a.tsv": lambda *given: as_csv(*given).encode("utf-16-le"),
    "a.csv.zst": lambda *given: pa.compress(as_csv(*given).encode(), "zstd", asbytes=True),
    "a.jsonl": lambda *given: as_lines(*given).encode(),
    "a.jsonl.gz": lambda *given: gzip.compress(as_lines(*given).encode()),
    "a.json": lambda *given: as_json(*given).encode(),
    "documents.json": lambda *given: as_documents(*given).encode(),
    "a.parquet": lambda _, some: parquet(pa.Table.from_pylist(some), row_group_size=11),
    "a.arrow": lambda _, some: arrow(some, pa.ipc.new_stream),
}


def save(folder, name, data):
    (folder / "in").mkdir(exist_ok=True)
    (folder / "in" / name).write_bytes(data.encode() if isinstance(data, str) else data)


def outcome(folder, shard_rows, *settings):
    """The number of shards, and all that should not depend on it."""
    top = folder / str(shard_rows)
    export = f"export={{path: {top}/clean, rejects: {top}/rejects}}"
    given = f"cluster.shard_rows={shard_rows}", f"output.path={top}/out", "output.keep=[level]"
    summary = run(folder, export, *given, *settings)
    copies = [path.read_bytes() for path in sorted(top.glob("[cr]*/*.*"))]
    return summary.shards.total, (rows(top / "out"), summary.left_out, copies)


@pytest.mark.parametrize("as_turns", [False, True], ids=["puzzles", "turns"])
@pytest.mark.parametrize("name", SAVERS)
def test_nothing_depends_on_the_cuts(tmp_path, monkeypatch, name, as_turns):
    rng = random.Random(f"{name} {as_turns}")
    save(tmp_path, name, SAVERS[name](rng, records(rng, as_turns)))
    settings = ["input.records=a.b"] if name == "documents.json" else []
    count, whole = outcome(tmp_path, 1000, *settings)
    assert (count, len(whole[2])) == (1, 2)
    assert len(whole[0]) >= 30
    for shard_rows, block_bytes in (rng.randint(2, 4), rng.randint(300, 900)), (9, 1 << 20):
        for module in (streams, json_format):
            monkeypatch.setattr(module, "BLOCK_BYTES", block_bytes)
        monkeypatch.setattr("mmpipe.read.batch.BATCH_BYTES", block_bytes)
        count, found = outcome(tmp_path, shard_rows, *settings)
        assert count >= 30 // shard_rows - 1
        assert found == whole


def test_a_text_is_cut_at_its_lines(tmp_path):
    save(tmp_path, "a.txt", "AABB=o\n\nCCDD=x ABCD=oo\n" * 4)
    settings = "input.format=text", r"input.pattern=(?P<guess>\w+)=(?P<feedback>\w+)"
    count, found = outcome(tmp_path, 2, *settings)
    assert (count, found) == (4, outcome(tmp_path, 99, *settings)[1])


def test_interleaved_games_stay_in_one_shard(tmp_path):
    save(tmp_path, "a.csv", "id,guess,feedback\n" + "".join(f"{id},AABB,o\n" for id in "aabbcca"))
    count, (found, *_) = outcome(tmp_path, 1)
    assert (count, [len(row["history"]) for row in found]) == (1, [3, 2, 2])


@pytest.mark.parametrize(
    "text", ["[A,A,A,A,]", "[A,A,,A,A]", "[A]x[A,A,A]", "[A,A,A A,A]", "[A,A,A"]
)
def test_a_fault_of_syntax_is_found_wherever_the_cuts_are(tmp_path, monkeypatch, text):
    save(tmp_path, "a.json", text.replace("A", '{"history": []}'))
    monkeypatch.setattr("mmpipe.read.files.SAMPLED_ROWS", 1)
    monkeypatch.setattr("mmpipe.results.verify._SAMPLED_ROWS", 1)
    for module in (streams, json_format):
        monkeypatch.setattr(module, "BLOCK_BYTES", 4)
    errors = []
    for shard_rows in (1, 99):
        with pytest.raises(Unfinished, match="not valid JSON at line 1") as raised:
            outcome(tmp_path, shard_rows)
        errors.append([failure.error for failure in raised.value.summary.failures])
    assert errors[0] == errors[1]


def test_a_compressed_file_is_decompressed_a_bounded_number_of_times(tmp_path, monkeypatch):
    assert [most_pieces(rows, 4e-6) for rows in (10**6, 10**9)] == [8, 8]
    monkeypatch.setattr("mmpipe.read.batch._SKIP_SECONDS_A_ROW", 1)
    save(tmp_path, "a.jsonl.gz", gzip.compress(lines(puzzles(80)).encode()))
    assert preview_job(configured(tmp_path, "cluster.shard_rows=1")).shards in (7, 8)


def test_only_a_file_that_seems_slow_is_read_through_for_cuts(tmp_path, monkeypatch):
    rng = random.Random(0)
    save(tmp_path, "a.csv", as_csv(rng, records(rng, as_turns=False)))
    [file] = find_input(configured(tmp_path)).files
    assert scan_file(file, spec_of(), None).records is None
    monkeypatch.setattr("mmpipe.job.scan.sample_cost", lambda *_: 0.5)
    scan = scan_file(file, spec_of(), None)
    assert len(cut(file, scan)) >= 15
    assert cut(file, Scan.model_validate_json(scan.model_dump_json())) == cut(file, scan)


def test_a_run_that_lost_a_part_redoes_only_its_shard(tmp_path):
    rng = random.Random(0)
    save(tmp_path, "a.csv", as_csv(rng, records(rng, as_turns=True)))
    count, before = outcome(tmp_path, 10)
    sorted(tmp_path.glob("10/out/part-*"))[1].unlink()
    settings = f"output.path={tmp_path}/10/out", "output.keep=[level]"
    again = run(tmp_path, "cluster.shard_rows=10", *settings)
    assert (again.shards.reused, rows(tmp_path / "10" / "out")) == (count - 1, before[0])


@pytest.mark.parametrize("between", ["", "\n\n", "7\n"], ids=["adjacent", "blank", "invalid"])
def test_neighbours_that_share_an_id_are_noticed_across_a_cut(tmp_path, between):
    first, second = (lines([{"id": "e", "history": [["AABB", n, 0]]}]) for n in (2, 0))
    save(tmp_path, "a.jsonl", first + between + second)
    with pytest.raises(Misunderstood, match="share the id 'e'"):
        run(tmp_path, "cluster.shard_rows=1")
    save(tmp_path, "a.jsonl", first + between + first)
    save(tmp_path, "b.jsonl", second)
    assert run(tmp_path, "cluster.shard_rows=1").shards.total >= 3


def test_they_are_noticed_across_batches_too(monkeypatch):
    monkeypatch.setattr("mmpipe.read.files.OBJECT_ROWS", 1)
    steps = [{"id": "e", "history": [["AABB", n, 0]]} for n in (2, 0)]
    with pytest.raises(Misunderstood, match="share the id 'e'"):
        mmpipe.verify_table(steps, rules="mastermind")
