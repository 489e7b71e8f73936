"""Object storage: moto's S3 server on loopback."""

import gzip
import io
import re
from contextlib import nullcontext
from urllib.parse import parse_qs, urlsplit

import pytest

from benchmarks.s3_proxy import DENY, KEY, LOSE, SECRET, SLOW_DOWN, storage_options
from mmpipe.errors import ConfigError, RunError
from mmpipe.storage import s3
from mmpipe.storage.inputs import find_input
from mmpipe.summary.summary import Unfinished
from tests.cli.commands import mmpipe
from tests.job.runs import Recorder, puzzles, save, undisturbed

RECORD = b'{"history": []}\n'


def is_completion(method, path):
    return method == "POST" and "uploadId" in path


def names(bucket, path="in"):
    found = find_input(bucket.config(f"input.path=s3://{bucket.name}/{path}"))
    return [file.name for file in found.files]


def test_workers_read_and_write_s3_and_no_secret_is_kept(bucket, folder):
    (folder / "run.yaml").write_text("{rules: mastermind, fail_on: [], cluster: {workers: 1}}")
    done = mmpipe("run", folder / "run.yaml", *(f"--set={each}" for each in bucket.settings))
    assert bucket.rows() == undisturbed(folder)
    assert bucket.paths("out/_SUCCESS")
    assert bucket.paths("out/_report.html")
    kept = [done.output.encode(), *map(bucket.fs.cat_file, bucket.fs.find(f"{bucket.name}/out"))]
    assert not [text for text in kept if KEY.encode() in text or SECRET.encode() in text]


def test_a_resume_reads_only_what_changed(bucket, folder):
    bucket.settings.append("cluster.shard_rows=30")
    total = bucket.run().shards.total
    bucket.inject(lambda method, path: None)
    assert bucket.run().shards.reused == total
    assert not [path for path, size in bucket.proxy.fetched.items() if size and "/in/" in path]
    path = folder / "in" / "a.jsonl"
    path.write_text(path.read_text().replace('"1-30"', '"edit"'))
    bucket.put("in/a.jsonl", path.read_bytes())
    bucket.fs.pipe_file(bucket.paths("out/part-b*")[0], b"damaged")
    assert bucket.run().shards.reused == total - 3
    assert bucket.proxy.fetched[f"/{bucket.name}/in/a.jsonl"]
    assert bucket.rows() == undisturbed(folder)
    bucket.fs.rm_file(f"{bucket.name}/in/a.jsonl")
    assert bucket.run().rows == len(bucket.rows()) == 60


def test_globs_folder_markers_and_foreign_files(bucket):
    bucket.put("in/deep/", b"")
    bucket.put("in/deep/c.jsonl", b'{"history": []}\n')
    bucket.put("in/_skipped.jsonl", b"nonsense\n")
    summary = bucket.read(f"input.path=s3://{bucket.name}/in/**/*.jsonl")
    assert set(summary.sources) == {"a.jsonl", "deep/c.jsonl"}
    bucket.put("out/notes.txt", b"mine")
    with pytest.raises(ConfigError, match=r"did not write: notes\.txt"):
        bucket.run()
    with pytest.raises(ConfigError, match="no file matches"):
        bucket.run(f"input.path=s3://{bucket.name}/absent")


def test_a_failed_shard_publishes_no_short_part(bucket, folder):
    packed = gzip.compress(save(folder / "big.jsonl", puzzles(9) * 1000).read_bytes())
    bucket.put("in/c.jsonl.gz", packed[:-50])
    with pytest.raises(Unfinished, match=r"c\.jsonl\.gz"):
        bucket.run()
    assert bucket.rows() == undisturbed(folder)
    assert not bucket.paths("out/_SUCCESS")


def test_a_large_upload_is_whole_or_leaves_nothing(bucket, monkeypatch):
    monkeypatch.setattr(s3, "PART_BYTES", 5 << 20)
    data, faults = bytes(range(256)) * 21_000, iter([SLOW_DOWN, None, DENY])
    bucket.inject(lambda method, path: next(faults) if "partNumber=2" in path else None)
    with (output := bucket.output()).locked():
        output.publish("whole", data)
        with pytest.raises(RunError, match="403"):
            output.publish("refused", data)
    assert bucket.fs.cat_file(f"{bucket.name}/out/whole") == data
    assert not bucket.paths("out/refused")
    assert not bucket.fs.list_multipart_uploads(bucket.name)


