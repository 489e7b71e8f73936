import json

import mmpipe
from mmpipe.read.batch import BATCH_BYTES
from mmpipe.storage.output import read_finished


def test_long_records_are_read_back_in_small_tables(tmp_path):
    line = json.dumps({"prompt": "x" * 20_000}) + "\n"
    (tmp_path / "a.jsonl").write_text(line * int(2.2 * BATCH_BYTES / len(line)))
    job = {"input": {"path": tmp_path / "a.jsonl"}, "output": {"path": tmp_path / "out"}}
    mmpipe.run(job | {"rules": "mastermind", "cluster": {"workers": 0}})
    _, (part,) = read_finished(str(tmp_path / "out"))
    sizes = [table.nbytes for table in part.tables()]
    assert max(sizes) < 2 * BATCH_BYTES < sum(sizes)
