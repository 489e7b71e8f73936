"""Object storage: moto's S3 server on loopback."""

import gzip
import io
import json
import pickle
import re
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pyarrow.parquet as pq
import pytest
import s3fs

from mmpipe.audit.summary import Unfinished
from mmpipe.errors import ConfigError, LockedError, RunError
from mmpipe.storage import lock
from mmpipe.storage.output import output_folder
from tests.job.runs import (
    Command,
    Recorder,
    command,
    configured,
    puzzles,
    run,
    save,
    undisturbed,
    wait_for,
)

KEY, SECRET = "dummy-key-id", "dummy-s3cr3t"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    log = tmp_path_factory.mktemp("s3") / "log"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("NO_PROXY", "127.0.0.1")
        with Command(log, "-m", "moto.server", "-H", "127.0.0.1", "-p", 0) as started:
            started.url = wait_for(lambda: re.search(r"http://127\.0\.0\.1:\d+", started.said()))[0]
            yield started


class Bucket:
    """Holds a copy of the local input."""

    def __init__(self, server, folder):
        options = {"key": KEY, "secret": SECRET, "endpoint_url": server.url}
        self.fs = s3fs.S3FileSystem(**options, use_listings_cache=False)
        self.name, self.folder = uuid.uuid4().hex, folder
        self.fs.mkdir(self.name)
        for path in (folder / "in").iterdir():
            self.put(f"in/{path.name}", path.read_bytes())
        self.settings = ["cluster.shard_rows=30"]
        for side, place in (("input", "in"), ("output", "out")):
            self.settings += [f"{side}.path=s3://{self.name}/{place}"]
            self.settings += [f"{side}.storage_options={json.dumps(options)}"]

    def put(self, path, data):
        self.fs.pipe_file(f"{self.name}/{path}", data)

    def paths(self, pattern):
        return sorted(self.fs.glob(f"{self.name}/{pattern}"))

    def rows(self):
        tables = (pq.read_table(io.BytesIO(self.fs.cat_file(p))) for p in self.paths("out/part-*"))
        return [row for table in tables for row in table.to_pylist()]

    def run(self, *overrides, **options):
        return run(self.folder, *self.settings, *overrides, **options)

    def output(self):
        return output_folder(configured(self.folder, *self.settings).output)


@pytest.fixture
def bucket(server, folder):
    return Bucket(server, folder)


def test_workers_read_and_write_s3_and_no_secret_is_kept(bucket, folder):
    with command(folder, *bucket.settings, "cluster.workers=1") as started:
        assert started.exit_code() == 0, started.said()
    assert bucket.rows() == undisturbed(folder)
    assert bucket.paths("out/_SUCCESS")
    assert bucket.paths("out/_report.html")
    kept = [started.said().encode(), *map(bucket.fs.cat_file, bucket.fs.find(f"{bucket.name}/out"))]
    assert not [text for text in kept if KEY.encode() in text or SECRET.encode() in text]


def test_a_resume_reads_only_what_changed(bucket, folder, server):
    total = bucket.run().shards.total
    seen = len(server.said())
    assert bucket.run().shards.reused == total
    assert not re.search(r"GET /\w+/(in/|out/part-)", server.said()[seen:])
    path = folder / "in" / "a.jsonl"
    path.write_text(path.read_text().replace('"1-30"', '"edit"'))
    bucket.put("in/a.jsonl", path.read_bytes())
    bucket.fs.pipe_file(bucket.paths("out/part-b*")[0], b"damaged")
    assert bucket.run().shards.reused == total - 3
    assert re.search(r"GET /\w+/in/a\.jsonl", server.said()[seen:])
    assert bucket.rows() == undisturbed(folder)
    bucket.fs.rm_file(f"{bucket.name}/in/a.jsonl")
    assert bucket.run().rows == len(bucket.rows()) == 60


