import pytest

from mmpipe import ConfigError
from mmpipe.parsing.settings import load_yaml


def test_scalars_stay_text():
    assert load_yaml("a: [012345, no, 1e3, 'null', ~]", "x") == {
        "a": ["012345", "no", "1e3", "null", None]
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "x.yaml, line 3: the key 'a' is repeated"),
        ("a: [1\nb: 2", "x.yaml, line 2: not valid YAML"),
        ("[a]: 1", "a key must be plain text"),
        ("&a [*a]", "nested too deeply"),
        ("a: \x01", "not valid YAML"),
    ],
)
def test_faults_name_their_place(text, message):
    with pytest.raises(ConfigError, match=message):
        load_yaml(text, "x.yaml")


def test_a_syntax_error_does_not_quote_the_line():
    with pytest.raises(ConfigError) as raised:
        load_yaml("secret: hunter2: x", "x.yaml")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("secret", ["*hunter2", "&hunter2", "!hunter2", "!hunter2!x"])
def test_a_secret_that_yaml_takes_for_syntax_is_neither_shown_nor_dropped(secret):
    with pytest.raises(ConfigError, match=r"line 2.*put quotes around") as raised:
        load_yaml(f"key: ann\nsecret: {secret}\n", "x.yaml")
    assert "hunter2" not in str(raised.value)


def test_a_mapping_is_merged_into_another():
    text = "a: &s3 {key: k, anon: no}\nb: {anon: yes, <<: *s3}\nc: {<<: back}"
    assert load_yaml(text, "x") == {
        "a": {"key": "k", "anon": "no"},
        "b": {"key": "k", "anon": "yes"},
        "c": {"<<": "back"},
    }
