import pytest

from tests.cli.commands import mmpipe


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Run a command in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return mmpipe
