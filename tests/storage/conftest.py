import io
import json
import uuid

import pyarrow.parquet as pq
import pytest
import s3fs

from benchmarks.s3_proxy import proxy, s3_server, storage_options
from mmpipe.storage import remote as requests
from mmpipe.storage.output import output_folder
from tests.job.runs import configured, run


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(requests, "_FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(requests, "_outages", {})


@pytest.fixture
def impatient(monkeypatch):
    """Retries run out at once."""
    monkeypatch.setattr(requests, "RETRY_SECONDS", 0.05)


@pytest.fixture(scope="module")
def s3_port():
    with s3_server() as port:
        yield port


@pytest.fixture(scope="module")
def s3_proxy(s3_port):
    with proxy(s3_port) as running:
        yield running


class Bucket:
    """Holds a copy of the local input. Runs reach it through a proxy, and `fs` directly."""

    def __init__(self, proxy, folder):
        options = storage_options(proxy.upstream_port)
        self.fs = s3fs.S3FileSystem(**options, use_listings_cache=False)
        self.name, self.folder, self.proxy = uuid.uuid4().hex, folder, proxy
        self.fs.mkdir(self.name)
        for path in (folder / "in").iterdir():
            self.put(f"in/{path.name}", path.read_bytes())
        self.input_settings = self.section("input", "in")
        self.settings = self.input_settings + self.section("output", "out")
        self.inject(lambda method, path: None)

    def section(self, name, path):
        options = json.dumps(self.proxy.options)
        return [f"{name}.path=s3://{self.name}/{path}", f"{name}.storage_options={options}"]

    def inject(self, choose_fault):
        """Choose the faults from now on, and start counting anew."""
        self.proxy.choose_fault = choose_fault
        for seen in (self.proxy.requests, self.proxy.faults, self.proxy.fetched):
            seen.clear()

    def put(self, path, data):
        self.fs.call_s3("put_object", Bucket=self.name, Key=path, Body=data)

    def paths(self, pattern):
        return sorted(self.fs.glob(f"{self.name}/{pattern}"))

    def rows(self):
        tables = (pq.read_table(io.BytesIO(self.fs.cat_file(p))) for p in self.paths("out/part-*"))
        return [row for table in tables for row in table.to_pylist()]

    def config(self, *overrides):
        return configured(self.folder, *self.settings, *overrides)

    def run(self, *overrides, **options):
        return run(self.folder, *self.settings, *overrides, **options)

    def read(self, *overrides, **options):
        """Run with the output on the disk, which takes a sixth of the requests."""
        return run(self.folder, *self.input_settings, *overrides, **options)

    def output(self):
        return output_folder(self.config().output)


@pytest.fixture
def bucket(s3_proxy, folder):
    return Bucket(s3_proxy, folder)
