import io
import math
import os
import random
import subprocess
import tempfile
from pathlib import Path

import pytest

from mmpipe.storage import ranges
from mmpipe.storage.ranges import BlockCache, RangeReader

DATA = random.Random(0).randbytes(5000)


@pytest.fixture(autouse=True)
def _small(monkeypatch, tmp_path):
    monkeypatch.setattr(ranges, "_BLOCK", 64)
    monkeypatch.setattr(ranges, "_SMALL_FILE", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def reader(cache, fetched, data=DATA):
    def fetch(start, stop):
        fetched.extend(range(start, stop))
        return data[start:stop]

    return RangeReader(fetch, len(data), cache, key=str(data[:9]))


@pytest.mark.parametrize(("blocks", "holds_all"), [(3, False), (1000, True)])
def test_any_reads_give_the_bytes_of_a_plain_file(monkeypatch, blocks, holds_all):
    monkeypatch.setattr(ranges, "_CACHE_BYTES", blocks * ranges._PAGE)
    chance, cache, fetched = random.Random(1), BlockCache.create(), []
    for data in [DATA, DATA[::-1]] * 10:
        ours, plain = reader(cache, fetched, data), io.BytesIO(data)
        for _ in range(10):
            if chance.random() < 0.5:
                place = chance.choice([(chance.randrange(5100),), (-chance.randrange(99), 2)])
                assert ours.seek(*place) == plain.seek(*place)
            size = chance.choice([-1, 0, 1, 64, 700])
            assert ours.read(size) == plain.read(size)
    assert len(fetched) >= 2 * len(DATA)
    assert (len(fetched) == 2 * len(DATA)) == holds_all
    every_block = 2 * math.ceil(len(DATA) / ranges._BLOCK)
    assert len(set(os.listdir(cache.folder)) - {"used"}) == min(blocks, every_block)


def test_a_damaged_or_absent_cache_only_costs_requests(tmp_path):
    cache = BlockCache.create()
    reader(cache, []).read()
    for block in Path(cache.folder).iterdir():
        block.write_bytes(block.read_bytes()[:-1])
    for each in (cache, BlockCache(str(tmp_path / "on-another-machine"))):
        assert reader(each, []).read() == DATA


def test_a_cache_goes_with_its_run_even_a_killed_one(tmp_path):
    with subprocess.Popen(["true"]) as dead:
        (tmp_path / f"mmpipe-blocks-{dead.pid}-x").mkdir()
    first, second = BlockCache.create(), BlockCache.create()
    assert set(map(str, tmp_path.iterdir())) == {first.folder, second.folder}
    del first, second
    assert not list(tmp_path.iterdir())
