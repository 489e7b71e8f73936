"""Input from a web server on loopback."""

import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from mmpipe.errors import ConfigError, RunError
from mmpipe.storage import ranges
from tests.job.runs import SHARDS, rows, run, undisturbed


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, self.server.folder / self.path[1:]
        server.gets += self.command == "GET"
        if status := server.statuses.pop() if server.statuses else not path.exists() and 404:
            self.send_error(status)
            return
        data, asked = path.read_bytes(), re.findall(r"\d+", self.headers.get("Range", ""))
        if asked and server.has_ranges:
            data = data[int(asked[0]) : int(asked[1]) + 1]
        self.send_response(206 if asked and server.has_ranges else 200)
        for name, value in ({"Content-Length": len(data)} | server.headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data)

    do_HEAD = do_GET


@pytest.fixture
def web(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.has_ranges, server.gets = folder / "in", True, 0
        server.statuses, server.headers = [], {}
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
