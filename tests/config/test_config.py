from pathlib import Path

import pytest

from mmpipe.config.run import load_config, settle
from mmpipe.errors import ConfigError

BASE = "input: {path: in}\noutput: {path: out}\n"


@pytest.fixture
def load(tmp_path):
    def load(text=BASE, *overrides):
        path = tmp_path / "configs" / "run.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path, overrides)

    return load


def test_paths_start_at_the_config_and_overrides_where_we_are(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = """
        input: {path: [../data, "s3://bucket/x", /abs/*.csv]}
        output: {path: out}
        rules: {preset: wordle, codes: words.txt}
        cluster: {scheduler_file: s.json}
    """
    config = load(text)
    assert config.input.path == (f"{tmp_path}/data", "s3://bucket/x", "/abs/*.csv")
    assert config.output.path == f"{tmp_path}/configs/out"
    assert config.rules.codes == f"{tmp_path}/configs/words.txt"
    assert config.cluster.scheduler_file == f"{tmp_path}/configs/s.json"
    config = load(text, "input.path=*.jsonl", "output={path: here}", "rules.codes=w.txt")
    assert config.input.path == (f"{tmp_path}/*.jsonl",)
    assert (config.output.path, config.rules.codes) == (f"{tmp_path}/here", f"{tmp_path}/w.txt")
    assert load(text, "input.path=[a, b]").input.path == (f"{tmp_path}/a", f"{tmp_path}/b")


def test_code_in_an_override_arrives_as_typed(load):
    pattern = r"(?P<guess>\d{4}): (?P<exact>\d) # ${NOT_SET}"
    query = "[{guess: g, exact: e}]"
    config = load(
        BASE, f"input.pattern={pattern}", f"input.fields.history={query}", 'input.records="a b"'
    )
    assert (config.input.pattern, config.input.fields.history) == (pattern, query)
    assert config.input.records == '"a b"'


def test_other_overrides_are_yaml(load):
    config = load(
        BASE + "rules: six-digit\ncluster: {shard_rows: 5}",
        "rules.alphabet=012345",
        "output.keep=[a, b]",
        "verify.explain=true",
        "cluster.shard_rows=null",
        "fail_on.unknown=0.5",
    )
    assert (config.rules.preset, config.rules.alphabet) == ("six-digit", tuple("012345"))
    assert config.output.keep == ("a", "b")
    assert config.verify.explain is True
    assert config.cluster.shard_rows is None
    assert config.fail_on == {"faulty": 0, "unknown": 0.5}


def test_the_environment_is_read_unless_overridden(load, monkeypatch):
    monkeypatch.setenv("DAY", "monday")
    monkeypatch.setenv("CORES", "3")
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.delenv("UNSET", raising=False)
    text = "input:\n  path: /data/${DAY}\noutput:\n  path: ${UNSET}\ncluster:\n  workers: ${CORES}"
    config = load(text, "output.path=/out/${DAY}")
    assert (config.input.path, config.output.path) == (("/data/monday",), "/out/monday")
    assert config.cluster.workers == 3
    with pytest.raises(ConfigError, match=r"output\.path: the environment variable UNSET is not"):
        load(text)
    with pytest.raises(ConfigError, match="EMPTY is empty"):
        load(BASE, "input.path=${EMPTY}/")


def test_storage_options_get_their_types_and_credentials_stay_text(load):
    options = "{anon: false, port: 22, password: 1234, secret: 007, config_kwargs: {timeout: 0.5}}"
    config = load(BASE, f"input.storage_options={options}", "input.storage_options.key=a: #b")
    assert config.input.storage_options == {
        "anon": False,
        "port": 22,
        "password": "1234",
        "secret": "007",
        "config_kwargs": {"timeout": 0.5},
        "key": "a: #b",
    }
    assert "1234" not in repr(config)


@pytest.mark.parametrize(
    ("written", "gates"),
    [
        ("", {"faulty": 0, "unknown": 0}),
        ("fail_on: []", {}),
        ("fail_on: unknown", {"unknown": 0}),
        ("fail_on: {invalid: 1e-3, ambiguous: 0}", {"invalid": 0.001, "ambiguous": 0}),
    ],
)
def test_fail_on(load, written, gates):
    assert load(BASE + written).fail_on == gates


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a config"),
        (b"PAR1\xff\x00", "not UTF-8"),
        ("input: {path: in}", "output: is required"),
        ("input: {path: []}\noutput: {path: out}", "input.path"),
        (BASE + "clustr: {}", "did you mean 'cluster'"),
        (BASE + "output: {path: again}", "'output' is repeated"),
        (BASE + "version: 2\nnew_key: 1", "has version 2.*upgrade"),
        (BASE + "version: 0", "version: must be 1"),
        (BASE + "fail_on: [infeasable]", "did you mean 'infeasible'"),
        (BASE + "fail_on: {invalid: 5}", "fail_on.invalid"),
        (BASE + "cluster: {workers: -1}", "cluster.workers: must be auto or"),
        (BASE + "cluster: {workers: true}", "cluster.workers: must be auto or"),
        (BASE + "cluster: {memory_limit: 4}", "give a unit"),
        (BASE + "cluster: {memory_limit: lots}", "a size such as"),
        (BASE + "cluster: {shard_rows: 0}", "cluster.shard_rows"),
        (BASE + "cluster: {address: a, scheduler_file: b}", "not both"),
        ("input: {path: in, generate: {count: 1}}\noutput: {path: out}", "needs rules"),
    ],
)
def test_a_wrong_config_is_told_why(load, text, message):
    with pytest.raises(ConfigError, match=message):
        load(text)


