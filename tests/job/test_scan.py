import io
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmpipe.executor.dask_executor import bundles
from mmpipe.job import scan
from mmpipe.job import scan as plan
from mmpipe.job.preview import preview_job
from mmpipe.job.scan import Scan, cut
from mmpipe.read.registry import FileFormat
from mmpipe.read.wordlist import load_spec
from mmpipe.storage import digests
from mmpipe.storage.inputs import InputFile, find_input
from mmpipe.storage.stores import FileVersion, LocalStore
from tests.job.runs import configured, puzzles, rows, run, save, snapshot, undisturbed


def file_of(size):
    return InputFile("f", LocalStore(), "/f", FileVersion(size, ""))


def use_small_blocks(patch, block, chunk):
    for module in (scan, plan):
        patch.setattr(module, "BLOCK_BYTES", block)
    patch.setattr(digests, "_CHUNK", chunk)


@given(st.text("x\n", max_size=120), st.integers(1, 9), st.integers(1, 50), st.integers(1, 20))
def test_pieces_of_lines_cover_the_file_and_know_their_line(text, shard_rows, block, chunk):
    data, file = text.encode(), file_of(len(text))
    with pytest.MonkeyPatch.context() as patch:
        use_small_blocks(patch, block, chunk)
        blocks = [
            scan._scan(io.BytesIO(data), at, shard_rows) for at in range(scan.block_count(file))
        ]
        found = Scan(format=FileFormat("jsonl"), cost=1, shard_rows=shard_rows, blocks=blocks)
        pieces = [shard.piece for shard in cut(file, found, by_cost=False)]
    assert (pieces[0].start, pieces[-1].stop) == (0, len(data))
    assert all(first.stop == second.start for first, second in pairwise(pieces))
    assert all(piece.newlines_before == data[: piece.start].count(b"\n") for piece in pieces)
    assert sum(piece.rows for piece in pieces) == len(data.splitlines())
    assert max(piece.rows for piece in pieces) <= shard_rows * 1.25


def row_pieces(groups, shard_rows, cost=1e-6, by_cost=False):
    found = Scan(format=FileFormat("parquet"), cost=cost, shard_rows=shard_rows, row_groups=groups)
    return [shard.piece for shard in cut(file_of(1), found, by_cost)]


@given(st.lists(st.integers(0, 300), max_size=8), st.integers(1, 200), st.booleans())
def test_pieces_of_rows_cover_the_file(groups, shard_rows, by_cost):
    pieces = row_pieces(groups, shard_rows, by_cost=by_cost)
    assert [row for piece in pieces for row in range(piece.start, piece.stop)] == [
        *range(sum(groups))
    ]
    assert max(piece.rows for piece in pieces) <= shard_rows * 1.25


def test_a_row_group_is_cut_only_as_far_as_skipping_pays():
    assert len(row_pieces([20_000_000], 250_000, by_cost=True)) == 8
    assert len(row_pieces([1 << 20] * 3, 250_000, by_cost=True)) == 3
    assert len(row_pieces([1 << 20], 1000, cost=1e-3, by_cost=True)) > 100


@given(st.lists(st.floats(0, 2), max_size=300), st.integers(0, 5))
def test_bundles_hold_everything_once_and_stay_small(weights, workers):
    runs = list(bundles(weights, workers))
    assert [fill for each in runs for fill in weights[each]] == weights
    assert all(sum(weights[each]) <= 1 + 1e-9 or len(weights[each]) == 1 for each in runs)
    assert len(runs) >= min(len(weights), 4 * workers)


def test_tiny_files_share_tasks():
    assert len(list(bundles([1e-4] * 3200, workers=2))) == 100


def test_lines_keep_their_numbers_across_blocks(folder, monkeypatch):
    expected = undisturbed(folder)
    use_small_blocks(monkeypatch, block=1500, chunk=64)
    monkeypatch.setattr("mmpipe.job.scan.BLOCK_BYTES", 1500)
    run(folder, "cluster.shard_rows=4")
    assert rows(folder / "out") == expected
    text = (folder / "in" / "a.jsonl").read_text()
    (folder / "in" / "a.jsonl").write_text(text.replace('"1-59"', '"last"'))
    run(folder, "cluster.shard_rows=4")
    assert rows(folder / "out")[59]["id"] == "last"


def test_an_etag_stands_for_the_bytes_only_of_a_large_file_that_needs_no_line_ends(
    folder, monkeypatch
):
    spec = load_spec(configured(folder))

    def digests(name):
        """Of the same bytes with no ETag, and with two."""
        [file] = find_input(configured(folder, f"input.path={folder}/in/{name}")).files
        found = []
        for etag in None, "one", "another":
            monkeypatch.setattr(InputFile, "etag", etag)
            found.append(scan.scan_file(file, spec, None).digest)
        return found

    assert len(set(digests("b.parquet"))) == 1
    monkeypatch.setattr(scan, "_CHEAP_TO_HASH_BYTES", 0)
    assert len(set(digests("a.jsonl"))) == 1
    assert len(set(digests("b.parquet"))) == 3


def test_a_small_file_of_slow_puzzles_is_spread_out(tmp_path):
    for name in ("a.jsonl", "b.parquet"):
        save(tmp_path / "in" / name, puzzles(200))
    assert preview_job(configured(tmp_path)).shards == 2
    slow = [{"history": [{"guess": "A" * 40, "exact": 2, "misplaced": 0}]}] * 200
    for name in ("a.jsonl", "b.parquet"):
        save(tmp_path / "in" / name, slow)
    planned = preview_job(configured(tmp_path, "rules={length: 40, alphabet: ABCDEFGHIJKLMNOP}"))
    assert all(file.shards >= 8 for file in planned.files)


def test_a_dry_run_gives_the_plan_and_changes_nothing(folder):
    (folder / "in" / "c.parquet").write_bytes(b"PAR1 and no more")
    before = snapshot(folder)
    planned = preview_job(configured(folder, "cluster.shard_rows=20"))
    assert [(f.name, f.format, f.rows, f.shards, bool(f.error)) for f in planned.files] == [
        ("a.jsonl", "jsonl", 60, 3, False),
        ("b.parquet", "parquet", 60, 3, False),
        ("c.parquet", None, None, 0, True),
    ]
    with planned.files[1].open() as file:
        assert file.read(4) == b"PAR1"
    assert snapshot(folder) == before