def test_globs_folder_markers_and_foreign_files(bucket):
    bucket.put("in/deep/", b"")
    bucket.put("in/deep/c.jsonl", b'{"history": []}\n')
    bucket.put("in/_skipped.jsonl", b"nonsense\n")
    bucket.run(f"input.path=s3://{bucket.name}/in/**/*.jsonl")
    assert {row["source"] for row in bucket.rows()} == {"a.jsonl", "deep/c.jsonl"}
    bucket.put("out/notes.txt", b"mine")
    with pytest.raises(ConfigError, match=r"did not write: notes\.txt"):
        bucket.run()
    with pytest.raises(ConfigError, match="no file matches"):
        bucket.run(f"input.path=s3://{bucket.name}/absent")


def test_a_failed_shard_publishes_no_short_part(bucket, folder):
    packed = gzip.compress(save(folder / "big.jsonl", puzzles(9000)).read_bytes())
    bucket.put("in/c.jsonl.gz", packed[:-500])
    with pytest.raises(Unfinished, match=r"c\.jsonl\.gz"):
        bucket.run()
    assert bucket.rows() == undisturbed(folder)
    assert not bucket.paths("out/_SUCCESS")


def test_an_upload_that_is_given_up_leaves_nothing(bucket):
    def give_up(output):
        with output.publishing("large") as sink:
            sink.write(bytes(51 << 20))  # more than one block, so the upload has begun
            assert bucket.fs.list_multipart_uploads(bucket.name)
            raise InterruptedError

    with (output := bucket.output()).locked(), pytest.raises(InterruptedError):
        give_up(output)
    assert not bucket.paths("out/large")
    assert not bucket.fs.list_multipart_uploads(bucket.name)


def test_an_object_that_changes_during_the_run_fails(bucket):
    def replace(stage):
        if stage == "verifying":
            bucket.put("in/a.jsonl", b'{"history": []}\n')

    with pytest.raises(Unfinished, match=r"a\.jsonl changed during the run"):
        bucket.run(progress=Recorder(replace))
    assert bucket.run().rows == 61


def test_an_absent_bucket_is_an_error_and_is_not_made(bucket):
    with pytest.raises(RunError, match="bucket"):
        bucket.run("output.path=s3://absent-bucket/out")
    assert not bucket.fs.exists("absent-bucket")


HOLD = """
import pickle, sys, time
with pickle.loads(open(sys.argv[1], "rb").read()).locked():
    print("holding", flush=True)
    time.sleep(1000)
"""


def test_a_lease_holds_while_its_process_lives(bucket, folder):
    (folder / "output").write_bytes(pickle.dumps(bucket.output()))
    with Command(folder / "log", "-c", HOLD, folder / "output") as holder:
        wait_for(lambda: "holding" in holder.said())
        with pytest.raises(LockedError, match=f"process {holder.pid} on "):
            bucket.run()
    assert bucket.run().rows == 120
    assert not bucket.paths("out/_mmpipe/lease-*") + bucket.paths("out/_mmpipe/run-*/*")


def test_a_lease_from_another_machine_lapses(bucket):
    stranger = lock.Holder.this_process().model_copy(update={"machine": "far", "host": "far"})
    bucket.put("out/_mmpipe/lease-7", stranger.model_dump_json().encode())
    with pytest.raises(LockedError, match=r"on far.*lapses"):
        bucket.run()
    stranger.renewed -= lock.LEASE_SECONDS + 1
    bucket.put("out/_mmpipe/lease-7", stranger.model_dump_json().encode())
    assert bucket.run().rows == 120


def test_a_lease_is_renewed_and_a_run_that_loses_it_can_publish_nothing(bucket, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.6)
    with (first := bucket.output()).locked():
        [path], began = bucket.paths("out/_mmpipe/lease-*"), time.time()
        wait_for(lambda: json.loads(bucket.fs.cat_file(path))["renewed"] > began)
        bucket.put("out/_mmpipe/lease-2", b"left by a run that took over, and died")
        with bucket.output().locked(), pytest.raises(RunError, match="taken over"):
            first.publish("_SUCCESS", b"")
    assert not bucket.paths("out/_SUCCESS")


def test_of_many_takers_one_gets_the_lease(bucket):
    def take(stack):
        with suppress(LockedError):
            stack.enter_context(bucket.output().locked())
            return True
        return False

    with ExitStack() as stack, ThreadPoolExecutor(6) as threads:
        assert sum(threads.map(take, [stack] * 6)) == 1
