import pytest
from typer.testing import CliRunner

from mmpipe.cli.main import app


@pytest.fixture
def call(tmp_path, monkeypatch):
    """A command in this process, in an empty folder. It saves a second of imports."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, code=0, input=None):
        done = CliRunner().invoke(app, list(map(str, arguments)), input, catch_exceptions=False)
        assert done.exit_code == code, done.stderr
        return done

    return call