@pytest.mark.parametrize("first_try", [LOSE, SLOW_DOWN])
def test_a_refusal_to_complete_an_upload_again_is_no_fault_if_it_was_done(
    bucket, monkeypatch, first_try
):
    """MinIO forgets an upload once it is complete. An earlier object proves nothing."""
    monkeypatch.setattr(s3, "PART_BYTES", 1000)
    monkeypatch.setattr("moto.s3.models.S3_UPLOAD_PART_MIN_SIZE", 1)
    faults = iter([first_try, (404, "NoSuchUpload")])
    with (output := bucket.output()).locked():
        output.publish("file", b"old" * 500)
        bucket.inject(lambda *request: next(faults) if is_completion(*request) else None)
        with nullcontext() if first_try == LOSE else pytest.raises(RunError, match="NoSuchUpload"):
            output.publish("file", b"new" * 500)
    stored = bucket.fs.cat_file(f"{bucket.name}/out/file")
    assert stored == (b"new" if first_try == LOSE else b"old") * 500


@pytest.mark.parametrize("algorithm", ["CRC32", "SHA1", "SHA256"])
def test_an_upload_lists_its_parts_checksums_as_minio_demands(monkeypatch, algorithm):
    """moto neither gives a part's checksum nor asks for it, so this stands in for the server."""

    def answer(self, verb, operation, path, **arguments):
        if operation == "complete_multipart_upload":
            listed.extend(arguments["MultipartUpload"]["Parts"])
        return {"UploadId": "1", "ETag": "tag", f"Checksum{algorithm}": arguments.get("Body")}

    monkeypatch.setattr(s3, "PART_BYTES", 2)
    monkeypatch.setattr(s3.S3Store, "_call", answer)
    options = storage_options(0) | {"s3_additional_kwargs": {"ChecksumAlgorithm": algorithm}}
    listed = []
    s3.S3Store("s3://bucket", options, "output.path").commit(io.BytesIO(b"abc"), "bucket/a", "")
    assert [part[f"Checksum{algorithm}"] for part in listed] == [b"ab", b"c"]


def test_one_version_of_an_object_is_read(bucket):
    enabled = {"Status": "Enabled"}
    bucket.fs.call_s3("put_bucket_versioning", Bucket=bucket.name, VersioningConfiguration=enabled)
    first = bucket.fs.call_s3("put_object", Bucket=bucket.name, Key="in/v.jsonl", Body=RECORD)
    bucket.put("in/v.jsonl", RECORD * 2)
    path = f"input.path=s3://{bucket.name}/in/v.jsonl?versionId="
    summary = bucket.read(path + first["VersionId"])
    assert (summary.rows, list(summary.sources)) == (1, ["v.jsonl"])
    with pytest.raises(ConfigError, match="no file matches"):
        bucket.read(path + "absent")


def test_an_object_that_changes_during_the_run_fails(bucket):
    def replace(stage):
        if stage == "verifying":
            bucket.put("in/a.jsonl", b'{"history": []}\n')

    with pytest.raises(Unfinished, match=r"a\.jsonl changed during the run"):
        bucket.read(progress=Recorder(replace))
    assert bucket.read().rows == 61


def test_an_absent_bucket_is_an_error_and_is_not_made(bucket):
    with pytest.raises(RunError, match="bucket"):
        bucket.run("output.path=s3://absent-bucket/out")
    assert not bucket.fs.exists("absent-bucket")


def test_an_empty_object_named_like_a_folder_hides_nothing(bucket):
    for marker in ("in", "out", "in/day.jsonl", "gone"):
        bucket.put(marker, b"")
    bucket.put("in/day.jsonl/c.jsonl", RECORD)
    assert bucket.run().rows == 121
    assert names(bucket, "in/*/*.jsonl") == ["day.jsonl/c.jsonl"]
    assert names(bucket, "in/day.jsonl") == ["c.jsonl"]
    with pytest.raises(ConfigError, match="no file matches"):
        names(bucket, "gone")


def test_an_object_with_data_and_a_folder_of_its_name_are_both_seen(bucket):
    bucket.put("in/a.jsonl/c.jsonl", RECORD)
    assert names(bucket) == ["a.jsonl", "a.jsonl/c.jsonl", "b.parquet"]
    with pytest.raises(ConfigError, match="both an object and a folder"):
        names(bucket, "in/a.jsonl")
    assert names(bucket, "in/a.jsonl/*") == ["c.jsonl"]


