"""Input from a web server on loopback."""

import gzip
import re
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from aiohttp import ClientTimeout

from mmpipe.errors import ConfigError, RunError
from mmpipe.storage import ranges, remote
from tests.job.runs import SHARDS, rows, run, undisturbed


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, self.server.folder / self.path[1:].partition("?")[0]
        server.gets += self.command == "GET"
        if status := server.statuses.pop() if server.statuses else not path.exists() and 404:
            self.send_error(status)
            return
        data, asked = path.read_bytes(), re.findall(r"\d+", self.headers.get("Range", ""))
        is_packed = server.compresses and "gzip" in self.headers.get("Accept-Encoding", "")
        data = gzip.compress(data) if is_packed else data
        if asked and server.has_ranges:
            data = data[int(asked[0]) : int(asked[1]) + 1]
        self.send_response(206 if asked and server.has_ranges else 200)
        for name, value in ({"Content-Length": len(data)} | server.headers).items():
            if value is not None:
                self.send_header(name, value)
        if is_packed:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        if self.command == "GET":
            for start in range(0, len(data), 1000):
                time.sleep(server.pause)
                self.wfile.write(data[start : start + 1000])

    do_HEAD = do_GET


@pytest.fixture
def web(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.has_ranges, server.gets = folder / "in", True, 0
        server.statuses, server.headers, server.compresses, server.pause = [], {}, False, 0
        server.path = f"input.path=http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def _small_blocks(monkeypatch):
    monkeypatch.setattr(ranges, "_BLOCK", 1000)
    monkeypatch.setattr(ranges, "_SMALL_FILE", 0)
    monkeypatch.setattr(ranges, "_CACHE_BYTES", 0)


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("name", ["a.jsonl", "b.parquet"])
@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_file_is_read_with_or_without_ranges(web, folder, name, has_ranges):
    web.has_ranges = has_ranges
    run(folder, f"{web.path}/{name}", SHARDS)
    assert rows(folder / "out") == undisturbed(folder, f"input.path={folder}/in/{name}")
    assert has_ranges or web.gets <= 4


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_weak_etag_does_not_keep_stale_results(web, folder, has_ranges):
    web.headers["ETag"], web.has_ranges = 'W/"1"', has_ranges
    run(folder, f"{web.path}/a.jsonl", SHARDS)
    path = folder / "in" / "a.jsonl"
    path.write_text(path.read_text().replace('"1-30"', '"edit"'))
    run(folder, f"{web.path}/a.jsonl", SHARDS)
    assert "edit" in [row["id"] for row in rows(folder / "out")]


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("options", [[], ["input.storage_options.headers.X-Team=ours"]])
def test_a_server_that_would_take_ranges_of_gzip_sends_the_plain_file(web, folder, options):
    web.compresses = True
    run(folder, f"{web.path}/a.jsonl", SHARDS, *options)
    assert rows(folder / "out") == undisturbed(folder, f"input.path={folder}/in/a.jsonl")


@pytest.mark.usefixtures("impatient")
def test_a_download_may_take_any_time_but_not_fall_silent(web, folder, monkeypatch):
    monkeypatch.setattr("aiohttp.client.DEFAULT_TIMEOUT", ClientTimeout(total=0.05))  # for 300
    web.has_ranges, web.pause = False, 0.02
    assert run(folder, f"{web.path}/a.jsonl").rows == 60
    monkeypatch.setattr(remote, "_SILENT_SECONDS", 0.05)
    web.pause = 2
    with pytest.raises(RunError, match=r"cannot read http://.*a\.jsonl: .*Timeout"):
        run(folder, f"{web.path}/a.jsonl", fresh=True)


def test_a_query_is_no_part_of_the_name(web, folder):
    assert list(run(folder, f"{web.path}/a.jsonl?signature=x/y").sources) == ["a.jsonl"]


def test_a_busy_server_is_asked_again(web, folder):
    web.statuses = [429, 429, 503, 503]
    assert run(folder, f"{web.path}/a.jsonl").rows == 60
    assert not web.statuses


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("status", [401, 403, 429, 503])
def test_a_refusal_is_not_a_missing_file(web, folder, status):
    web.statuses = [status] * 1000
    with pytest.raises(
        RunError, match=rf"input\.path: cannot read http://.*a\.jsonl: HTTP {status}"
    ):
        run(folder, f"{web.path}/a.jsonl")


def test_what_cannot_be_read_says_why(web, folder):
    with pytest.raises(ConfigError, match="no file matches"):
        run(folder, f"{web.path}/absent.jsonl")
    with pytest.raises(ConfigError, match="no option 'header'"):
        run(folder, f"{web.path}/a.jsonl", "input.storage_options.header=x")
    web.headers["Content-Length"] = None
    with pytest.raises(RunError, match="does not give its size"):
        run(folder, f"{web.path}/a.jsonl")
