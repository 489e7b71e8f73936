import pytest

from tests.job.runs import puzzles, save


@pytest.fixture
def folder(tmp_path):
    """A place to run in. With `cluster.shard_rows=20`, its input makes three shards a file."""
    save(tmp_path / "in" / "a.jsonl", puzzles(60, seed=1))
    save(tmp_path / "in" / "b.parquet", puzzles(60, seed=2), row_group_size=20)
    return tmp_path
