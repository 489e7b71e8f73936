import io
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmpipe.executor.dask_executor import bundles
from mmpipe.job import scan
from mmpipe.job.run import preview_job
from mmpipe.job.scan import Scan, cut
from mmpipe.read.batch import cuts_in_groups, spans
from mmpipe.read.registry import FileFormat
from mmpipe.read.wordlist import load_spec
from mmpipe.storage import digests
from mmpipe.storage.inputs import InputFile, find_input
from mmpipe.storage.stores import FileVersion, LocalStore
from tests.job.runs import configured, puzzles, rows, run, save, snapshot, undisturbed


def file_of(size):
    return InputFile("f", LocalStore(), "/f", FileVersion(size, ""))


def use_small_blocks(patch, block, chunk):
    patch.setattr(scan, "BLOCK_BYTES", block)
    patch.setattr(digests, "_CHUNK", chunk)


@given(st.text("x\n", max_size=120), st.integers(1, 9), st.integers(1, 50), st.integers(1, 20))
def test_pieces_of_lines_cover_the_file_and_know_their_line(text, shard_rows, block, chunk):
    data, file = text.encode(), file_of(len(text))
    with pytest.MonkeyPatch.context() as patch:
        use_small_blocks(patch, block, chunk)
        blocks = [
            scan.scan_block(io.BytesIO(data), at, shard_rows)
            for at in range(max(-(-len(data) // block), 1))
        ]
        found = Scan(format=FileFormat("jsonl"), cost=1, shard_rows=shard_rows, blocks=blocks)
        shards = cut(file, found)
    lines = data.splitlines(keepends=True)
    for shard in shards:
        start, stop, _, bookmark, end = shard.span
        assert data[bookmark.offset : end] == b"".join(lines[start:stop])
        assert (bookmark.lines, shard.rows) == (start, len(lines[start:stop]))
    assert all(first.span.stop == second.span.start for first, second in pairwise(shards))
    assert sum(shard.rows for shard in shards) == len(lines)
    assert max(shard.rows for shard in shards) <= shard_rows * 1.25


def row_pieces(groups, shard_rows, cost=1e-6, by_cost=False):
    cuts = list(cuts_in_groups(groups, shard_rows, cost, by_cost))
    return [range(sum(groups))[s.start : s.stop] for s, _ in spans(cuts, sum(groups), shard_rows)]


@given(st.lists(st.integers(0, 300), max_size=8), st.integers(1, 200), st.booleans())
def test_pieces_of_rows_cover_the_file(groups, shard_rows, by_cost):
    pieces = row_pieces(groups, shard_rows, by_cost=by_cost)
    assert [row for piece in pieces for row in piece] == [*range(sum(groups))]
    assert max(map(len, pieces)) <= shard_rows * 1.25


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
