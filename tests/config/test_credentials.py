import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from typer.testing import CliRunner

import mmpipe
from mmpipe.cli.main import app
from mmpipe.config.credentials import redacted_errors
from mmpipe.errors import ConfigError, Error, RunError
from tests.job.runs import configured, rows, run, snapshot

SECRET = "hunter22"


@pytest.mark.parametrize(
    "override",
    [
        f"input.storage_options={{anything: {SECRET}}}",
        f"output.storage_options={{client_kwargs: {{headers: [{SECRET}]}}}}",
        f"output.storage_options.endpoint_url=https://ann:{SECRET}@host",
        f"input.path=sftp://ann:{SECRET}@host/in",
        f"input.path=sftp://ann:a/b c@{SECRET}@host/in",
        f"input.path=zip://a.csv::https://{SECRET}@host/a.zip",
        f"input.path=https://host/a.csv?expires=1&signature={SECRET}",
        f"cluster.address=wss://ann:{SECRET}@host",
    ],
)
def test_a_secret_reaches_neither_summary_nor_error(tmp_path, override):
    config = configured(tmp_path, override)
    assert SECRET not in str(config.redacted())
    with pytest.raises(RunError, match="refused") as caught, redacted_errors(config):
        raise PermissionError(f"refused {override}")
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_what_is_not_secret_stays_legible(tmp_path):
    options = "{anon: true, client_kwargs: {endpoint_url: 'http://host:9000/a@b'}, key: abcd}"
    config = configured(
        tmp_path, "input.path=s3://bucket/a@b/?.csv", f"input.storage_options={options}"
    )
    shown = config.redacted()["input"]
    assert shown["path"] == ["s3://bucket/a@b/?.csv"]
    assert shown["storage_options"] == {
        "anon": True,
        "client_kwargs": {"endpoint_url": "http://host:9000/a@b"},
        "key": "***",
    }


def test_a_signed_url_is_read_and_its_signature_kept_nowhere(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder / "in")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"input.path=http://127.0.0.1:{server.server_port}/%s?signature={SECRET}"
        try:
            assert run(folder, url % "a.jsonl").rows == 60
            with pytest.raises(Error, match=r"absent\.jsonl") as caught:
                run(folder, url % "absent.jsonl")
        finally:
            server.shutdown()
    assert SECRET not in str(caught.value)
    assert {row["source"] for row in rows(folder / "out")} == {"a.jsonl"}
    kept = [path for path in (folder / "out").rglob("*") if path.is_file()]
    assert not [path for path in kept if SECRET.encode() in path.read_bytes() + bytes(path)]


@pytest.mark.parametrize(
    "command",
    [
        f"run https://ann:{SECRET}@127.0.0.1/job.yaml",
        f"run s3://key:a/{SECRET}@bucket/job.yaml",
        f"run job.yaml input.storage_options.secret={SECRET}",
        f"run input.storage_options.secret={SECRET}",
        f"run storage_options.secret={SECRET}",
        f"run job.yaml --set input.storage_options={SECRET}",
        f"run job.yaml --set input.storage_options={{secret:{SECRET}}}",
        f"run job.yaml --set input.storage_options.secret:{SECRET}=",
        f"run job.yaml --set input.storage_option.secret={SECRET}",
        f"run job.yaml --set rules.codes=s3://key:{SECRET}@bucket/words.txt",
        f"verify in --rules mastermind input.storage_options.secret={SECRET}",
        f"generate --rules mastermind --count 1 --seed 1 -o s3://key:{SECRET}@bucket/a.jsonl",
    ],
)
def test_a_slip_on_the_command_line_shows_no_secret(folder, monkeypatch, command):
    monkeypatch.chdir(folder)
    (folder / "job.yaml").write_text(
        "{input: {path: in}, output: {path: out}, rules: mastermind, cluster: {workers: 0}}"
    )
    before = snapshot(folder)
    result = CliRunner().invoke(app, command.split())
    assert result.exit_code == 2
    assert "mmpipe: " in result.output
    assert SECRET not in result.output
    assert snapshot(folder) == before


URL = f"s3://key:{SECRET}@bucket/job.yaml"


@pytest.mark.parametrize(
    "config",
    [
        URL,
        Path(URL),
        {"input": {"path": Path(URL)}, "output": {"path": "out"}},
        {"input": {"path": "in"}, "output": {"path": Path(URL)}, "cluster": {"workers": 0}},
    ],
)
def test_a_slip_in_python_shows_no_secret(folder, monkeypatch, config):
    monkeypatch.chdir(folder)
    before = snapshot(folder)
    with pytest.raises(ConfigError, match="URL") as caught:
        mmpipe.run(config)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert snapshot(folder) == before
