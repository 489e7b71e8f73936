from pathlib import Path

import pytest

from mmpipe.config.run import settle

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