def test_keys_with_double_slashes_are_read(bucket):
    for key in ("in//c.jsonl", "in/day///d.jsonl"):
        bucket.put(key, RECORD)
    assert bucket.read().rows == 122
    assert set(names(bucket, "in/*.jsonl")) == {"a.jsonl", "c.jsonl"}
    assert names(bucket, "in//c.jsonl") == ["c.jsonl"]


def test_a_listing_of_several_pages_is_whole(bucket, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "1")
    assert names(bucket) == ["a.jsonl", "b.parquet"]
    assert any("continuation-token" in path for _, path in bucket.proxy.requests)


def test_a_policy_for_two_prefixes_is_enough(bucket, folder):
    def policy(method, path):
        """As on AWS, reading a missing key is denied when listing is limited to prefixes."""
        url = urlsplit(path)
        key = url.path.removeprefix(f"/{bucket.name}").removeprefix("/")
        if url.query.startswith("delete"):
            return None
        place = key or parse_qs(url.query).get("prefix", [""])[0]
        if not place.startswith(("in/", "out/") if method in ("GET", "HEAD") else "out/"):
            return DENY
        is_missing = key and method in ("GET", "HEAD") and not bucket.fs.exists(url.path[1:])
        return DENY if is_missing else None

    bucket.inject(policy)
    assert bucket.run().rows == 120
    again = bucket.run(f"input.path=s3://{bucket.name}/in/*.jsonl")
    assert again.shards.reused == again.shards.total
    assert bucket.rows() == undisturbed(folder, "input.path=" + str(folder / "in" / "a.jsonl"))


def test_a_file_is_read_where_listing_is_denied(bucket):
    bucket.inject(lambda method, path: DENY if "prefix=in" in path else None)
    assert bucket.read(f"input.path=s3://{bucket.name}/in/a.jsonl").rows == 60


@pytest.mark.parametrize(
    ("denied", "message"),
    [
        ("GET .*prefix=in", r"input\.path: cannot list s3://\w+/in: HTTP 403"),
        ("GET .*/in/a", r"input\.path: cannot read s3://\w+/in/a\.jsonl: HTTP 403"),
        ("PUT ", r"output\.path: cannot write s3://\w+/out/.*: HTTP 403 Forbidden .AccessDenied"),
    ],
)
def test_a_refusal_names_the_side_the_url_and_the_cause(bucket, denied, message):
    bucket.inject(lambda method, path: DENY if re.match(denied, f"{method} {path}") else None)
    with pytest.raises(RunError, match=message):
        bucket.run() if message.startswith("output") else bucket.read()
    assert len(bucket.proxy.faults) <= 2  # it is not retried


@pytest.mark.parametrize(
    "option", ["input.storage_options.endpoint", "output.storage_options.client_kwargs.endpoint"]
)
def test_a_mistyped_option_is_a_config_error(bucket, option):
    with pytest.raises(ConfigError, match=rf"{option[:20]}.*no option 'endpoint'"):
        bucket.run(f"{option}=hunter22")
    assert not bucket.paths("out/**")


def test_each_byte_is_fetched_once_with_few_requests(bucket, folder):
    sizes = {f"/{bucket.name}/in/{p.name}": p.stat().st_size for p in (folder / "in").iterdir()}
    bucket.read("cluster.shard_rows=30")
    assert {path: bucket.proxy.fetched[path] for path in sizes} == sizes

    def requests_with(count):
        for number in range(count):
            bucket.put(f"in-{count}/{number}.jsonl", RECORD)
        bucket.inject(lambda method, path: None)
        paths = (f"{side}put.path=s3://{bucket.name}/{side}-{count}" for side in ("in", "out"))
        assert bucket.run(*paths).rows == count
        return len(bucket.proxy.requests)

    assert requests_with(10) - requests_with(8) <= 6 * 2


@pytest.mark.parametrize("has_batches", [True, False])
def test_files_are_deleted_in_one_request_if_the_server_can(bucket, has_batches):
    for number in range(5):
        bucket.put(f"out/{number}", b"")
    unknown = None if has_batches else (501, "NotImplemented")
    bucket.inject(lambda method, path: unknown if method == "POST" else None)
    bucket.output().remove(map(str, range(5)))
    assert not bucket.paths("out/*")
    assert len(bucket.proxy.requests) == (1 if has_batches else 6)