def test_a_wrong_call_is_told_why(load, tmp_path):
    with pytest.raises(ConfigError, match="KEY=VALUE"):
        load(BASE, "cluster.workers")
    with pytest.raises(ConfigError, match="cannot read the config"):
        load_config(tmp_path / "absent.yaml")


def test_a_config_as_windows_saves_it(load):
    for encoding in ("utf-8-sig", "utf-16"):
        assert load(f"version: 1\r\n{BASE}".encode(encoding)) == load()


HERE = Path("/job")


@pytest.mark.parametrize("side", ["input", "output", "export"])
def test_storage_options_get_their_types(side):
    written = {"anon": "no", "use_ssl": "On", "port": "22", "secret": "no", "retries": 3}
    typed = {"anon": False, "use_ssl": True, "port": 22, "secret": "no", "retries": 3}
    assert settle({side: {"storage_options": written}}, HERE, ()) == {
        side: {"storage_options": typed}
    }


def test_paths_start_at_the_config_and_listed_codes_are_no_paths():
    given = {"export": {"path": Path("a"), "rejects": "b"}, "rules": {"codes": {"path": "c"}}}
    assert settle(given, HERE, ()) == {
        "export": {"path": "/job/a", "rejects": "/job/b"},
        "rules": {"codes": {"path": "/job/c"}},
    }
    listed = {"rules": {"codes": ["crane", "slate"]}}
    assert settle(listed, HERE, ()) == settle({}, HERE, ["rules.codes=[crane, slate]"]) == listed


@pytest.mark.parametrize("text", ["# note", "^Hint: .*", "[Ee]xample", "turn #[0-9]", "${NAME}"])
def test_a_pattern_to_ignore_is_taken_as_typed(text):
    assert settle({}, HERE, [f"input.ignore={text}"]) == {"input": {"ignore": text}}


@pytest.mark.parametrize("text", ["|", ",", "#", "'|'"])
def test_a_delimiter_needs_no_quotes(text):
    settled = settle({}, HERE, [f"input.csv.delimiter={text}"])
    assert settled["input"]["csv"] == {"delimiter": text.strip("'")}
