"""File systems other than S3 and HTTP."""

import fsspec
import pyarrow.fs
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper

from tests.job.runs import SHARDS, rows, run, undisturbed


class LikeHdfs(ArrowFSWrapper):
    """The class behind `hdfs://`, over the local disk."""

    protocol = "likehdfs"
    invalidated = []  # noqa: RUF012

    def __init__(self):
        super().__init__(pyarrow.fs.LocalFileSystem())

    def invalidate_cache(self, path=None):
        self.invalidated.append(path)

    def mv(self, source, target):
        assert not self.exists(target)
        super().mv(source, target)


@pytest.fixture(autouse=True)
def _registered():
    fsspec.register_implementation("likehdfs", LikeHdfs, clobber=True)
    LikeHdfs.invalidated.clear()


def test_output_is_written_and_resumed(folder):
    output = f"output.path=likehdfs://{folder}/out"
    total = run(folder, output, SHARDS).shards.total
    assert run(folder, output, SHARDS).shards.reused == total
    assert run(folder, output, fresh=True).complete
    assert rows(folder / "out") == undisturbed(folder)
    assert [path.name for path in (folder / "out" / "_mmpipe").iterdir()] == ["checkpoints"]


def test_reading_never_clears_a_whole_cache(folder):
    """For `hf://`, that would mean asking the Hub about the repository again."""
    assert run(folder, f"input.path=likehdfs://{folder}/in", SHARDS).rows == 120
    assert LikeHdfs.invalidated
    assert None not in LikeHdfs.invalidated
